"""Operator commands, `check --live`, and sensors with the QoS profiles of real drivers."""

from geometry_msgs.msg import TwistStamped
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import JointState, LaserScan
from std_msgs.msg import Float32, Float32MultiArray

from ddpg_ros import load_policy

from support.graph import LATCHED_QOS, STOP
from support.tasks import write_robot_task

ARM = {"topic": "joints", "type": "sensor_msgs/msg/JointState", "joints": ["lift"]}
SCAN = {"topic": "scan", "type": "sensor_msgs/msg/LaserScan", "bins": 1}
GOAL = {"topic": "goal", "type": "std_msgs/msg/Float32", "fields": ["data"]}
TWIST = {"topic": "cmd_vel", "type": "geometry_msgs/msg/Twist", "fields": ["angular.z"]}


def create_sensor_publishers(graph):
    """Publish a latched goal, and return a function that publishes each streamed sensor once."""
    joints = graph.node.create_publisher(JointState, "joints", 10)
    scans = graph.node.create_publisher(LaserScan, "scan", qos_profile_sensor_data)
    graph.node.create_publisher(Float32, "goal", LATCHED_QOS).publish(Float32(data=0.25))

    def publish_sensors():
        joints.publish(JointState(name=["wrist", "lift"], position=[7.0, 0.5]))
        scans.publish(LaserScan(range_max=5.0, angle_increment=0.1, ranges=[2.0, 1.0]))

    return publish_sensors


def test_actor_receives_best_effort_and_latched_observations(
    processes, graph, robot, pendulum_policy
):
    task = write_robot_task(
        mode="deploy",
        policy=str(pendulum_policy),
        control={"rate_hz": 20},
        observations={"arm": ARM, "scan": SCAN, "goal": GOAL},
    )
    publish_sensors = create_sensor_publishers(graph)
    processes.start_node("ddpg_actor", task)
    # 30 control periods exceed the default max_age_s.
    graph.repeat_until(
        publish_sensors, lambda: len(robot.commands) - robot.commands.count(STOP) > 30
    )
    assert set(robot.commands) - {STOP} == {load_policy(pendulum_policy).act([0.5, 1, 0.25])[0]}


def run_live_check(processes, graph, task, publish_sensors):
    arguments = "--live", "--seconds", 8, "--namespace", processes.namespace
    check = processes.start_process("ddpg-ros", "check", task, *arguments)
    graph.repeat_until(publish_sensors, lambda: check.poll() is not None)
    return check.returncode, check.output.replace(f"{processes.namespace}/", "")


def test_live_check_passes_healthy_robot_without_publishing_commands(processes, graph, robot):
    observations = {"arm": ARM | {"max_age_s": 5}, "scan": SCAN | {"max_age_s": 5}, "goal": GOAL}
    task = write_robot_task(control={"rate_hz": 20}, observations=observations)
    exit_status, output = run_live_check(processes, graph, task, create_sensor_publishers(graph))
    assert (exit_status, robot.commands) == (0, []), output


def test_live_check_reports_each_fault(processes, graph):
    observations = {
        "arm": ARM | {"joints": ["lift", "elbow"]},
        "scan": SCAN | {"max_age_s": 0.001},
        "goal": GOAL | {"type": "std_msgs/msg/Float64"},
        "missing": GOAL | {"topic": "missing"},
    }
    task = write_robot_task(
        control={"rate_hz": 20}, observations=observations, safety={"estop_topic": "estop"}
    )
    graph.collect_messages(Float32MultiArray, "torque", LATCHED_QOS)
    exit_status, output = run_live_check(processes, graph, task, create_sensor_publishers(graph))
    assert exit_status == 1
    for line in (
        "joints: 'arm' lacks the joint elbow; the topic has lift, wrist",
        "scan: 'scan' is older than its max_age_s of 0.001 intermittently",
        "goal: test publishes std_msgs/msg/Float32, but the task specifies std_msgs/msg/Float64",
        "missing: 'missing' has had no message",
        "torque: test subscribes to it with incompatible QoS",
        "the e-stop estop has no publisher",
    ):
        assert line in output


def test_actor_logs_type_mismatch_of_command_subscriber(processes, graph):
    graph.collect_messages(TwistStamped, "cmd_vel")
    actor = processes.start_node(
        "ddpg_actor", write_robot_task(action=TWIST | {"low": -1, "high": 1, "max_rate": 1})
    )
    expected_warning = (
        "subscribes to geometry_msgs/msg/TwistStamped, "
        "but the task specifies geometry_msgs/msg/Twist."
    )
    assert graph.wait_until(lambda: expected_warning in actor.output)


def test_activate_and_deactivate_commands_change_lifecycle_state(
    deploy_actor, processes, graph, robot
):
    deploy_actor({"autostart": False})
    for command, state in (
        ("activate", "active"),
        ("activate", "active"),
        ("deactivate", "inactive"),
    ):
        child = processes.start_process("ddpg-ros", command, "--namespace", processes.namespace)
        assert child.wait_for_exit() == 0
        assert graph.get_actor_state() == state


def test_rejected_activation_exits_with_status_1(deploy_actor, processes):
    deploy_actor({"autostart": False, "safety.estop_topic": "estop"})
    activate = processes.start_process("ddpg-ros", "activate", "--namespace", processes.namespace)
    assert activate.wait_for_exit() == 1 and "estop has no publisher" in activate.output


def test_rate_limited_actor_moves_only_while_controller_is_subscribed(processes, graph):
    state = graph.node.create_publisher(Float32MultiArray, "state", 10)
    actor = processes.start_node(
        "ddpg_actor", write_robot_task(), {"action.max_rate": 1, "action.stop": 0}
    )

    def wait_with_observations(condition):
        graph.repeat_until(lambda: state.publish(Float32MultiArray(data=[1, 0, 0])), condition)

    wait_with_observations(lambda: "torque has no subscriber" in actor.output)
    commands = []
    subscription = graph.node.create_subscription(Float32MultiArray, "torque", commands.append, 10)
    wait_with_observations(lambda: commands)
    graph.node.destroy_subscription(subscription)
    wait_with_observations(lambda: "Stopped and deactivated" in actor.output)
    assert graph.get_actor_state() == "inactive"


def test_obstacle_inside_range_min_violates_limit_unless_masked(processes, graph, robot):
    scans = graph.node.create_publisher(LaserScan, "scan", qos_profile_sensor_data)
    safety = {"estop_topic": "none", "limits": {"state": {"low": 0.2, "penalty": 1}}}
    scan = SCAN | {"mask": [[-0.05, 0.05]], "max_age_s": 60}
    actor = processes.start_node(
        "ddpg_actor", write_robot_task(observations={"state": scan}, safety=safety)
    )

    def publish_until(condition, ranges):
        message = LaserScan(range_min=0.12, range_max=5.0, angle_increment=0.1, ranges=ranges)
        graph.repeat_until(lambda: scans.publish(message), condition)

    publish_until(lambda: len(robot.commands) > 3, [0.05, 1.0, 1.0])
    assert STOP not in robot.commands
    publish_until(lambda: robot.commands[-1] == STOP and "its limit" in actor.output, [0.05] * 3)
