"""Applies a learner's status to an actor's control step, over topics or in process."""

from ddpg_ros.control.step import ControlStep
from ddpg_ros.policy.policy import Policy
from ddpg_ros.transport.status import Status


def apply_learner_status(
    control: ControlStep,
    status: Status,
    candidate: Policy | None,
    *,
    lockstep: bool,
    has_current_policy: bool = True,
) -> float:
    """Offer the evaluation candidate and the ARS trial of `status` to `control`.

    Args:
        control: The actor's control step.
        status: The learner's latest status.
        candidate: The policy with the version `status.candidate`, if the actor has it.
        lockstep: Whether the actor waits for the learner after every round.
        has_current_policy: Whether `control` has the policy that the status's trials perturb.

    Returns:
        The transition count at which the actor must wait.
    """
    actor, policies = control.recorder.actor, control.policies
    policies.offer_candidate(candidate)
    if policies.uses_trials:
        policies.offer_trial(status.allowance.trials.get(actor) if has_current_policy else None)
    return status.allowance.get_transition_limit(actor, lockstep)
