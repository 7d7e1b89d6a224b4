"""Task files, weights and transitions for tests."""

import json
from dataclasses import replace
from pathlib import Path
from textwrap import dedent

import numpy as np

from ddpg_ros import Transitions, load_task, read_transitions
from ddpg_ros.data.spec import TaskSpec
from ddpg_ros.policy.weights import Architecture, Origin, Weights

from support.counting_env import TERMINAL_STEP, TIME_LIMIT

REPOSITORY = Path(__file__).parents[2]
ARRAY_MESSAGE_TYPE = "std_msgs/msg/Float32MultiArray"
# Longer than the default, so that CPU load on the test machine does not trigger the watchdog.
LONG_TIMEOUTS = {"safety.hang_timeout_s": 3.0}
SMALL_LEARNER = {
    "actor_hidden": [16],
    "critic_hidden": [16],
    "batch_size": 16,
    "updates_per_step": 1,
}


def write_task(document, name="task.yaml"):
    """Write `document` as the task file `name`, and return its absolute path."""
    path = Path(name).absolute()
    path.write_text(json.dumps(document))
    return path


def write_counting_task(**overrides):
    """Write a task for `CountingEnv`; `overrides` replace top-level keys."""
    sim = {"gym": "counting_env:Counting-v0", "import_path": str(Path(__file__).parent)}
    document = {
        "sim": sim,
        "steps": 200,
        "exploration": {"warmup_steps": 40},
        "learner": SMALL_LEARNER,
    }
    return write_task(document | overrides)


def write_small_task(name, learner=None, exploration=None, **overrides):
    """Write a task for the environment class `name` of small_envs.py."""
    sim = {"gym": f"small_envs:{name}-v0", "import_path": str(Path(__file__).parent)}
    learner_defaults = {
        "actor_hidden": [32],
        "critic_hidden": [32, 32],
        "batch_size": 64,
        "discount": 0.8,
    }
    learner_defaults |= {"updates_per_step": 1, "actor_learning_rate": 0.002}
    document = {
        "sim": sim,
        "steps": 800,
        "exploration": {"warmup_steps": 200} | (exploration or {}),
        "learner": learner_defaults | (learner or {}),
    }
    return write_task(document | overrides)


def write_robot_task(**overrides):
    """Write a hardware task with Pendulum's sizes and bounds, and an out-of-bounds stop command."""
    Path("robot.py").write_text(
        "def reward(obs, action, next_obs):\n"
        "    return next_obs['state'][0] - obs['state'][0] + 1000 * action[0]\n"
        "def has_fallen(obs, action, next_obs):\n"
        "    return next_obs['state'][1] < 0\n"
        "def broken(obs, action, next_obs):\n"
        "    return 1 / int(next_obs['state'][1])\n"
    )
    state = {
        "topic": "state",
        "type": ARRAY_MESSAGE_TYPE,
        "fields": ["data"],
        "size": 3,
        "max_age_s": "none",
    }
    action = {
        "topic": "torque",
        "type": ARRAY_MESSAGE_TYPE,
        "fields": ["data"],
        "low": [-2],
        "high": [2],
    }
    document = {
        "autostart": True,
        "control": {"on_message": "state"},
        "observations": {"state": state},
        "action": action | {"stop": [-9], "max_rate": "none"},
        "reward": {"function": "robot.py:reward"},
        "safety": {"estop_topic": "none"},
        "learner": SMALL_LEARNER,
    }
    return write_task(disable_default_guard(document | overrides))


def disable_default_guard(document):
    """Default `safety.needs_guard` to false: the guard's timeout would expire under CPU load."""
    return document | {"safety": {"needs_guard": False} | document["safety"]}


def write_arm_task(**overrides):
    """Write a task for two position-controlled joints, in different action and sensor order."""
    Path("arm.py").write_text("def reward(obs, action, next_obs): return 1\n")
    joints = {"type": "sensor_msgs/msg/JointState", "joints": ["elbow", "lift"]}
    document = {
        "control": {"rate_hz": 10},
        "observations": {"arm": joints | {"topic": "joint_states"}},
        "action": joints
        | {"topic": "targets", "joints": ["lift", "elbow"], "low": [-1, -1], "high": [1, 1]}
        | {"stop": "hold", "max_rate": "none"},
        "reward": {"function": "arm.py:reward"},
        "safety": {"estop_topic": "none"},
        "exploration": {"noise": 0},
        "learner": SMALL_LEARNER,
    }
    return write_task(disable_default_guard(document | overrides))


def load_arm_task(overrides=None):
    return load_task(write_arm_task(), overrides)


def write_function(name, source):
    """Write `source` (a lambda or a `def`) to a module; return its `file.py:name` reference."""
    text = f"{name} = {source}" if source.startswith("lambda") else dedent(source)
    Path(f"{name}_file.py").write_text(text)
    return f"{name}_file.py:{name}"


def load_counting_task(overrides=None):
    return load_task(write_counting_task(), overrides)


def load_robot_task(overrides=None):
    return load_task(write_robot_task(), overrides)


def create_constant_weights(task, action, hidden_size=4, **origin):
    """Return `Weights` whose policy always outputs `action`, in (-1, 1)."""
    architecture = Architecture(hidden_sizes=(hidden_size,), activation="elu")
    weights = Weights.create_zeros(TaskSpec.from_task(task), architecture)
    weights.tensors[architecture.layer_tensor_names[-1]][:] = np.arctanh(action)
    return replace(weights, origin=Origin(**origin))


def create_random_transitions(task, count, first=0, actor="a", **columns):
    """Return `count` random transitions from sequence number `first`; `columns` fix values."""
    spec, rng = TaskSpec.from_task(task), np.random.default_rng(first)

    def create_row():
        observations, next_observations = (
            {group.name: rng.normal(size=group.size) for group in spec.observations}
            for _ in range(2)
        )
        return {
            "episode": 0,
            "stamp_ns": 0,
            "observations": observations,
            "last_command": spec.low,
            "command": rng.uniform(spec.low, spec.high),
            "reward": rng.normal(size=spec.reward_size),
            "next_observations": next_observations,
            "terminated": False,
            "truncated": False,
            "policy_version": 0,
            "source": 0,
        } | columns

    return Transitions.from_rows(actor, first, [create_row() for _ in range(count)])


def read_all_transitions(run_dir):
    """Return all transitions of `run_dir` as one batch."""
    return Transitions.concatenate(list(read_transitions(run_dir)))


def assert_counted_exactly(rows, count):
    """Assert that `rows` are exactly the first `count` steps of `CountingEnv`."""
    expected = [
        (episode, step)
        for episode in range(count)
        for step in range(TERMINAL_STEP if episode % 2 else TIME_LIMIT)
    ][:count]
    episode, step = np.array(expected).T
    observations, next_observations = rows.observations["state"], rows.next_observations["state"]
    assert len(rows) == count
    np.testing.assert_array_equal(observations[:, :2], np.column_stack([episode, step]))
    np.testing.assert_array_equal(
        next_observations, np.column_stack([episode, step + 1, rows.command])
    )
    np.testing.assert_array_equal(
        observations[1:][step[1:] > 0], next_observations[:-1][step[1:] > 0]
    )
    np.testing.assert_array_equal(rows.reward[:, 0], 10 * (step + 1) + rows.command[:, 0])
    np.testing.assert_array_equal(rows.terminated, (episode % 2 == 1) & (step + 1 == TERMINAL_STEP))
    is_interrupted = rows.interrupted & (np.arange(count) == count - 1)
    np.testing.assert_array_equal(rows.truncated, (step + 1 == TIME_LIMIT) | is_interrupted)
    np.testing.assert_array_equal(rows.episode, episode)
