"""Evaluation episodes in a Gymnasium environment."""

from contextlib import ExitStack, closing
from pathlib import Path

from ddpg_ros.control.observations.channels import Fault
from ddpg_ros.control.step import ControlStep
from ddpg_ros.errors import RunError
from ddpg_ros.policy.policy import Policy
from ddpg_ros.sim.gym.in_process import GymActor
from ddpg_ros.sim.simulator import DEFAULT_MAX_EPISODE_STEPS, EPISODE_TIMEOUT_ERROR, EpisodeResult
from ddpg_ros.sim.video import open_video
from ddpg_ros.task.schema.task import Task

_DEFAULT_FRAME_RATE_HZ = 30


def run_episodes(
    task: Task, policy: Policy, seeds: range, video_path: Path | None
) -> list[EpisodeResult]:
    """Run one episode per seed in a single environment. See `Simulator.run_episodes`."""
    results = []
    with ExitStack() as resources:
        video = None
        if video_path:
            frame_rate_hz = task.control.rate_hz or _DEFAULT_FRAME_RATE_HZ
            video = resources.enter_context(open_video(video_path, frame_rate_hz))
            task = _enable_rendering(task)
        control = ControlStep(task, policy, evaluating=True)
        actor = resources.enter_context(closing(GymActor(task, control, _raise_fault)))
        world = actor.world
        for seed in seeds:
            world.reset(seed)
            for _ in range(task.episode.max_steps or DEFAULT_MAX_EPISODE_STEPS):
                actor.run_step()
                if video is not None:
                    video.append_data(world.render())
                if world.is_episode_over:
                    break
            else:
                raise RunError(EPISODE_TIMEOUT_ERROR)
            success = None if world.success is None else bool(world.success)
            results.append(EpisodeResult(world.episode_return, success))
            # One more step validates the episode's final observation.
            actor.run_step()
    return results


def _enable_rendering(task: Task) -> Task:
    kwargs = task.gym_sim.kwargs | {"render_mode": "rgb_array"}
    return task.model_copy(update={"sim": task.gym_sim.model_copy(update={"kwargs": kwargs})})


def _raise_fault(fault: Fault) -> None:
    raise RunError(f"evaluation aborted: {fault.detail}")
