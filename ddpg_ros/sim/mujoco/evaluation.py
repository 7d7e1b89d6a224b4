"""Evaluation episodes on a simulated MuJoCo robot."""

from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from ddpg_ros.control.step import ControlStep
from ddpg_ros.data.episode_statistics import EpisodeStatistics
from ddpg_ros.data.interleaved import InterleavedTransitions
from ddpg_ros.data.transitions import Transitions
from ddpg_ros.errors import InputError, RunError
from ddpg_ros.policy.policy import Policy
from ddpg_ros.sim.mujoco.display import FRAME_RATE_HZ, VideoRecorder
from ddpg_ros.sim.mujoco.in_process import MujocoActor
from ddpg_ros.sim.simulator import DEFAULT_MAX_EPISODE_STEPS, EPISODE_TIMEOUT_ERROR, EpisodeResult
from ddpg_ros.sim.video import open_video
from ddpg_ros.task.schema.task import Task
from ddpg_ros.task.user_functions import STEP_PARAMETERS, NumericFunction


def run_episodes(
    task: Task, policy: Policy, seeds: range, video_path: Path | None
) -> list[EpisodeResult]:
    """Run one episode per seed, each in a new simulation. See `Simulator.run_episodes`."""
    if task.reward is None:
        raise InputError("reward: required for an evaluation")
    is_success = None
    if reference := task.episode.success:
        is_success = NumericFunction.from_reference("episode.success", reference, STEP_PARAMETERS)
    results = []
    with ExitStack() as resources:
        video = video_path and resources.enter_context(open_video(video_path, FRAME_RATE_HZ))
        for seed in seeds:
            transitions = _run_episode(task, policy, seed, video)
            statistics = EpisodeStatistics(reward_weights=task.reward_weights)
            episode = statistics.add_transitions(InterleavedTransitions.from_batch(transitions))[0]
            success = bool(is_success(*transitions.get_step(-1))[0]) if is_success else None
            results.append(EpisodeResult(episode.total_reward, success))
    return results


def _run_episode(task: Task, policy: Policy, seed: int, video: Any) -> Transitions:
    control = ControlStep(task, policy, seed, evaluating=True)
    recorder = control.recorder
    with ExitStack() as resources:
        actor = resources.enter_context(closing(MujocoActor(task, control, seed, lambda _: None)))
        if video:
            video_recorder = resources.enter_context(closing(VideoRecorder(actor.robot, video)))
            actor.after_tick = video_recorder.capture_frame
        while not recorder.episode_count:
            if recorder.transition_count >= (task.episode.max_steps or DEFAULT_MAX_EPISODE_STEPS):
                raise RunError(EPISODE_TIMEOUT_ERROR)
            actor.run_step()
    transitions = recorder.pop_transitions()
    assert transitions is not None
    return transitions
