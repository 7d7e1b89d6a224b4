from pathlib import Path

from ddpg_ros import load_task
from ddpg_ros.policy.policy import Policy
from ddpg_ros.sim.evaluation import evaluate_policy

from support.tasks import create_constant_weights, write_function


def test_mujoco_evaluation_returns_weighted_sum_of_vector_rewards():
    reward = write_function("vector_reward", "lambda obs, action, next_obs: [1, 2]")
    overrides = {"function": str(Path(reward).absolute()), "weights": [1, 10]}
    task = load_task("arm", {"reward": overrides, "episode.max_steps": 3})
    policy = Policy(create_constant_weights(task, 0))
    evaluation = evaluate_policy(task, policy, episodes=2, seed=0)
    assert evaluation.returns == [3 * 21, 3 * 21]
    assert evaluation.successes == [False, False]
