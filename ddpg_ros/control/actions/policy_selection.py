"""Selects the acting policy: the latest one, an evaluation candidate or an ARS trial."""

from ddpg_ros.data.transitions import Source
from ddpg_ros.policy.policy import Policy
from ddpg_ros.policy.trial import Trial
from ddpg_ros.task.schema.task import Task


class PolicySelector:
    """Holds what the learner has offered, and assigns it to the next episode.

    Attributes:
        policy: The latest policy. Assigning it between two steps swaps the weights.
        episode_policy: The candidate or the perturbed policy that replaces it in this episode.
        is_evaluating: Whether `episode_policy` is an evaluation candidate.
        uses_trials: Whether every episode requires a trial or a candidate, as in ARS.
        offered_candidate: The policy that the next episode evaluates.
        offered_trial: The trial that the next episode runs, with the policy that it perturbs.
    """

    def __init__(self, task: Task, policy: Policy | None) -> None:
        self.policy = policy
        self.episode_policy: Policy | None = None
        self.is_evaluating = False
        self.uses_trials = task.learns and task.learner.is_ars
        self.offered_candidate: Policy | None = None
        self.offered_trial: tuple[Trial, Policy] | None = None
        self._trial_id = 0
        self._last_ticket: int | None = None
        # An offer covers one episode, so that an unreachable learner cannot keep the actor
        # evaluating. A lock-step actor waits for the learner after every round anyway.
        self._is_candidate_persistent = task.lockstep and not task.learner.is_ars

    def offer_candidate(self, candidate: Policy | None) -> None:
        """Set the candidate of a status. A different one, or None, ends a running evaluation."""
        self.offered_candidate = candidate
        if self.is_evaluating and self.episode_policy is not candidate:
            self.episode_policy, self.is_evaluating = None, False

    def offer_trial(self, trial: Trial | None) -> None:
        """Replace the offered trial, which perturbs the current `policy`. A ticket runs once."""
        if trial and self.policy and trial.ticket != self._last_ticket:
            self.offered_trial = trial, self.policy
        else:
            self.offered_trial = None

    def begin_episode(self) -> None:
        """Assign the offered candidate, or else the offered trial, to the new episode."""
        self.episode_policy, self._trial_id = self.offered_candidate, 0
        self.is_evaluating = self.offered_candidate is not None
        if not self._is_candidate_persistent:
            self.offered_candidate = None
        if self.uses_trials and not self.is_evaluating:
            assert self.offered_trial is not None
            (trial, policy), self.offered_trial = self.offered_trial, None
            self._trial_id, self._last_ticket = trial.id, trial.ticket
            self.episode_policy = policy.copy_with_weights(trial.applied_to(policy.weights))

    def get_provenance(self, is_takeover: bool) -> dict[str, int]:
        """Return a transition's `policy_version`, `source` and `trial` columns."""
        policy = self.episode_policy or self.policy
        if is_takeover:
            source = Source.TAKEOVER
        elif self.is_evaluating:
            source = Source.EVALUATION
        else:
            source = Source.WARMUP if not policy or policy.origin.warming_up else Source.POLICY
        version = policy.origin.version if policy else 0
        return {"policy_version": version, "source": source, "trial": self._trial_id}
