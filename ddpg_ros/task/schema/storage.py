"""The `storage` section: disk usage limits."""

from ddpg_ros.task.schema.keys import Positive, Section, declare_key


class Storage(Section):
    """Size limits of the actor's spool and the run's experience log."""

    backlog_mb: Positive = declare_key(
        1000.0,
        "Maximum size of the transitions that an actor spools while the learner is unreachable. "
        "Above the limit, the oldest transitions are dropped.",
        unit="MB",
    )
    experience_mb: Positive | None = declare_key(
        None,
        "Maximum size of a run's experience log. Above the limit, the oldest files are deleted, "
        "and files with demonstrations last. Default: unlimited.",
        unit="MB",
    )
