import numpy as np
import pytest
from gymnasium import spaces

from ddpg_ros import load_task
from ddpg_ros.data.spec import TaskSpec
from ddpg_ros.sim.gym.spaces import ObservationFlattener, convert_action, get_action_bounds

SUBSPACES = {
    "grip": spaces.Discrete(3, start=5),
    "keys": spaces.Tuple([spaces.MultiBinary(2), spaces.MultiDiscrete([2, 3])]),
    "turns": spaces.Box(0, 9, (1, 2), np.int64),
}


def test_convert_action_applies_argmax_and_rounding_to_nested_space():
    space = spaces.Dict(SUBSPACES)
    low, high = get_action_bounds(space)
    assert (low.tolist(), high.tolist()) == ([-1] * 10 + [0, 0], [1] * 10 + [9, 9])
    command = np.array([0, 0.5, -1, -0.1, 0.1, 1, 0, -1, -1, 0, 2.4, 6.6])
    action = convert_action(space, command)
    assert space.contains(action)
    np.testing.assert_equal(action, {"grip": 6, "keys": ([0, 1], [0, 2]), "turns": [[2, 7]]})
    assert command[[1, 10, 11]].tolist() == [0.5, 2, 7], "the command is rounded in place"


def test_flattener_names_and_flattens_each_leaf_of_nested_space():
    flattener = ObservationFlattener(spaces.Dict(SUBSPACES))
    assert flattener.sizes == {"grip": 3, "keys_0": 2, "keys_1": 5, "turns": 2}
    observation = {"turns": [[2, 7]], "keys": ([1, 0], np.array([1, 0])), "grip": 7}
    assert flattener.flatten_observation(observation).tolist() == [
        0,
        0,
        1,
        1,
        0,
        0,
        1,
        1,
        0,
        0,
        2,
        7,
    ]


@pytest.mark.parametrize(
    ("name", "expected_summary"),
    [
        ("CartPole-v1", "state[4] to action[2]"),
        ("Blackjack-v1", "state_0[32], state_1[11], state_2[2] to action[2]"),
    ],
)
def test_discrete_gym_tasks_load_with_one_hot_sizes(name, expected_summary):
    assert (
        TaskSpec.from_task(load_task("pendulum", {"sim.gym": name})).format_summary()
        == expected_summary
    )
