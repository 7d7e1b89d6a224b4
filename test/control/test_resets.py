import threading
from pathlib import Path
from types import SimpleNamespace

import pytest

from ddpg_ros import RunError

from support.control_harness import ControlLoopHarness
from support.processes import wait_until
from support.tasks import load_arm_task, write_function

GOAL_OBSERVATION = {"topic": "goal", "type": "geometry_msgs/msg/Point", "fields": ["x"]}
RESET_SERVICE = {"service": "reset", "type": "std_srvs/srv/Trigger", "timeout_s": 1}


def create_reset_harness(source, seed=0, **overrides):
    reset = {
        "function": write_function("reset", source),
        "timeout_s": overrides.pop("timeout_s", 30),
    }
    return ControlLoopHarness(
        load_arm_task({"episode": {"max_steps": 1, "reset": reset}} | overrides), 0.5, seed
    )


def test_reset_function_calls_service_and_publishes_seeded_goals():
    source = """
    def reset(robot):
        assert robot.call("power", "std_srvs/srv/SetBool", {"data": True}).success
        robot.publish("/goal", "geometry_msgs/Point", {"x": robot.random.uniform(size=1)[0]})
    """

    def sample_goals(seed):
        harness = create_reset_harness(source, seed, **{"observations.goal": GOAL_OBSERVATION})
        for _ in range(3):
            harness.finish_reset(), harness.run_step(0, 0, after_s=9), harness.run_step(0, 0)
        observed_goals = harness.pop_transitions().observations["goal"][:, 0].tolist()
        assert observed_goals == [
            message.x for topic, message in harness.messages if topic == "/goal"
        ]
        assert [(name, request.data) for name, request in harness.calls] == [("power", True)] * 3
        return observed_goals

    assert sample_goals(1) == sample_goals(1) != sample_goals(2) and len(set(sample_goals(1))) == 3


def test_move_applies_bounds_and_rate_limit_ignores_safety_limits_and_is_not_recorded():
    overrides = {"action.max_rate": [2, 2], "safety.limits.arm": {"high": 0.5, "penalty": 1}}
    harness = create_reset_harness("lambda robot: robot.move([-0.1, 7], 0.4)", **overrides)
    harness.finish_reset(0.6, 0.5)
    assert harness.command_values == [[0.4, 0.7], [0.2, 0.9], [0, 1], [-0.1, 1], [0.6, 0.5]]
    assert harness.commands[-1].is_stop and harness.pop_transitions() is None


def test_stop_cancels_reset_function_that_catches_base_exception():
    source = """
    def reset(robot):
        for _ in range(2):
            try:
                robot.move([1, 1], 60)
            except BaseException as error:
                open("caught", "a").write(type(error).__name__ + " ")
    """
    harness, initial_threads = create_reset_harness(source), set(threading.enumerate())
    harness.receive_joints(0, 0), harness.advance_clock(0.1), harness.stop_robot()
    wait_until(lambda: set(threading.enumerate()) <= initial_threads)
    assert Path("caught").read_text().split() == ["ResetCancelled"] * 2
    assert harness.command_values == [[1, 1], [0, 0]]


def test_move_stops_robot_when_observation_is_stale():
    harness = create_reset_harness("lambda robot: robot.move([1, 1], 60)")
    harness.receive_joints(0, 0)
    with pytest.raises(RunError, match="older than its max_age_s"):
        harness.finish_reset()
    assert harness.commands[-1].is_stop and len(harness.commands) < 8


@pytest.mark.parametrize(
    ("source", "expected_error"),
    [
        ("1 / 0", "episode.reset.function raised ZeroDivisionError"),
        ("__import__('sys').exit()", "episode.reset.function raised SystemExit"),
        ("robot.move([1], 1)", "command must be 2 finite numbers"),
        ("robot.observe('ram')", "did you mean 'arm'"),
        ("robot.observe('arm')", "robot.observe timed out .* no message"),
        ("robot.publish('/targets', 'sensor_msgs/JointState', {})", "use robot.move"),
        ("robot.publish('joint_states', 'std_msgs/Bool', {})", "the task reads joint_states as"),
        ("robot.call('a', 'std_srvs/SetBool', {'dat': 1})", "did you mean 'data'"),
    ],
)
def test_failing_reset_function_reports_cause_and_publishes_no_message(source, expected_error):
    harness = create_reset_harness(f"lambda robot: {source}")
    with pytest.raises(RunError, match=f"the reset failed: .*{expected_error}"):
        harness.finish_reset()
    assert harness.messages == []


def test_blocked_reset_function_times_out():
    harness = create_reset_harness("lambda robot: __import__('time').sleep(2)", timeout_s=0.05)
    with pytest.raises(RunError, match=r"episode\.reset\.function timed out"):
        harness.finish_reset()


@pytest.mark.parametrize(
    ("response", "expected_error"),
    [
        (None, "did not respond in 1 s"),
        (SimpleNamespace(ok=False), "failed"),
        (SimpleNamespace(result=SimpleNamespace(result=0)), "failed"),
    ],
)
def test_reset_service_timeout_or_failure_leaves_robot_stopped(response, expected_error):
    harness = ControlLoopHarness(
        load_arm_task({"episode": {"max_steps": 1, "reset": RESET_SERVICE}}), 0.5
    )
    harness.finish_reset(), harness.run_step(0, 0), harness.run_step(0, 0)
    harness.service_response = response
    with pytest.raises(RunError, match=f"the service reset {expected_error}"):
        harness.finish_reset(1, 1)
    assert harness.commands[-1].is_stop and len(harness.pop_transitions()) == 1


def test_message_stamped_before_reset_is_ignored():
    harness = ControlLoopHarness(load_arm_task({"episode.reset": RESET_SERVICE}), 0.5)
    harness.finish_reset(), harness.advance_clock(0.2)
    harness.receive_joints(0, 0, age_s=0.5), harness.run_step()
    assert harness.commands == []
    harness.receive_joints(0, 0, age_s=50), harness.run_step()
    assert len(harness.commands) == 1, "a stamp this old indicates an unsynchronised sensor clock"
