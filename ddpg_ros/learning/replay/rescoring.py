"""Recomputes the reward and the termination of a step for another goal."""

from collections.abc import Callable

from ddpg_ros.arrays import Array, ArrayDict
from ddpg_ros.data.step_outcome import OutcomeEvaluator
from ddpg_ros.task.schema.task import Task
from ddpg_ros.task.user_functions import NumericFunction

RescoreFunction = Callable[[ArrayDict, Array, ArrayDict, bool], tuple[Array, bool]]
"""Maps `obs, command, next_obs` and the real step's `terminated` to a reward and `terminated`."""


def create_rescore_function(task: Task) -> RescoreFunction:
    """Use the task's functions and limits, or the methods of a Gymnasium goal environment."""
    if task.sim_kind != "gym":
        evaluator = OutcomeEvaluator(task)
        return lambda obs, command, next_obs, _: evaluator.evaluate_step(obs, command, next_obs)

    from ddpg_ros.task.gym_environment import create_environment

    sim, goal_keys = task.gym_sim, task.learner.hindsight
    assert goal_keys is not None
    environment = create_environment(sim, task.episode.max_steps)

    def find_method(name: str, size: int) -> NumericFunction | None:
        if not environment.has_wrapper_attr(name):
            return None
        return NumericFunction(f"{sim.gym}.{name}", environment.get_wrapper_attr(name), size)

    compute_reward = find_method("compute_reward", len(task.reward_weights))
    compute_terminated = find_method("compute_terminated", 1)
    assert compute_reward is not None, "load_task checks this"

    def rescore_step(
        obs: ArrayDict, command: Array, next_obs: ArrayDict, terminated: bool
    ) -> tuple[Array, bool]:
        goals = next_obs[goal_keys.achieved], next_obs[goal_keys.desired]
        if compute_terminated:
            terminated = bool(compute_terminated(*goals, {})[0])
        return compute_reward(*goals, {}), terminated

    return rescore_step
