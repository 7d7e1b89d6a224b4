"""The experience log and the checkpoints: size, size limit and recovery from corruption."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from ddpg_ros import InputError, Source, load_policy, read_transitions
from ddpg_ros.cli.main import main
from ddpg_ros.storage import experience_log
from ddpg_ros.storage.frames import decode_frames, encode_frames
from ddpg_ros.storage.run_directory import RunDirectory
from ddpg_ros.storage.run_summary import summarise_run
from ddpg_ros.training.trainer import Trainer

from support.tasks import create_random_transitions, load_robot_task, read_all_transitions

SHORT_WARMUP = {"exploration.warmup_steps": 10}


@pytest.fixture
def warnings():
    return []


@pytest.fixture
def open_trainer(warnings):
    return lambda keys=None, run_dir="run": Trainer(
        load_robot_task(SHORT_WARMUP | (keys or {})), RunDirectory(run_dir), warnings.append
    )


def feed_batches(trainer, batch_starts, actors="a", **columns):
    for first in batch_starts:
        for actor in actors:
            trainer.receive_transitions(
                create_random_transitions(trainer._task, 10, first, actor, **columns)
            )
        trainer.sync_to_disk()


def flip_bit(path, offset):
    content = bytearray(Path(path).read_bytes())
    content[offset] ^= 1
    Path(path).write_bytes(content)


def test_decode_frames_returns_all_valid_frames_of_truncated_padded_or_corrupt_content():
    payloads = [b"first", b"DDPG in a payload", b"third"]
    content, ends = encode_frames(payloads), np.cumsum([12 + len(payload) for payload in payloads])
    for offset in range(len(content)):
        index = int((ends <= offset).sum())
        for padding in b"", b"\xff" * 99:
            assert decode_frames(content[:offset] + padding)[:2] == (payloads[:index], None)
        corrupt = content[:offset] + bytes([content[offset] ^ 1]) + content[offset + 1 :]
        frames = decode_frames(corrupt)
        assert frames.payloads == payloads[:index] + payloads[index + 1 :]
        assert frames[1:] == (([0, *ends][index], False) if index < 2 else (None, True))


def test_finished_log_files_are_compacted_once_and_resume_to_same_policy(open_trainer, monkeypatch):
    monkeypatch.setattr(experience_log, "_MAX_FILE_FRAMES", 4)
    keys = {"learner.prioritised": True}
    for run_dir, sessions in ("continuous", [(0, 100)]), ("resumed", [(0,), (100,)]):
        for batch_starts in sessions:
            with open_trainer(keys, run_dir) as trainer:
                for first in batch_starts:
                    feed_batches(trainer, range(first, first + 100, 10), "ab")
                    while trainer.learner.owed_updates:
                        trainer.train_round(lambda: False)
    assert load_policy("continuous").act([1, 2, 3]) == load_policy("resumed").act([1, 2, 3])
    order = [(batch.actor, batch.first, len(batch)) for batch in read_transitions("resumed")]
    assert order == [(actor, first, 10) for first in range(0, 200, 10) for actor in "ab"]
    *finished, _ = experience_log.list_log_files(Path("resumed/experience"))
    assert {len(decode_frames(path.read_bytes()).payloads) for path in finished} == {1}
    modified_ns = [path.stat().st_mtime_ns for path in finished]
    with open_trainer(keys, "resumed"):
        assert [path.stat().st_mtime_ns for path in finished] == modified_ns


def test_checkpoint_size_is_independent_of_transition_count(open_trainer):
    with open_trainer() as trainer:
        feed_batches(trainer, range(0, 200, 10), truncated=True), trainer.save_checkpoint()
        size = trainer.directory.checkpoint.stat().st_size
        feed_batches(trainer, range(200, 2000, 10), truncated=True), trainer.save_checkpoint()
        assert trainer.directory.checkpoint.stat().st_size < size + 100


def test_size_limit_deletes_oldest_files_except_demonstrations(open_trainer, warnings, capsys):
    with open_trainer({"storage.experience_mb": 0.05}) as trainer:
        feed_batches(trainer, [0], "p", source=Source.DEMONSTRATION)
        for first in range(0, 1000, 10):
            feed_batches(trainer, [first]), trainer.save_checkpoint()
    assert sum(path.stat().st_size for path in Path("run/experience").iterdir()) <= 50_000
    assert warnings == [
        "run/experience has reached storage.experience_mb=0.05: deleting the oldest files"
    ]
    first, *_, last = read_transitions("run")
    assert (first.actor, last.end) == ("p", 1000)
    with open_trainer() as trainer:
        assert not trainer.receive_transitions(create_random_transitions(trainer._task, 10, 500)), (
            "a duplicate"
        )
    assert main(["info", "run", "--json"]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert (
        summary["transitions"]
        == len(read_all_transitions("run"))
        == 1010 - summary["deleted_or_lost"]
        < 500
    )


def test_termination_and_truncation_keep_their_discounts_after_resume(open_trainer):
    with open_trainer({"learner.n_step": 1}) as trainer:
        (
            feed_batches(trainer, [0], truncated=True, reward=[1]),
            feed_batches(trainer, [10], terminated=True, reward=[2]),
        )
    with open_trainer() as trainer:
        batch = trainer.learner.replay.sample_batches(1, torch.Generator()).batches
    pairs = set(zip(batch.reward.ravel().tolist(), batch.discount.ravel().tolist(), strict=True))
    assert pairs == {(1, np.float32(0.99)), (2, 0)}


@pytest.mark.parametrize(
    "corrupt_file",
    [lambda path: flip_bit(path, -50), lambda path: path.write_bytes(b""), Path.unlink],
    ids=["flipped bit", "empty file", "killed between renames"],
)
def test_corrupt_checkpoint_falls_back_to_previous_checkpoint(open_trainer, warnings, corrupt_file):
    with open_trainer() as trainer:
        (
            feed_batches(trainer, [0, 10]),
            trainer.save_checkpoint(),
            feed_batches(trainer, [20]),
            trainer.train_round(lambda: False),
        )
    corrupt_file(trainer.directory.checkpoint)
    assert summarise_run(RunDirectory("run")).statistics.transitions == 30
    with open_trainer() as trainer:
        status = trainer.get_status()
        assert (status.transitions, status.updates, trainer.learner.owed_updates) == (30, 0, 30)
        assert status.start > 1
    if corrupt_file is not Path.unlink:
        assert "resuming from the previous checkpoint" in warnings[0]
        assert Path("run/checkpoint.safetensors.damaged").exists()


def test_resume_without_valid_checkpoint_fails_and_changes_no_file(open_trainer):
    with open_trainer() as trainer:
        feed_batches(trainer, [0])
    (
        flip_bit(trainer.directory.checkpoint, -50),
        flip_bit(trainer.directory.previous_checkpoint, -50),
    )
    before = sorted(Path("run").rglob("*"))
    with pytest.raises(InputError, match=r"checkpoint.safetensors: damaged.* No earlier"):
        open_trainer()
    assert sorted(Path("run").rglob("*")) == before and len(read_all_transitions("run")) == 10


@pytest.mark.parametrize("checkpointed", [False, True])
def test_corrupt_log_tail_is_reported_and_run_resumes(open_trainer, warnings, checkpointed):
    with open_trainer() as trainer:
        feed_batches(trainer, [0, 10, 20])
        if checkpointed:
            trainer.save_checkpoint()
        shutil.copytree("run", "crashed")
    flip_bit("crashed/experience/000001.log", -5)
    with open_trainer(run_dir="crashed") as trainer:
        assert any("last frame is truncated or corrupt" in text for text in warnings)
        # The actor has deleted its acknowledged transitions.
        assert trainer.receive_transitions(
            create_random_transitions(trainer._task, 10, 30), oldest=True
        )
    assert any(
        ("checkpoint counts 30" if checkpointed else "20 to 29") in text for text in warnings
    )
    assert [(batch.first, batch.end) for batch in read_transitions("crashed")] == [
        (0, 10),
        (10, 20),
        (30, 40),
    ]


def test_corrupt_frame_inside_log_is_reported_and_only_it_is_lost(open_trainer, warnings):
    with open_trainer() as trainer:
        feed_batches(trainer, [0, 10, 20])
    flip_bit("run/experience/000001.log", 100)
    with pytest.warns(UserWarning, match="damaged at byte 0"):
        assert read_all_transitions("run").first == 10
    with open_trainer() as trainer:
        assert trainer.learner.replay_length == 20 and "damaged at byte 0" in warnings[0]
