import shutil
import time
from pathlib import Path

import numpy as np
import pytest
from rosgraph_msgs.msg import Clock
from std_msgs.msg import Bool, Float32MultiArray, String, UInt8MultiArray

from ddpg_ros import Source, Transitions, load_policy, read_transitions
from ddpg_ros.cli.main import main

from support.bags import find_public_bag, write_bag
from support.tasks import read_all_transitions, write_robot_task

TIMER_CONTROL = {"control": {"rate_hz": 10}}
TURTLEBOT = {
    "observations": {"state": {"topic": "/scan", "type": "sensor_msgs/LaserScan", "bins": 24}},
    "action": {"topic": "/cmd_vel", "type": "geometry_msgs/Twist", "max_rate": "none"}
    | {"fields": ["linear.x", "angular.z"], "low": [-1, -2], "high": [1, 2]},
    "control": {"rate_hz": 5},
}


@pytest.fixture
def cli(capsys, monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *_: None)

    def run_cli(*arguments, expected_status=0):
        assert main([*map(str, arguments), "--run-dir", "run"]) == expected_status
        return "".join(capsys.readouterr())

    return run_cli


def create_array_message(*values):
    return Float32MultiArray(data=[float(value) for value in values])


def generate_records(steps, period_s=0.1, namespace=""):
    """Yield bag records: a state that holds the step index, and a command 0.1 period later."""
    for step in steps:
        yield step * period_s, f"{namespace}/state", create_array_message(step, 0, 0)
        yield (step + 0.1) * period_s, f"{namespace}/torque", create_array_message(step / 64)


def get_step_indices(transitions):
    return transitions.observations["state"][:, 0].tolist()


@pytest.mark.parametrize("overrides", [{}, TIMER_CONTROL], ids=["on message", "on a timer"])
@pytest.mark.parametrize("storage", ["MCAP", "SQLITE3"])
def test_import_truncates_episodes_at_gaps_and_invalid_messages_and_is_idempotent(
    cli, overrides, storage
):
    records = [*generate_records([0, 1, 2, 3, 4, 5, 130, 131, 132], namespace="/lab")]
    records.append((0.25, "/lab/state", create_array_message(np.nan, 0, 0)))
    bag, task = write_bag("my bag", records, storage), write_robot_task(**overrides)
    report = cli("import", task, bag, "--max-gap", 0.105)
    transitions = read_all_transitions("run")
    assert get_step_indices(transitions) == [
        0,
        1,
        3,
        4,
        130,
        131,
    ] and transitions.episode.tolist() == [0, 0, 1, 1, 2, 2]
    assert transitions.command[:, 0].tolist() == [0, 1 / 64, 3 / 64, 4 / 64, 2, 2]
    assert (transitions.reward[:, 0] == 1 + 1000 * transitions.command[:, 0]).all()
    assert (transitions.source == Source.DEMONSTRATION).all()
    assert "kept 6 transitions, in 3 episodes" in report and "clipped 3 commands" in report
    assert "dropped 1: 'state' holds NaN" in report

    Path(bag, "metadata.yaml").unlink()
    for bag_path in bag, next(Path(bag).iterdir()):
        assert "6 were imported before" in cli("import", task, bag_path, "--max-gap", 0.105)
    assert len(read_all_transitions("run")) == 6


def test_import_resamples_commands_at_control_rate(cli):
    high_rate_records = [*generate_records(range(100), 0.02)]
    low_rate_records = [
        record
        for record in high_rate_records
        if record[1] == "/state" or record[2].data[0] * 64 % 20 == 0
    ]
    cli(
        "import",
        write_robot_task(**TIMER_CONTROL),
        write_bag("fast", high_rate_records),
        write_bag("slow", low_rate_records),
    )
    high_rate_records, low_rate_records = read_transitions("run")
    assert np.diff(get_step_indices(high_rate_records))[1:].tolist() == [5] * 18
    assert (
        len(low_rate_records) == 19
        and (64 * low_rate_records.command[:8, 0]).tolist() == [0] * 4 + [20] * 4
    )


def test_import_uses_recorded_clock_as_time_source(cli):
    clock_messages = [Clock() for _ in range(10)]
    for step, clock_message in enumerate(clock_messages):
        clock_message.clock.sec, clock_message.clock.nanosec = 5, step * 10**8
    clock_records = [
        (0.01 * step - 0.001, "/clock", clock_message)
        for step, clock_message in enumerate(clock_messages)
    ]
    cli(
        "import",
        write_robot_task(**TIMER_CONTROL),
        write_bag("bag", [*generate_records(range(10), 0.01), *clock_records]),
    )
    assert get_step_indices(read_all_transitions("run")) == list(range(9))


def test_episode_topic_ends_episode_and_successful_option_adds_terminal_reward(cli):
    bag = write_bag("bag", [*generate_records(range(7)), (0.35, "/done", Bool())])
    cli("import", write_robot_task(), bag, "--episode-topic", "done", "--successful", 50)
    transitions = read_all_transitions("run")
    assert get_step_indices(transitions) == [0, 1, 2, 4, 5] and np.flatnonzero(
        transitions.terminated
    ).tolist() == [2]
    assert (transitions.reward[:, 0] - 1000 * transitions.command[:, 0]).tolist() == [
        1,
        1,
        51,
        1,
        1,
    ]


def test_import_drops_transition_at_stop_command_when_task_has_reset(cli):
    records = [*generate_records(range(6))]
    records[5] = (0.21, "/torque", create_array_message(-9))
    cli("import", write_robot_task(episode={"reset": "operator"}), write_bag("bag", records))
    assert get_step_indices(read_all_transitions("run")) == [0, 1, 3, 4]


def test_invalid_bag_reports_cause_and_creates_no_run_directory(cli):
    valid_bag, task = write_bag("good", generate_records(range(9))), write_robot_task()
    (truncated_file,) = Path(shutil.copytree(valid_bag, "cut")).glob("*.mcap")
    (
        truncated_file.write_bytes(truncated_file.read_bytes()[:-300]),
        Path("cut/metadata.yaml").unlink(),
    )
    states = [record for record in generate_records(range(9)) if record[1] == "/state"]
    for bag, expected_error in (
        ("cut", "If the file is truncated"),
        ("missing", "no such file or directory"),
        (write_bag("other", [*states, (0, "/torque", Bool())]), "/torque is std_msgs/msg/Bool"),
        (
            write_bag("two", [*generate_records([0], 1, "/a"), *generate_records([0], 1, "/b")]),
            "/a/torque or /b/torque",
        ),
        (write_bag("short", generate_records([0])), "no transition could be made"),
    ):
        assert expected_error in cli("import", task, valid_bag, bag, expected_status=2)
    assert not Path("run").exists()


@pytest.mark.parametrize("kept_fraction", [0, 0.1, 0.5, 0.99, 0.9999])
def test_truncated_sqlite_bag_reports_cause(cli, kept_fraction):
    (truncated_file,) = Path(write_bag("cut", generate_records(range(500)), "SQLITE3")).glob(
        "*.db3"
    )
    contents = truncated_file.read_bytes()
    (
        truncated_file.write_bytes(contents[: int(kept_fraction * len(contents))]),
        Path("cut/metadata.yaml").unlink(),
    )
    assert "If the file is truncated" in cli("import", write_robot_task(), "cut", expected_status=2)


def test_import_reads_public_turtlebot_bag(cli):
    cli("import", write_robot_task(**TURTLEBOT), find_public_bag("tb3_walker"))
    transitions = read_all_transitions("run")
    assert (
        88 <= len(transitions) <= 92
        and transitions.observations["state"].shape[1] == 24
        and transitions.command.any()
    )


def test_import_rejects_public_arm_bag_without_command_topic(cli):
    report = cli(
        "import", write_robot_task(**TURTLEBOT), find_public_bag("abitobot_arm"), expected_status=2
    )
    assert "has no command topic /cmd_vel; its topics are: /imu/data, /joint_states" in report


def test_bag_of_live_run_imports_same_transitions_as_actor_recorded(cli, processes, graph):
    records, state_publisher = [], graph.node.create_publisher(Float32MultiArray, "state", 10)
    for topic, message_type in ("torque", Float32MultiArray), ("ddpg/transitions", UInt8MultiArray):
        graph.node.create_subscription(
            message_type,
            topic,
            lambda message, topic_name=f"/{topic}": records.append(
                (time.monotonic(), topic_name, message)
            ),
            100,
        )
    task, statuses = write_robot_task(steps=20), graph.collect_messages(String, "ddpg/status")
    learner = processes.start_node("ddpg_learner", task, {"run_dir": "live"})
    graph.wait_until(lambda: statuses)
    actor = processes.start_node("ddpg_actor", task, {"run_dir": "live", "autostart": False})
    graph.wait_until(
        lambda: state_publisher.get_subscription_count() and graph.node.count_publishers("torque")
    )
    assert graph.change_actor_state("activate")
    for step in range(21):
        records.append((time.monotonic(), "/state", create_array_message(step, step % 3, 0)))
        state_publisher.publish(records[-1][2])
        graph.wait_until(
            lambda step_index=step: sum(record[1] == "/torque" for record in records) > step_index
        )
    graph.wait_until(lambda: learner.poll() is not None)
    assert actor.stop_process() == 0

    robot_records = [record for record in records if "ddpg" not in record[1]]
    cli(
        "import",
        task,
        write_bag("raw", robot_records),
        write_bag("complete", records),
        "--max-gap",
        60,
    )
    live_transitions, (first_batch, *other_batches) = (
        read_all_transitions("live"),
        read_transitions("run"),
    )
    for transitions in first_batch, Transitions.concatenate(other_batches):
        for name in "observations/state", "next_observations/state", "command", "reward":
            np.testing.assert_array_equal(
                transitions.get_columns()[name], live_transitions.get_columns()[name]
            )
    assert (
        main(["import", str(task), "complete", "--run-dir", "live"]) == 0
        and len(read_all_transitions("live")) == 20
    )


def test_offline_training_imitates_demonstrations_and_plot_writes_png(cli):
    records = []
    for step, x in enumerate(np.random.default_rng(0).uniform(-1, 1, 300)):
        records += [
            (step / 10, "/state", create_array_message(0, 1, x)),
            (step / 10 + 0.01, "/torque", create_array_message(x)),
        ]
    Path("constant.py").write_text("def reward(obs, action, next_obs): return 1")
    task = write_robot_task(reward={"function": "constant.py:reward"}, episode={"max_steps": 50})
    assert "holds transitions" in cli("train", task, "--offline", expected_status=2)
    cli("import", task, write_bag("bag", records))
    assert "updates 1500/1500" in cli("train", task, "--offline", "--updates", 1500)
    commands = [load_policy("run").act([0, 1, x])[0] for x in (-0.5, 0, 0.5)]
    assert commands == pytest.approx([-0.5, 0, 0.5], abs=0.2)
    assert not load_policy("run").origin.warming_up
    shutil.copytree("run", "$other_run^")
    assert (
        main(["plot", "run", "$other_run^"]) == 0 and Path("curves.png").read_bytes()[1:4] == b"PNG"
    )
