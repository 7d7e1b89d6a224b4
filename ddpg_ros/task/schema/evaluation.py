"""The `evaluation` section: evaluation episodes during training."""

from ddpg_ros.task.schema.keys import Count, Number, Section, declare_key


class EvaluationSettings(Section):
    """The schedule of evaluations, and the rollback criterion."""

    enabled: bool | None = declare_key(
        None,
        "Whether training runs evaluation episodes without exploration noise and saves the best "
        "policy. Default: true if episodes have a time limit, except for ARS from scratch.",
    )
    episodes: Count | None = declare_key(
        None,
        "Number of episodes per evaluation. Default: enough for 1,000 steps, between 2 and 10.",
        gt=0,
    )
    every_steps: Count | None = declare_key(
        None,
        "Number of transitions between evaluations. Default: 10 times the length of the last "
        "evaluation and at least 10,000; when fine-tuning, 4 times that length.",
        unit="steps",
        gt=0,
    )
    roll_back: bool | None = declare_key(
        None,
        "Whether to restore the best policy after a significantly worse evaluation. "
        "Default: true when fine-tuning.",
    )
    tolerance: Number = declare_key(
        0.1,
        "Drop in mean return, as a fraction of the best policy's, that never causes a rollback.",
        ge=0,
    )
