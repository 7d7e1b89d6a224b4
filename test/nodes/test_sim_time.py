"""The actor on a simulated clock that pauses, runs fast or jumps backwards."""

import pytest
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.qos import qos_profile_sensor_data
from rosgraph_msgs.msg import Clock
from std_msgs.msg import Float64MultiArray, String

from support.graph import STOP
from support.tasks import read_all_transitions, write_robot_task

TICK_NS = 10**8


class MockSimulator:
    """Publishes /clock, and the clock's value in ticks of 0.1 s as the observation."""

    def __init__(self, processes, graph, robot, overrides):
        self._graph, self._robot, self.ticks = graph, robot, 10_000
        self._clock_publisher = graph.node.create_publisher(Clock, "/clock", 10)
        self.heartbeats = graph.collect_messages(
            Float64MultiArray, "ddpg/heartbeat", qos_profile_sensor_data
        )
        self.reports = graph.collect_messages(DiagnosticArray, "/diagnostics")
        task = write_robot_task(sim="external", control={"rate_hz": 5})
        statuses = graph.collect_messages(String, "ddpg/status")
        overrides = overrides | {"observations.state.max_age_s": 2}
        self.nodes = [
            processes.start_node(name, task, overrides) for name in ("ddpg_actor", "ddpg_learner")
        ]
        graph.wait_until(lambda: statuses)

    def advance_clock(self, ticks=1, publishes_state=True):
        self.ticks += ticks
        clock = Clock()
        clock.clock.sec, clock.clock.nanosec = divmod(self.ticks * TICK_NS, 10**9)
        self._clock_publisher.publish(clock)
        if publishes_state:
            self._robot.publish_state([self.ticks, 0, 0])

    def wait_for_commands(self, command_count, ticks=1):
        target_count = len(self._robot.commands) + command_count
        self._graph.repeat_until(
            lambda: self.advance_clock(ticks), lambda: len(self._robot.commands) >= target_count
        )

    def stop_and_read_transitions(self):
        assert [node.stop_process() for node in self.nodes] == [0, 0]
        return read_all_transitions("run")


@pytest.fixture
def simulator(processes, graph, robot):
    return MockSimulator(processes, graph, robot, {"use_sim_time": True})


def test_paused_clock_suspends_steps_but_not_episode_or_heartbeat(simulator, graph, robot):
    simulator.wait_for_commands(5)
    graph.get_actor_state()
    command_count, heartbeat_count = len(robot.commands), len(simulator.heartbeats)
    # Pause for longer than max_age_s in wall-clock time.
    graph.wait_until(lambda: len(simulator.heartbeats) > heartbeat_count + 125)
    assert len(robot.commands) <= command_count + 1
    simulator.wait_for_commands(5)
    assert STOP not in robot.commands and not simulator.stop_and_read_transitions().episode.any()


def test_backward_clock_jump_truncates_episode_and_keeps_loop_and_watchdog_running(
    simulator, graph, robot
):
    simulator.wait_for_commands(5)
    simulator.advance_clock(-9_900)
    simulator.wait_for_commands(6)
    graph.repeat_until(
        lambda: simulator.advance_clock(publishes_state=False), lambda: robot.commands[-1] == STOP
    )
    rows = simulator.stop_and_read_transitions()
    is_before_jump, is_next_before_jump = (
        observations["state"][:, 0] > 5_000
        for observations in (rows.observations, rows.next_observations)
    )
    assert (is_before_jump == is_next_before_jump).all()
    assert is_before_jump[0]
    assert not is_before_jump[-1]
    assert rows.truncated[is_before_jump][-1] and not rows.terminated.any()


def test_external_simulator_enables_sim_time_automatically(processes, graph, robot):
    simulator = MockSimulator(processes, graph, robot, {})
    graph.repeat_until(simulator.advance_clock, lambda: "Following" in simulator.nodes[0].output)
    simulator.wait_for_commands(8)
    stamps = simulator.stop_and_read_transitions().stamp_ns[-4:]
    assert (stamps % TICK_NS == 0).all() and (stamps <= simulator.ticks * TICK_NS).all()


def test_late_steps_in_simulated_time_count_as_overruns(simulator, graph):
    def get_overrun_count():
        values = [entry for report in simulator.reports for entry in report.status[0].values]
        return max([int(entry.value) for entry in values if entry.key == "overruns"], default=0)

    graph.repeat_until(lambda: simulator.advance_clock(5), lambda: get_overrun_count() >= 5)
    rows = simulator.stop_and_read_transitions()
    assert (rows.stamp_ns % (5 * TICK_NS) == 0).all() and len(rows) >= 5
