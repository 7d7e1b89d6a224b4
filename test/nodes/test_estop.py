"""The e-stop with multiple, terminated and best-effort publishers."""

import signal
from contextlib import closing

import pytest
from rclpy.qos import qos_profile_sensor_data
from std_msgs.msg import Bool
from std_srvs.srv import Trigger

from support.graph import LATCHED_QOS, STOP
from support.hosts import VirtualLink
from support.mobile_base import MockBase, MockDevice, write_base_task
from support.processes import wait_until

ESTOP_OVERRIDES = {"safety.estop_topic": "estop", "autostart": False}


def request_activation(graph):
    return graph.call_service(Trigger, "ddpg_actor/activate", Trigger.Request())


def test_estop_is_engaged_while_any_publisher_reports_true(deploy_actor, graph, robot):
    pressed_publisher, released_publisher = (
        graph.node.create_publisher(Bool, "estop", LATCHED_QOS) for _ in range(2)
    )
    pressed_publisher.publish(Bool(data=True))
    deploy_actor(ESTOP_OVERRIDES)
    graph.wait_until(lambda: "is engaged" in request_activation(graph).message)
    for _ in range(3):
        released_publisher.publish(Bool(data=False))
        assert "is engaged" in request_activation(graph).message
    pressed_publisher.publish(Bool(data=False))
    graph.wait_until(lambda: request_activation(graph).success)
    robot.wait_for_command()
    graph.node.destroy_publisher(pressed_publisher)
    robot.wait_for_command(STOP)
    assert graph.get_actor_state() == "inactive"


def test_publisher_in_unknown_state_blocks_activation(deploy_actor, graph):
    graph.node.create_publisher(Bool, "estop", 10)
    graph.node.create_publisher(Bool, "estop", LATCHED_QOS).publish(Bool(data=False))
    deploy_actor(ESTOP_OVERRIDES)
    graph.wait_until(
        lambda: "has not received `false` from test" in request_activation(graph).message
    )


def test_best_effort_estop_must_be_periodic(deploy_actor, graph):
    estop = graph.node.create_publisher(Bool, "estop", qos_profile_sensor_data)
    deploy_actor(ESTOP_OVERRIDES)
    graph.wait_until(estop.get_subscription_count)

    def is_rejected_as_best_effort():
        # Alternate the value, so that the publisher is not classified as periodic.
        estop.publish(Bool(data=True))
        estop.publish(Bool(data=False))
        return "could lose a press" in request_activation(graph).message

    graph.wait_until(is_rejected_as_best_effort)
    graph.repeat_until(
        lambda: estop.publish(Bool(data=False)), lambda: request_activation(graph).success
    )


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGSTOP])
def test_periodic_estop_timeout_stops_robot_and_restarted_estop_is_accepted(
    processes, signal_number
):
    processes.namespace = "/"
    base, estop = MockBase(processes), MockDevice(processes, name="estop", estop_period_s=0.1)
    actor = processes.start_node("ddpg_actor", write_base_task(), {"safety.needs_guard": False})
    base.activate_actor()
    wait_until(lambda: len(base.read_commands()) > 50)
    estop.process.send_signal(signal_number)
    wait_until(lambda: "Stopped and deactivated" in actor.output and not base.is_moving())
    estop.process.kill()
    assert "/estop timed out: estop published every" in actor.output
    MockDevice(processes, name="estop", estop_period_s=0.1)
    base.activate_actor()
    wait_until(base.is_moving)


def test_lost_press_of_reliable_on_change_estop_is_retransmitted(processes):
    with closing(VirtualLink()) as link:
        processes.namespace, processes.host = "/", link.robot
        base = MockBase(processes)
        estop = MockDevice(processes, link.workstation, name="estop", estop_period_s=None)
        overrides = {
            "safety.needs_guard": False,
            "observations.speed.max_age_s": 60,
            "autostart": True,
        }
        actor = processes.start_node("ddpg_actor", write_base_task(), overrides)
        wait_until(lambda: "`false`" in actor.output)
        estop.update_settings(is_pressed=False)
        wait_until(base.is_moving)
        link.set_packet_loss(100)
        estop.update_settings(is_pressed=True)
        estop.update_settings(is_pressed=False)
        link.set_packet_loss(0)
        wait_until(lambda: "Stopped and deactivated" in actor.output and not base.is_moving())
        assert "engaged" in actor.output
