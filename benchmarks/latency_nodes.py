"""The child processes of latency.py: reference nodes, and a learner as background load."""

import os
import sys
import time
from array import array

import rclpy
from rclpy.qos import qos_profile_sensor_data
from std_msgs.msg import Float32MultiArray, String, UInt8MultiArray

from ddpg_ros.nodes.common import topics
from ddpg_ros.nodes.common.process import NodeProcess
from ddpg_ros.signals import StopRequest

WEIGHTS_PERIOD_S = 0.1


def run_echo_node():
    """Reply with a constant command on the actor's executor: the lower bound on latency."""
    reply = Float32MultiArray(data=array("f", [0] * 6))
    _serve_commands(lambda _: reply)


def run_inference_node():
    """Reply with the actor's forward pass, without validation, limits, noise or recording."""
    import numpy as np

    from ddpg_ros import load_policy

    policy, reply = load_policy("start.safetensors"), Float32MultiArray()
    inputs = {"state": np.zeros(17), "last_command": np.zeros(6)}

    def compute_reply(message):
        inputs["state"][:] = message.data
        reply.data = array("f", policy.compute_action(inputs).tolist())
        return reply

    _serve_commands(compute_reply)


def _serve_commands(compute_reply):
    """Reply to each observation. Weights are received, as by the actor, and discarded."""
    process, node = NodeProcess(StopRequest()), rclpy.create_node("echo")
    publisher = node.create_publisher(Float32MultiArray, "command", 10)
    node.create_subscription(
        Float32MultiArray,
        "state",
        lambda message: publisher.publish(compute_reply(message)),
        qos_profile_sensor_data,
    )
    node.create_subscription(UInt8MultiArray, topics.WEIGHTS, lambda _: None, topics.LATCHED_QOS)
    process.executor.add_node(node)
    process.spin_until(process.stop_requested)


def run_sb3_node():
    """Call Stable-Baselines3's `predict` in a subscription callback, under `rclpy.spin`."""
    import numpy as np
    import torch
    from stable_baselines3 import TD3

    torch.set_num_threads(1)
    model = TD3(
        "MlpPolicy", "HalfCheetah-v5", buffer_size=1, policy_kwargs={"net_arch": [256, 256]}
    )
    rclpy.init(signal_handler_options=rclpy.SignalHandlerOptions.NO)
    node = rclpy.create_node("sb3")
    publisher = node.create_publisher(Float32MultiArray, "command", 10)

    def on_state(message):
        action, _ = model.predict(np.array(message.data), deterministic=True)
        publisher.publish(Float32MultiArray(data=action.tolist()))

    node.create_subscription(Float32MultiArray, "state", on_state, qos_profile_sensor_data)
    rclpy.spin(node)


def run_learner_node(run_directory):
    """Store and train like `ddpg_learner`, but publish weights every `WEIGHTS_PERIOD_S`."""
    from synthetic import create_transitions

    from ddpg_ros import load_task
    from ddpg_ros.storage.policy_file import encode_weights
    from ddpg_ros.storage.run_directory import RunDirectory
    from ddpg_ros.training.trainer import Trainer
    from ddpg_ros.transport.protocol import decode_transitions

    os.environ["FASTDDS_BUILTIN_TRANSPORTS"] = "UDPv4"
    process, node = NodeProcess(StopRequest()), rclpy.create_node("load")
    process.executor.add_node(node)
    weights_publisher = node.create_publisher(UInt8MultiArray, topics.WEIGHTS, topics.LATCHED_QOS)
    status_publisher = node.create_publisher(String, topics.STATUS, topics.LATCHED_QOS)
    directory = RunDirectory.from_path_or_new(run_directory, "")
    with Trainer(load_task("task.yaml"), directory, lambda _: None) as trainer:

        def on_transitions(message):
            trainer.receive_transitions(
                *decode_transitions(bytes(message.data), trainer.task_digest)
            )

        learner = trainer.learner
        learner.add(create_transitions(1000))
        node.create_subscription(
            UInt8MultiArray, topics.TRANSITIONS, on_transitions, topics.FLEET_QOS
        )
        print("ready", flush=True)
        deadline_s = time.monotonic()
        while not process.stop_requested():
            deadline_s += WEIGHTS_PERIOD_S
            learner.train(1)
            while time.monotonic() < deadline_s:
                learner.train(1)
            payload = encode_weights(learner.get_weights())
            weights_publisher.publish(topics.create_bytes_message(payload))
            process.executor.spin_once(0)
            trainer.save_run_if_due()
            status_publisher.publish(String(data=trainer.get_status().model_dump_json()))


if __name__ == "__main__":
    entry_points = {
        "echo": run_echo_node,
        "inference": run_inference_node,
        "sb3": run_sb3_node,
        "learner": run_learner_node,
    }
    entry_points[sys.argv[1]](*sys.argv[2:])
