"""One control step: validated observations in, a limited command and a transition out."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ddpg_ros.arrays import Array, ArrayDict
from ddpg_ros.control.actions.exploration import Explorer, RandomWalk
from ddpg_ros.control.actions.policy_selection import PolicySelector
from ddpg_ros.control.actions.rate_limiter import RateLimiter
from ddpg_ros.control.episode_recorder import EpisodeRecorder, TransitionEnd
from ddpg_ros.control.observations.channels import NANOSECONDS_PER_SECOND, Fault
from ddpg_ros.control.observations.derived import DerivedObservations
from ddpg_ros.control.observations.inputs import EXECUTED_COMMAND, STEP_ID, InputSnapshot
from ddpg_ros.data.limits import LimitViolation, find_violation
from ddpg_ros.data.spec import TaskSpec, split_vector
from ddpg_ros.data.step_outcome import REWARD, TERMINATED, TRUNCATED, OutcomeEvaluator
from ddpg_ros.errors import RunError
from ddpg_ros.messages.encoders import NO_STEP, Command
from ddpg_ros.policy.action_transforms import ActionScaler
from ddpg_ros.policy.policy import Policy
from ddpg_ros.task.schema.base import LAST_COMMAND
from ddpg_ros.task.schema.task import Task

_MAX_ELAPSED_S = 0.5
"""Without `control.rate_hz`, the longest interval that the rate limit credits to one step."""


class StepResult(NamedTuple):
    """The result of `ControlStep.run_step`.

    Attributes:
        command: The command that was sent, if any.
        has_acted: The command came from the policy, the warm-up or a takeover.
        is_withheld: A lock-step simulator's step is unanswered until the learner raises the
            transition limit or offers a trial.
        needs_reset: The episode has ended, and the task has `episode.reset`.
        limit_fault: The violation of `safety.limits` in the observations.
    """

    command: Command | None = None
    has_acted: bool = False
    is_withheld: bool = False
    needs_reset: bool = False
    limit_fault: Fault | None = None


class ControlStep:
    """Computes, sends and records commands. Its caller decides when to step and when to reset."""

    def __init__(
        self, task: Task, policy: Policy | None, progress: int = 0, evaluating: bool = False
    ) -> None:
        """Initialise the step in the stopped state.

        Args:
            task: The resolved task.
            policy: The initial policy. Until there is one, actions come from a random walk.
            progress: The run's transition count. It seeds the noise, so a resumed run differs.
            evaluating: Apply `exploration.evaluation_chance` in deploy mode too.
        """
        spec, rng = TaskSpec.from_task(task), np.random.default_rng([task.seed, progress])
        self.policies = PolicySelector(task, policy)
        self.explorer = Explorer(task, rng, evaluating)
        self.rate_limiter = RateLimiter(task)
        self._outcome_evaluator = OutcomeEvaluator(task)
        self.limits = self._outcome_evaluator.limits
        self.recorder = EpisodeRecorder(spec, self._outcome_evaluator)
        self._derived = DerivedObservations.from_task(task)
        self._random_walk = RandomWalk(spec.action_size, task.exploration.warmup_smoothing_s, rng)
        self._observation_shapes = spec.policy_shapes
        self._scaler = ActionScaler(spec)
        # A residual is bounded relative to its base; the robot's own bounds apply to the sum.
        self._robot_scaler = ActionScaler(TaskSpec.from_task(task.copy_without_base()))
        self._has_base = task.base is not None
        self._has_reset = task.reset is not None
        self._has_step_ids = task.control.stepping is not None
        self._is_training = task.training
        self._is_recording = task.episodic
        self._is_lockstep = task.lockstep
        self._max_episode_steps = task.episode.max_steps
        self._period_s = task.period_s
        self._max_step_interval_ns = NANOSECONDS_PER_SECOND * max(
            5 * (task.period_s or math.inf), 1
        )
        self._active_command: Command | None = None
        """None while the robot is stopped."""
        self._sent_ns = 0
        self._is_between_episodes = True
        # What `_record_step` records after the publish.
        self._pending_end: TransitionEnd | None = None
        self._pending_start: tuple[int, ArrayDict, Array, Array, bool] | None = None

    @property
    def is_moving(self) -> bool:
        """Whether a command is active, and so a stop requires the stop command."""
        return self._active_command is not None

    @property
    def awaits_trial(self) -> bool:
        """Whether the next episode needs an ARS trial or a candidate that has not arrived."""
        policies = self.policies
        if not policies.uses_trials or not self._is_between_episodes:
            return False
        return not (policies.offered_trial or policies.offered_candidate)

    def run_step(
        self,
        now_ns: int,
        snapshot: InputSnapshot,
        send_command: Callable[[Command], object],
        transition_limit: float = math.inf,
    ) -> StepResult:
        """Compute the command, send it, and only then compute the reward and record the step.

        Args:
            now_ns: The robot's time.
            snapshot: The inputs at `now_ns`.
            send_command: Called at most once, with a policy's command or the stop command.
            transition_limit: No transition begins once this many exist.

        Raises:
            RunError: The policy or a user function failed. The caller must stop the robot.
        """
        try:
            result = self._compute_result(now_ns, snapshot, transition_limit)
            if result.command:
                send_command(result.command)
        except BaseException:
            # The previous transition is complete. A reward error must not mask this error.
            with suppress(RunError):
                self._record_step()
            raise
        self._record_step()
        return result

    def compute_reset_command(
        self, now_ns: int, observations: Mapping[str, Array], target: Array
    ) -> Command:
        """Return a reset's command: `target` within the bounds and the rate limit, unrecorded."""
        values = self.rate_limiter.limit_command(
            self._scaler.clip_command(target), observations, self._compute_elapsed_s(now_ns)
        )
        return self._activate_command(Command(values), now_ns)

    def interrupt_episode(self, observations: Mapping[str, Array]) -> Command | None:
        """Truncate the episode, and return the result of `stop_moving`."""
        self._truncate_episode()
        return self.stop_moving(observations)

    def stop_moving(self, observations: Mapping[str, Array]) -> Command | None:
        """Return the stop command for the caller to send, or None if the robot is stopped."""
        previous_command, self._active_command = self._active_command, None
        return self._latch_stop_command(observations) if previous_command else None

    def _compute_result(
        self, now_ns: int, snapshot: InputSnapshot, transition_limit: float
    ) -> StepResult:
        signals, observations = snapshot.signals, snapshot.observations
        step_id = signals[STEP_ID][0] if STEP_ID in signals else NO_STEP
        is_final_step = self._has_step_ids and (
            _is_flag_set(signals, TERMINATED) or _is_flag_set(signals, TRUNCATED)
        )
        if previous_command := self._active_command:
            if step_id == previous_command.step_id != NO_STEP:
                # The simulator repeats its step, so it has not received the command.
                return StepResult(previous_command)
            if not self._is_consecutive(previous_command, step_id, now_ns):
                self._truncate_episode()

        limit_fault, needs_reset = None, False
        if snapshot.fault:
            self._truncate_episode()
        else:
            last_command = self.rate_limiter.get_last_command(observations)
            if self._derived:
                observations = self._derived.compute_observations(observations, last_command)
            violation = find_violation(self.limits, observations) if self.limits else None
            if violation:
                limit_fault = Fault("", f"limit {violation.name}", violation.detail)
            is_episode_over = self._end_transition(observations, signals, violation)
            needs_reset = is_episode_over and self._has_reset
            self._is_between_episodes |= is_episode_over or is_final_step

        if is_final_step:
            # The reply to an episode's final observation lets the simulator reset.
            reply = self._latch_stop_command(observations)._replace(step_id=step_id)
            self._activate_command(reply, now_ns)
            return StepResult(reply, needs_reset=needs_reset, limit_fault=limit_fault)
        if snapshot.fault or limit_fault or needs_reset:
            stop_command = self.stop_moving(observations)
            return StepResult(stop_command, needs_reset=needs_reset, limit_fault=limit_fault)
        transition_count = self.recorder.transition_count + (self._pending_end is not None)
        if transition_count >= transition_limit or self.awaits_trial:
            if self._is_lockstep:
                return StepResult(is_withheld=True)
            return StepResult(self.stop_moving(observations))

        if self._is_between_episodes:
            self._begin_episode()
        takeover, elapsed_s = snapshot.takeover, self._compute_elapsed_s(now_ns)
        values = self._compute_command(observations, last_command, takeover, elapsed_s)
        self._pending_start = now_ns, observations, last_command, values, takeover is not None
        return StepResult(self._activate_command(Command(values, step_id), now_ns), has_acted=True)

    def _compute_command(
        self, observations: ArrayDict, last_command: Array, takeover: Array | None, elapsed_s: float
    ) -> Array:
        """Apply the policy, the noise, the action transforms, the takeover and the limits."""
        policy = self.policies.episode_policy or self.policies.policy
        is_evaluating = self.policies.is_evaluating
        if self.rate_limiter.is_stopped:
            self._random_walk.reset_state(self._scaler.to_action(last_command, observations))
        if policy is None or (
            self._is_training
            and not is_evaluating
            and policy.origin.warming_up
            and not policy.origin.pretrained
        ):
            action = self._random_walk.sample_action(elapsed_s)
        else:
            if policy.observation_shapes != self._observation_shapes:
                # A Gymnasium policy has its own names, and reads the task's values in order.
                arrays = [observations[name] for name, _ in self._observation_shapes]
                vector = np.concatenate(arrays, axis=None)
                inputs = split_vector(policy.spec.policy_observations, vector)
            else:
                inputs = dict(observations)
            inputs[LAST_COMMAND] = last_command
            action = self.explorer.select_action(policy, inputs, is_evaluating)
        command = self._scaler.to_command(action, observations)
        if takeover is not None:
            command = np.where(np.isnan(takeover), command, takeover)
        if takeover is not None or self._has_base:
            command = self._robot_scaler.limit_command(command, observations)
        return self.rate_limiter.limit_command(command, observations, elapsed_s)

    def _end_transition(
        self, observations: ArrayDict, signals: ArrayDict, violation: LimitViolation | None
    ) -> bool:
        """Return whether the open transition ends its episode, which decides the next command."""
        row, evaluator = self.recorder.open_row, self._outcome_evaluator
        if row is None:
            return False
        sent_command: Array = row["command"]
        command = signals.get(EXECUTED_COMMAND, sent_command)
        step = row["observations"], command, observations
        terminated = _is_flag_set(signals, TERMINATED) or (
            evaluator.can_terminate and evaluator.is_terminated(step, violation)
        )
        truncated = (
            self.recorder.episode_length + 1 == self._max_episode_steps
            or _is_flag_set(signals, TRUNCATED)
            or (evaluator.can_truncate and evaluator.is_truncated(step))
        )
        self._pending_end = TransitionEnd(
            command, observations, signals.get(REWARD), violation, terminated, truncated
        )
        return terminated or truncated

    def _record_step(self) -> None:
        end, start = self._pending_end, self._pending_start
        self._pending_end = self._pending_start = next_row = None
        if start:
            stamp_ns, observations, last_command, command, is_takeover = start
            if self._derived:
                self._derived.commit_step(observations, command)
            if self._is_recording:
                next_row = {
                    "stamp_ns": stamp_ns,
                    "observations": observations,
                    "last_command": last_command,
                    "command": command,
                    **self.policies.get_provenance(is_takeover),
                }
        if end or next_row:
            self.recorder.record_step(end, next_row)

    def _begin_episode(self) -> None:
        self._is_between_episodes, policies = False, self.policies
        self.explorer.noise.begin_episode()
        if policies.offered_trial or policies.offered_candidate or policies.episode_policy:
            policies.begin_episode()

    def _truncate_episode(self) -> None:
        self._is_between_episodes = True
        self.recorder.truncate_episode()
        if self._derived:
            self._derived.reset_state()

    def _latch_stop_command(self, observations: Mapping[str, Array]) -> Command:
        if self._derived:
            self._derived.reset_state()
        return Command(self.rate_limiter.latch_stop_command(observations), is_stop=True)

    def _activate_command(self, command: Command, now_ns: int) -> Command:
        self._active_command, self._sent_ns = command, now_ns
        return command

    def _is_consecutive(self, previous_command: Command, step_id: float, now_ns: int) -> bool:
        """Return False if a step was skipped, or the clock has jumped."""
        if self._has_step_ids:
            return step_id == previous_command.step_id + 1
        return 0 <= now_ns - self._sent_ns <= self._max_step_interval_ns

    def _compute_elapsed_s(self, now_ns: int) -> float:
        """Return the time since the last command for the rate limit: at most one period."""
        if self._active_command is None or (self._is_lockstep and self._period_s):
            return self._period_s or 0.0
        elapsed_s = max(0, now_ns - self._sent_ns) / NANOSECONDS_PER_SECOND
        return min(elapsed_s, self._period_s or _MAX_ELAPSED_S)


def _is_flag_set(signals: ArrayDict, name: str) -> bool:
    return name in signals and bool(signals[name][0])
