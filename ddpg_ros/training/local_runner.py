"""Runs the actor's control step and the trainer in one process, without ROS topics."""

from collections.abc import Callable
from contextlib import closing

from ddpg_ros.control.step import ControlStep
from ddpg_ros.data.transitions import Transitions
from ddpg_ros.policy.backends.device import select_device
from ddpg_ros.policy.policy import Policy
from ddpg_ros.reporting import DeduplicatingLogger, WarningCallback
from ddpg_ros.signals import StopRequest
from ddpg_ros.sim.in_process import create_in_process_actor, derive_training_seed
from ddpg_ros.storage.run_directory import RunDirectory
from ddpg_ros.task.schema.task import Task
from ddpg_ros.training.metrics import StatusCallbackSink
from ddpg_ros.transport.status import Status
from ddpg_ros.transport.status_follower import apply_learner_status


def train_in_process(
    task: Task, directory: RunDirectory, warn: WarningCallback, on_status: Callable[[Status], None]
) -> None:
    """Train in the task's built-in simulator until `task.steps` is reached or a signal arrives.

    Args:
        task: A resolved task with `sim.gym` or `sim.mujoco`.
        directory: The run directory. An existing run is resumed.
        warn: Called with the text of each warning.
        on_status: Called before every round, and once at the end.
    """
    # Imported after the input validation, since importing torch takes seconds.
    from ddpg_ros.training.trainer import Trainer

    device = select_device(task.device)
    log_once = DeduplicatingLogger(warn)
    is_stop_requested = StopRequest()
    with Trainer(task, directory, warn) as trainer:
        trainer.metrics.add_sink(StatusCallbackSink(on_status))
        initial_count = trainer.get_status().transitions
        control = ControlStep(task, None, initial_count)
        recorder = control.recorder
        seed = derive_training_seed(task, initial_count)
        actor = create_in_process_actor(
            task, control, seed, lambda fault: log_once(fault.kind, fault.detail)
        )
        candidate: Policy | None = None
        with closing(actor):
            while not trainer.is_finished and not is_stop_requested():
                policy = Policy(trainer.learner.get_weights(), device, task.learner)
                control.policies.policy = policy
                if control.policies.uses_trials:
                    # An empty batch requests a trial.
                    request = Transitions.from_rows(recorder.actor, recorder.transition_count, [])
                    trainer.receive_transitions(request)
                status = trainer.get_status()
                weights = trainer.evaluator.candidate
                if weights is not (candidate and candidate.weights):
                    candidate = policy.copy_with_weights(weights) if weights else None
                transition_limit = apply_learner_status(
                    control, status, candidate, lockstep=task.lockstep
                )
                trainer.metrics.log_status(status)
                # A MuJoCo robot gets no stop command at the end of a round: its simulation pauses.
                round_end = status.allowance.get_transition_limit(recorder.actor, lockstep=True)
                # As with topics, a round is collected with the weights from before this update.
                trainer.train_round(is_stop_requested)
                try:
                    while recorder.finalised_count < round_end and not (
                        is_stop_requested() or control.awaits_trial
                    ):
                        actor.run_step(transition_limit)
                finally:
                    if recorder.finalised_count < round_end or is_stop_requested():
                        recorder.truncate_episode()
                    if batch := recorder.pop_transitions():
                        trainer.receive_transitions(batch)
