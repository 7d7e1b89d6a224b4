"""Decides which parts of a gradient step run, and with which coefficients."""

import math
from typing import NamedTuple

from ddpg_ros.learning.base import Counters
from ddpg_ros.task.schema.learner import LearnerSettings

_MIN_LEARNING_RATE_SCALE = 1 / 8


class UpdatePlan(NamedTuple):
    """The control flow of a gradient step. Steps with equal plans share a CUDA graph."""

    use_min_target: bool = False
    target_noise_std: float = 0.0
    freeze_encoder: bool = False
    update_actor: bool = False
    update_anchor: bool = False
    update_targets: bool = False
    first_cloned_row: int | None = None
    """Behaviour cloning applies to the batch's rows from this index on."""
    use_trust_region: bool = False
    shrink_anchor: bool = False


class Coefficients(NamedTuple):
    """The values that vary between steps of one plan. A CUDA graph reads them from tensors."""

    critic_learning_rate: float = 0.0
    critic_output_learning_rate: float = 0.0
    """For the last layer of the built-in critics."""
    actor_learning_rate: float = 0.0
    tau: float = 0.0
    anchor_tau: float = 0.0
    cloning_weight: float = 0.0
    saturation_penalty: float = 0.0
    importance_exponent: float = 0.0
    """Prioritised replay's β."""


class ReplaySummary(NamedTuple):
    """The properties of the stored data that the schedule depends on."""

    has_terminal_states: bool
    value_scale: float
    demonstration_row_count: int
    """The number of rows at the end of each batch that are demonstrations."""


def should_use_min_target(settings: LearnerSettings, has_terminal_states: bool) -> bool:
    """Return whether the TD target takes the minimum of two critics rather than the mean."""
    mode = settings.target_value
    return has_terminal_states if mode == "auto" else mode == "min"


def get_value_scale(settings: LearnerSettings, counters: Counters, replay: ReplaySummary) -> float:
    """Return the value scale, which applies only to built-in critics trained from scratch."""
    return 1.0 if counters.pretrained or settings.critic_network else replay.value_scale


def schedule_update(
    settings: LearnerSettings,
    counters: Counters,
    replay: ReplaySummary,
    offline: bool = False,
    is_residual: bool = False,
) -> tuple[UpdatePlan, Coefficients]:
    """Return the plan and the coefficients of update number `counters.updates + 1`."""
    fine_tuning, is_fine_tuning = settings.fine_tuning, counters.pretrained
    update_number, rates = counters.updates + 1, settings.get_update_rates(is_fine_tuning)
    # Untrained critics would degrade a pretrained policy.
    is_critic_warm_up = is_fine_tuning and update_number <= fine_tuning.critic_updates
    update_actor = update_number % settings.policy_delay == 0 and not is_critic_warm_up
    use_trust_region = is_fine_tuning and fine_tuning.trust_region and not offline
    cloning_scale = 1 if offline else 1 - counters.online_transitions / settings.cloning_steps
    cloning_weight = max(0, cloning_scale) * settings.cloning_weight
    cloned_row_count = settings.batch_size if offline else replay.demonstration_row_count
    is_cloning = cloning_weight and cloned_row_count
    target_noise_std = settings.target_noise
    if target_noise_std is None:
        # Smoothing keeps a policy away from terminal states, but reduces its precision.
        target_noise_std = 0.2 * (is_fine_tuning or replay.has_terminal_states)
    plan = UpdatePlan(
        use_min_target=should_use_min_target(settings, replay.has_terminal_states),
        target_noise_std=target_noise_std,
        freeze_encoder=is_critic_warm_up,
        update_actor=update_actor,
        update_anchor=update_actor and is_fine_tuning,
        update_targets=update_number % (settings.target_period or settings.policy_delay) == 0,
        first_cloned_row=settings.batch_size - cloned_row_count if is_cloning else None,
        use_trust_region=use_trust_region,
        shrink_anchor=use_trust_region and is_residual,
    )

    if is_fine_tuning:
        actor_scale = 1.0
        critic_scale = fine_tuning.critic_rate_share or (0.1 if is_residual else 0.25)
    else:
        actor_scale = critic_scale = _compute_learning_rate_scale(settings, counters.updates)
    value_scale = get_value_scale(settings, counters, replay)
    steps_per_actor_update = settings.policy_delay / rates.updates_per_step
    anchor_tau = min(1.0, steps_per_actor_update / settings.anchor_steps)
    coefficients = Coefficients(
        critic_learning_rate=settings.critic_learning_rate * critic_scale,
        critic_output_learning_rate=settings.critic_learning_rate * critic_scale * value_scale,
        actor_learning_rate=rates.actor_learning_rate * actor_scale,
        tau=rates.tau,
        anchor_tau=anchor_tau if use_trust_region else 1.0,
        cloning_weight=cloning_weight,
        saturation_penalty=settings.saturation_penalty * value_scale,
        importance_exponent=_compute_importance_exponent(settings, counters.updates),
    )
    return plan, coefficients


def _compute_learning_rate_scale(settings: LearnerSettings, update_count: int) -> float:
    """Return 1 / sqrt(1 + rate_decay * update_count), rounded to a power of 2 ** (1 / 4)."""
    exponent = math.log2(1 + settings.rate_decay * update_count) / 2
    return max(math.pow(0.5, round(4 * exponent) / 4), _MIN_LEARNING_RATE_SCALE)


def _compute_importance_exponent(settings: LearnerSettings, update_count: int) -> float:
    if (prioritised := settings.prioritised) is None:
        return 0.0
    duration = prioritised.anneal_updates
    progress = min(1, update_count / duration) if duration else 0
    return prioritised.beta + (1 - prioritised.beta) * progress
