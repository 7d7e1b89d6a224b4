from dataclasses import replace

import numpy as np
import pytest

from ddpg_ros import Learner
from ddpg_ros.learning.replay.value_scale import ValueScaleEstimator
from ddpg_ros.policy.policy import Policy

from support.tasks import create_random_transitions, load_robot_task

NOISE = np.random.default_rng(0).normal(size=(5000, 1))


@pytest.mark.parametrize(
    ("reward", "discount", "scale"),
    [
        (NOISE, 0.99, 5),
        (NOISE + 1000, 0.99, 5),
        (NOISE, 0, 0.5),
        (NOISE, 1, 16),
        (0 * NOISE, 0.99, 1),
        (0 * NOISE + 3, 0.99, 1),
    ],
)
def test_value_scale_is_half_the_return_std(reward, discount, scale):
    estimator = ValueScaleEstimator(1)
    for part in np.split(reward, 2):
        estimator.add_rows(part, np.full(len(part), discount))
    assert estimator.estimate_scale() == pytest.approx(scale, rel=0.2)


def test_learned_policy_is_invariant_to_reward_scale():
    task = load_robot_task({"learner.critic_hidden": [32], "learner.actor_hidden": [32]})
    rows, commands = create_random_transitions(task, 300, terminated=True), []
    for unit in 2**-7, 1, 2**10:
        learner = Learner(task)
        learner.add(replace(rows, reward=-unit * (rows.command - 1) ** 2))
        learner.train(100)
        commands.append(Policy(learner.get_weights()).act([0, 0, 0])[0])
    assert commands == pytest.approx([commands[1]] * 3, abs=0.05) and commands[1] > 0.5
