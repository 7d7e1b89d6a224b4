import pytest

from ddpg_ros import load_task
from ddpg_ros.data.spec import TaskSpec

from support.tasks import load_robot_task


def test_gymnasium_policy_is_compatible_with_any_task_of_equal_sizes_and_bounds():
    pendulum = TaskSpec.from_task(load_task("pendulum"))
    assert (
        pendulum.find_mismatch(TaskSpec.from_task(load_robot_task({"control.rate_hz": 7}))) is None
    )


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"observations.state.size": 4}, "state[3] to action[1], the task state[4] to action[1]"),
        ({"action.high": [1]}, "bounds are [-2.0] to [2.0], the task's [-2.0] to [1.0]"),
        ({"observations.state.fields": ["data[2]", "data[1]", "data[0]"]}, "state.data[2]"),
        ({"control.rate_hz": 10}, "every 0.05 s, the task every 0.1 s"),
    ],
)
def test_robot_policy_is_incompatible_with_different_elements_bounds_or_rate(overrides, message):
    trained = {"control.rate_hz": 20}
    spec = TaskSpec.from_task(load_robot_task(trained))
    assert message in spec.find_mismatch(TaskSpec.from_task(load_robot_task(trained | overrides)))
