"""The number of files between an observation and its command, in a real actor node."""

import json
import subprocess
import sys
from pathlib import Path

from ddpg_ros import load_task, save_policy

from support.tasks import create_constant_weights, write_function, write_task

MAX_FILE_COUNT = 12
TWIST = {"type": "geometry_msgs/msg/TwistStamped", "fields": ["twist.linear.x"]}
JOINTS = {"topic": "joints", "type": "sensor_msgs/msg/JointState", "joints": ["a"]}


def write_traced_task(name, observation=TWIST | {"topic": "twist"}, **overrides):
    """A robot with stamped messages, noise, a rate limit and a starting policy."""
    document = {
        "autostart": True,
        "device": "cpu",
        "control": {"on_message": "state", "rate_hz": 50},
        # Long timeouts: on a busy machine, a stop command would add its own files to the trace.
        "observations": {"state": observation | {"max_age_s": 30}},
        "action": TWIST | {"topic": "command", "low": -1, "high": 1, "max_rate": 2},
        "reward": {"function": write_function("reward", "lambda obs, action, next_obs: 0")},
        "safety": {"estop_topic": "none", "needs_guard": False, "hang_timeout_s": 30},
        "exploration": {"noise": 0.3},
        "episode": {"max_steps": 10},
    } | overrides
    weights = create_constant_weights(load_task(write_task(document, f"{name}.yaml")), 0.5)
    save_policy(weights, f"{name}.safetensors")
    return write_task(document | {"policy": f"{name}.safetensors"}, f"{name}.yaml")


def trace_tasks(*task_files):
    script = Path(__file__).with_name("trace_actor.py")
    subprocess.run([sys.executable, script, *task_files], check=True, timeout=180)
    return json.loads(Path("files.json").read_text())


def test_observation_reaches_command_through_at_most_12_files():
    traces = trace_tasks(write_traced_task("fields"), write_traced_task("joints", JOINTS))
    for files in traces:
        assert {"policy/backends/numpy.py", "control/actions/rate_limiter.py"} <= set(files)
        assert len(files) <= MAX_FILE_COUNT, files
