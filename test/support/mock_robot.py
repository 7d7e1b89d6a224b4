"""A mock base without a command timeout, or a mock e-stop: an rclpy process with default DDS.

The argument and each line of stdin are JSON objects that update `SETTINGS`. Each received command
is printed as `command ARRIVAL STAMP LINEAR ANGULAR`, with both times on the monotonic clock.
"""

import json
import sys
import threading
import time

import rclpy
from geometry_msgs.msg import TwistStamped
from nav_msgs.msg import Odometry
from rclpy.qos import QoSProfile, ReliabilityPolicy, qos_profile_sensor_data
from std_msgs.msg import Bool
from std_srvs.srv import Trigger

SETTINGS = {
    "name": "base",
    "is_reliable": True,
    "clock_offset_s": 0.0,
    "sensor": "ok",  # or frozen, lagging, silent, nan
    "estop_period_s": 0.05,  # None publishes on change
    "is_pressed": False,
    "activate": False,
}
LAG_RATE = 0.9


def create_qos():
    reliability = "RELIABLE" if SETTINGS["is_reliable"] else "BEST_EFFORT"
    return QoSProfile(depth=10, reliability=ReliabilityPolicy[reliability])


class Base:
    def __init__(self, node):
        self._publisher = node.create_publisher(Odometry, "odom", qos_profile_sensor_data)
        self._client = node.create_client(Trigger, "ddpg_actor/activate")
        self._healthy_at = time.time()
        self._monotonic_offset_s = time.monotonic() - time.time()
        node.create_subscription(TwistStamped, "cmd_vel", self._on_command, create_qos())
        node.create_timer(0.02, self._publish_odometry)

    def apply_update(self, update):
        if update.get("activate"):
            self._client.wait_for_service()
            self._client.call_async(Trigger.Request()).add_done_callback(
                lambda future: print("activation", future.result().success, flush=True)
            )

    def _on_command(self, command):
        stamp_s = command.header.stamp.sec + command.header.stamp.nanosec / 1e9
        values = command.twist.linear.x, command.twist.angular.z
        print("command", time.monotonic(), stamp_s + self._monotonic_offset_s, *values, flush=True)

    def _publish_odometry(self):
        mode, now, message = SETTINGS["sensor"], time.time(), Odometry()
        if mode == "ok":
            self._healthy_at = now
        lag_s = {"frozen": 1, "lagging": LAG_RATE}.get(mode, 0) * (now - self._healthy_at)
        stamp_s = self._healthy_at if mode == "frozen" else now - lag_s
        stamp_ns = round(1e9 * (stamp_s + SETTINGS["clock_offset_s"]))
        message.header.stamp.sec, message.header.stamp.nanosec = divmod(stamp_ns, 10**9)
        message.twist.twist.linear.x = float("nan") if mode == "nan" else now % 1
        if mode != "silent":
            self._publisher.publish(message)


class EStop:
    def __init__(self, node):
        self._publisher = node.create_publisher(Bool, "estop", create_qos())
        if SETTINGS["estop_period_s"]:
            node.create_timer(SETTINGS["estop_period_s"], self._publish_state)

    def apply_update(self, update):
        self._publish_state()

    def _publish_state(self):
        self._publisher.publish(Bool(data=SETTINGS["is_pressed"]))


def main():
    SETTINGS.update(json.loads(sys.argv[1]))
    rclpy.init(signal_handler_options=rclpy.SignalHandlerOptions.NO)
    node = rclpy.create_node(SETTINGS["name"])
    device = Base(node) if SETTINGS["name"] == "base" else EStop(node)
    executor = rclpy.get_global_executor()
    executor.add_node(node)

    def apply_update(update):
        SETTINGS.update(update)
        device.apply_update(update)
        print("updated", flush=True)

    def read_updates():
        for line in sys.stdin:
            executor.create_task(apply_update, json.loads(line))

    threading.Thread(target=read_updates, daemon=True).start()
    executor.spin()


main()
