import codecs
from pathlib import Path

import pytest

from ddpg_ros import InputError, load_task
from ddpg_ros.task.task_file import dump_task, read_task

from support.tasks import ARRAY_MESSAGE_TYPE, load_counting_task, load_robot_task, write_robot_task

PLAIN_TASK = "sim: {gym: Pendulum-v1}\nsteps: 1000000\nlearner:\n  tau: 0.001\n"
HUGE_SCAN = {"topic": "scan", "type": "sensor_msgs/msg/LaserScan", "bins": 10**12}


def read_content(content):
    Path("task.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_task("task.yaml")


@pytest.mark.parametrize(
    "content",
    [
        PLAIN_TASK.replace("\n", "\r\n"),
        codecs.BOM_UTF8 + PLAIN_TASK.encode(),
        PLAIN_TASK.encode("utf-16"),
        PLAIN_TASK.replace("0.001", "1e-3"),
        PLAIN_TASK.replace("1000000", "1_000_000"),
        PLAIN_TASK.replace("1000000", "1e6"),
        "---\n" + PLAIN_TASK + "exploration:\n#  noise: 0.1\n\n",
    ],
)
def test_read_task_accepts_equivalent_encodings_and_number_formats(content):
    assert read_content(content) == read_content(PLAIN_TASK)


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ("", "should be a YAML mapping"),
        (PLAIN_TASK + "steps: 5\n", 'line 5: found duplicate key "steps"'),
        (PLAIN_TASK.replace("  tau", "\ttau"), r"line 4: found character '\\t'"),
        (PLAIN_TASK.replace("steps: ", "steps:\N{NO-BREAK SPACE}"), "no-break spaces"),
        ("/**:\n  ros__parameters: {seed: 1}\n", "ROS parameter file"),
        ("steps: !!python/object/apply:os.getpid []", "line 1"),
        ("a: &a [*a]", "aliases expanded"),
        (
            "a0: &a0 1\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(40)),
            "aliases",
        ),
        (b"\x80\x81", "not readable as YAML"),
    ],
)
def test_read_task_reports_cause_of_invalid_yaml(content, expected_message):
    with pytest.raises(InputError, match=expected_message):
        read_content(content)


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"stpes": 5}, "unknown key 'stpes'; did you mean 'steps'"),
        ({"learner.batchsize": 5}, "'learner.batchsize'; did you mean 'batch_size'"),
        ({"learner.actor_hidden": [10**5, 10**5]}, "actor_hidden: 10,000,700,001 parameters"),
        ({"observations.state.size": 10**12}, "numbers, and the limit is 100,000"),
        (
            {"history.observations": 100, "observations.state.size": 1000},
            "numbers, and the limit is 100,000",
        ),
        (
            {"features.x": {"function": "robot.py:has_fallen", "size": 10**12}},
            "the limit is 100,000",
        ),
        ({"observations.scan": HUGE_SCAN}, "the limit is 100,000"),
        ({"control.rate_hz": 10**6}, "rate_hz: should be .* 10000"),
        ({"batch_size": 5}, "did you mean 'learner.batch_size'"),
        ({"observations.state.feilds": "x"}, "'observations.state.feilds'; did you mean 'fields'"),
        ({"action.low": "[3]"}, r"action: low\[0\] = 3 is above high\[0\] = 2"),
        ({"action.high": "[1, 2]"}, "low has 1 values but high has 2"),
        ({"action.high": "[.inf]"}, "action.high.0: should be a finite number"),
        ({"action.stop": "null"}, "set `stop`"),
        ({"action.max_rate": "null"}, "action.max_rate: training on hardware requires"),
        ({"action.max_rate": "nope"}, "action.max_rate: should be 'none'"),
        ({"safety.estop_topic": "null"}, "estop_topic: training on hardware requires"),
        ({"action.topic": "cmd vel"}, "'cmd vel' is not a ROS name"),
        ({"steps": "true"}, "steps: should be a number"),
        ({"sim": "Pendulum-v1"}, "sim: should be a mapping with the keys gym"),
        ({"mode": "deploy"}, "deploy mode needs a policy"),
        ({"control.on_message": "stat"}, "did you mean 'state'"),
        (
            {"observations.state.size": "null"},
            "'data' has a variable length, so `size` is required",
        ),
        ({"observations.state.type": "std_msgs/Float32Array"}, "did you mean 'Float32"),
        ({"observations.state.type": "no_msgs/msg/X"}, "'no_msgs' is not installed"),
        ({"safety.deadman": "{topic: joy, type: sensor_msgs/Joy, field: buttons}"}, "one number"),
        ({"episode.reset": "{service: r, type: std_srvs/srv/Triger}"}, "did you mean 'Trigger'"),
        ({"reward.function": "missing.py:reward"}, "missing.py: no such file"),
        ({"reward.function": "robot.py:rewrad"}, "did you mean 'reward'"),
        (
            {"reward": f"{{topic: r, type: {ARRAY_MESSAGE_TYPE}, field: data}}"},
            "should select one number",
        ),
        ({"episode.reset": "operater"}, "episode.reset: should be"),
        ({"episode.reset": "{function: 'robot.py:reward'}"}, r"should take \(robot\)"),
        ({"episode.reset": "{service: r}"}, "set either `function`, or `service` and `type`"),
        (
            {"features.state": "{function: 'robot.py:has_fallen', size: 1}"},
            "reserved or used by an observation",
        ),
        ({"features.x": "{function: 'robot.py:has_fallen', size: 1}"}, r"should take \(obs\)"),
        ({"safety.limits.stat": "{low: 0}"}, "did you mean 'state'"),
        ({"safety.limits.state": "{low: 0}"}, "penalty: required for training"),
        ({"safety.limits.state": "{low: [0, 0], penalty: 1}"}, "low has 2 values"),
        ({"safety.limits.state": "{low: 1, high: 0, penalty: 1}"}, "low is above high"),
        ({"safety.on_stop": "{service: s, type: std_srvs/Trigger, request: {x: 1}}"}, "no field"),
        ({"sim": "{mujoco: m.xml, sped: 2}"}, "'sim.sped'; did you mean 'speed'"),
        ({"control.on_message.x": 1}, "'on_message' is 'state', not a mapping"),
    ],
)
def test_load_task_names_invalid_key_or_value(overrides, expected_message):
    with pytest.raises(InputError, match=expected_message):
        load_robot_task(overrides)


def test_overrides_are_parsed_as_yaml_except_for_string_keys():
    task = load_robot_task(
        {"learner.actor_hidden": "[8, 4]", "action.topic": "true", "policy": "1e3"}
    )
    assert task.learner.actor_hidden == [8, 4]
    assert task.action.topic == "true"
    assert task.policy.name == "1e3"


def test_paths_resolve_against_task_directory_and_overrides_against_cwd(monkeypatch, tmp_path):
    file = write_robot_task(policy="start.safetensors")
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    assert load_task(file).policy == tmp_path / "start.safetensors"
    assert load_task(file, {"policy": "p"}).policy == tmp_path / "elsewhere/p"


def test_explicit_keys_override_ddpg_preset():
    learner = load_robot_task({"learner.algorithm": "ddpg", "learner.policy_delay": 3}).learner
    assert (learner.critics, learner.target_noise, learner.policy_delay) == (1, 0, 3)


@pytest.mark.parametrize("load", [load_robot_task, load_counting_task, lambda: load_task("rover")])
def test_resolved_task_round_trips_from_another_directory(load, tmp_path):
    task = load()
    (tmp_path / "run").mkdir()
    (tmp_path / "run/resolved.yaml").write_text(dump_task(task))
    assert load_task("run/resolved.yaml").model_dump() == task.model_dump()
