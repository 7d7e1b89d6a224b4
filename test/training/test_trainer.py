"""The Trainer: storage, flow control, resuming, status and metrics."""

import shutil
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from ddpg_ros import InputError, RunError, Source, Transitions, load_policy, load_task
from ddpg_ros.cli.main import main
from ddpg_ros.storage.run_directory import RunDirectory
from ddpg_ros.training.metrics import StatusCallbackSink
from ddpg_ros.training.trainer import Trainer

from support.tasks import (
    ARRAY_MESSAGE_TYPE,
    create_random_transitions,
    load_robot_task,
    read_all_transitions,
    write_robot_task,
)

SHORT_WARMUP = {"exploration.warmup_steps": 10}


def open_trainer(task, run_dir="run"):
    return Trainer(task, RunDirectory(run_dir), print)


def run_pending_updates(trainer):
    while trainer.learner.owed_updates:
        trainer.train_round(lambda: False)


def read_files(run_dir):
    return {path: path.read_bytes() for path in Path(run_dir).rglob("*") if path.is_file()}


def test_policy_file_exists_after_construction():
    with open_trainer(load_robot_task()):
        assert abs(load_policy("run").act([0, 0, 0])[0]) <= 2


def test_transitions_are_stored_once_and_acknowledged_only_after_sync():
    task = load_robot_task()
    rows = create_random_transitions(task, 10)
    with open_trainer(task) as trainer:
        for batch in rows.slice_rows(4, None), create_random_transitions(task, 4), rows, rows:
            trainer.receive_transitions(batch)
        assert (trainer.get_status().allowance.received, trainer.get_status().stored) == (
            {"a": 10},
            {},
        )
        trainer.sync_to_disk()
        assert trainer.get_status().stored == {"a": 10}
    with open_trainer(task) as trainer:
        trainer.receive_transitions(rows.slice_rows(5, None))
    np.testing.assert_array_equal(read_all_transitions("run").command, rows.command)


def test_lockstep_window_closes_while_updates_are_pending():
    task = load_robot_task(SHORT_WARMUP | {"learner.round_steps": 4, "steps": 21})
    with open_trainer(task) as trainer:
        limits = [trainer.get_status().allowance.get_transition_limit("a", lockstep=True)]
        for first, count, source in (0, 10, Source.WARMUP), (10, 4, 0), (14, 4, 0):
            trainer.receive_transitions(
                create_random_transitions(task, count, first, source=source)
            )
            limits.append(trainer.get_status().allowance.get_transition_limit("a", lockstep=True))
        assert limits == [10, 14, 18, 18]
        assert trainer.get_status().allowance.get_transition_limit("a", lockstep=False) == 21
        run_pending_updates(trainer)
        assert trainer.get_status().updates == 8
        assert trainer.get_status().allowance.get_transition_limit("a", lockstep=True) == 21


ALL_OPTIONS = {"critics": 3, "target_networks": "both", "prioritised": True, "replay_size": 100}
ALL_OPTIONS |= {"hindsight": {"achieved": "state", "desired": "goal"}}
GOAL = {"topic": "goal", "type": ARRAY_MESSAGE_TYPE, "fields": "data", "size": 3}


@pytest.mark.parametrize("keys", [{}, ALL_OPTIONS], ids=["plain", "with all options"])
def test_resumed_run_learns_same_policy_as_continuous_run(keys):
    options = {f"learner.{name}": value for name, value in keys.items()}
    task = load_robot_task(SHORT_WARMUP | options | {"observations.goal": GOAL})
    for run_dir, sessions in ("continuous", [(0, 30)]), ("resumed", [(0,), (30,)]):
        for session_starts in sessions:
            with open_trainer(task, run_dir) as trainer:
                for first in session_starts:
                    for start, actor in product(range(first, first + 30, 10), "ab"):
                        trainer.receive_transitions(
                            create_random_transitions(task, 10, start, actor, episode=start // 20)
                        )
                    run_pending_updates(trainer)
    assert load_policy("continuous").act(range(6)) == load_policy("resumed").act(range(6))


def test_new_run_loads_only_actor_or_only_critics_of_another_run():
    task = load_robot_task(SHORT_WARMUP)
    rows = create_random_transitions(task, 30)
    with open_trainer(task, "first") as first:
        first.receive_transitions(rows), run_pending_updates(first)
    for key, same_actor in ("policy", True), ("learner.critics_from", False):
        with open_trainer(load_robot_task({key: "first", "seed": 1}), key) as trainer:
            trainer.receive_transitions(
                create_random_transitions(task, 30, source=Source.WARMUP, actor="b")
            )
            same_values = np.array_equal(
                trainer.learner.q_values(rows), first.learner.q_values(rows)
            )
        same_command = load_policy(key).act([1, 2, 3]) == load_policy("first").act([1, 2, 3])
        assert (same_command, same_values) == (same_actor, not same_actor)
    with pytest.raises(InputError, match=r"critics_from: .* does not have the shape"):
        open_trainer(load_robot_task({"learner.critics_from": "first", "learner.critics": 3}))


def test_updates_after_last_checkpoint_are_pending_after_crash():
    task = load_robot_task(SHORT_WARMUP | {"learner.save_period_s": 1000})
    with open_trainer(task) as trainer:
        trainer.receive_transitions(create_random_transitions(task, 30, policy_version=7))
        run_pending_updates(trainer)
        trainer.sync_to_disk()
        shutil.copytree("run", "crashed")
    with Path("crashed/experience/000001.log").open("ab") as log:
        log.write(b"\x99\x01\0\0torn frame")
    with open_trainer(task, "crashed") as trainer:
        assert (trainer.get_status().transitions, trainer.learner.owed_updates) == (30, 30)
        origin = trainer.learner.get_weights().origin
        assert origin.start == 2 and origin.version > 7
        trainer.receive_transitions(create_random_transitions(task, 5, 30))
    assert len(read_all_transitions("crashed")) == 35


@pytest.mark.parametrize(
    "change",
    [
        {"action.high": 3},
        {"action.max_rate": 1},
        {"observations.state.size": 4},
        {"reward.function": "robot.py:has_fallen"},
        {"learner.actor_hidden": [8]},
        {"sim": "external"},
    ],
)
def test_incompatible_task_is_rejected_and_changes_no_file(change):
    with open_trainer(load_robot_task()):
        pass
    before = read_files("run")
    with pytest.raises(InputError, match=f"does not fit this run: .*{next(iter(change))}"):
        open_trainer(load_robot_task(change))
    assert read_files("run") == before


def test_existing_policy_without_checkpoint_is_not_overwritten():
    Path("policy.safetensors").write_text("existing")
    with pytest.raises(InputError, match="neither resumed nor overwritten"):
        open_trainer(load_robot_task(), ".")
    assert Path("policy.safetensors").read_text() == "existing"


def test_second_trainer_on_same_directory_is_rejected():
    with open_trainer(load_robot_task()), pytest.raises(InputError, match="another learner"):
        open_trainer(load_robot_task())


def test_divergence_preserves_checkpoint_and_transitions():
    task = load_robot_task(SHORT_WARMUP)
    with pytest.raises(RunError, match="diverged"), open_trainer(task) as trainer:
        valid_checkpoint = Path("run/checkpoint.safetensors").read_bytes()
        trainer.receive_transitions(create_random_transitions(task, 30, reward=[3e38]))
        run_pending_updates(trainer)
    assert Path("run/checkpoint.safetensors").read_bytes() == valid_checkpoint
    assert len(read_all_transitions("run")) == 30


def test_tensorboard_file_contains_returns_and_losses():
    task = load_robot_task(SHORT_WARMUP)
    with open_trainer(task) as trainer:
        trainer.receive_transitions(create_random_transitions(task, 20, reward=[2]))
        run_pending_updates(trainer)
        trainer.receive_transitions(
            create_random_transitions(task, 1, 20, reward=[2], truncated=True)
        )
    events = EventAccumulator("run/tensorboard").Reload()
    assert [(event.step, event.value) for event in events.Scalars("episode/return")] == [(21, 42)]
    assert "learner/critic_loss" in events.Tags()["scalars"]


def test_offline_training_writes_learner_metrics_to_tensorboard():
    task = load_robot_task(SHORT_WARMUP)
    with open_trainer(task) as trainer:
        trainer.receive_transitions(create_random_transitions(task, 20))
    arguments = ["--run-dir", "run", "--offline", "--updates", "60"]
    assert main(["train", str(write_robot_task()), *arguments]) == 0
    events = EventAccumulator("run/tensorboard").Reload()
    last_event = events.Scalars("learner/updates")[-1]
    assert (last_event.step, last_event.value) == (20, 60)
    assert np.isfinite(events.Scalars("learner/critic_loss")[-1].value)
    assert [event.step for event in events.Scalars("offline/critic_loss")] == [50, 60]


def test_sync_sends_same_status_to_status_file_and_added_sink():
    task, statuses = load_robot_task(), []
    with open_trainer(task) as trainer:
        trainer.metrics.add_sink(StatusCallbackSink(statuses.append))
        trainer.receive_transitions(create_random_transitions(task, 5))
        trainer.sync_to_disk()
        assert statuses == [trainer.get_status()] and statuses[0].stored == {"a": 5}
        assert trainer.directory.status.read_text() == statuses[0].model_dump_json()


def test_finished_run_stays_finished_after_late_batch_without_being_polled():
    task = load_robot_task(SHORT_WARMUP | {"steps": 20})
    with open_trainer(task) as trainer:
        trainer.receive_transitions(create_random_transitions(task, 20))
        assert not trainer.is_finished
        run_pending_updates(trainer)
        trainer.receive_transitions(create_random_transitions(task, 10, actor="late"))
        assert trainer.learner.owed_updates and trainer.is_finished


def test_get_status_does_not_assign_ars_trials():
    task = load_task(write_robot_task(learner={"algorithm": "ars"}, episode={"max_steps": 5}))
    with open_trainer(task) as trainer:
        trainer.receive_transitions(Transitions.from_rows("a", 0, []))
        status = trainer.get_status()
        trial = status.allowance.trials["a"]
        assert trainer.get_status() == status
        trainer.receive_transitions(
            create_random_transitions(task, 1, trial=trial.id, truncated=True)
        )
        assert trainer.get_status().allowance.trials == {"a": trial}
        trainer.assign_trials()
        assert trainer.get_status().allowance.trials["a"].id == trial.id + 1
