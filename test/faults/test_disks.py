"""Full and read-only file systems, mounted in a private mount namespace."""

from contextlib import suppress
from pathlib import Path

import pytest

from support.hosts import Host
from support.processes import wait_until
from support.realtime_run import (
    read_complete_run,
    start_robot,
    wait_for_more_transitions,
    write_realtime_task,
)


class TmpfsDisk:
    """A 4 MB tmpfs at `mount_point` on `host`, which the test accesses through `proc_path`."""

    def __init__(self):
        self.host, self.mount_point = Host("--mount"), Path("disk").absolute()
        self.mount_point.mkdir()
        self.host.run_command("mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", self.mount_point)
        self.proc_path = Path(f"/proc/{self.host.pid}/root{self.mount_point}")
        self.run_dir = self.proc_path / "run"

    def fill_free_space(self):
        with suppress(OSError), (self.proc_path / "filler").open("ab", 0) as filler:
            while True:
                filler.write(bytes(4096))


@pytest.fixture
def disk(processes):
    disk = TmpfsDisk()
    processes.host = disk.host
    yield disk
    disk.host.close()


def wait_for_log(node, text, on_poll=lambda: None):
    wait_until(lambda: on_poll() or text in node.output)


def test_full_disk_does_not_stop_actor_or_lose_transitions(disk, processes):
    task, overrides = write_realtime_task(), {"run_dir": str(disk.mount_point / "run")}
    learner = processes.start_node("ddpg_learner", task, overrides)
    actor = start_robot(processes, task, overrides)
    wait_for_more_transitions(60, disk.run_dir)
    wait_for_log(learner, "No space left on device. Training waits", disk.fill_free_space)
    wait_for_log(actor, "the learner cannot write its run: No space left", disk.fill_free_space)
    wait_for_log(actor, "transitions are kept in memory only", disk.fill_free_space)
    stored_count = len(read_complete_run(disk.run_dir))
    (disk.proc_path / "filler").unlink()
    wait_for_log(learner, "can be written again")
    wait_for_more_transitions(100, disk.run_dir)
    assert (
        actor.stop_process() == 0 and "Lost" not in actor.output and "kept in /" not in actor.output
    )
    assert len(read_complete_run(disk.run_dir)) > stored_count

    # A learner stopped on a full disk exits with the error and leaves the run directory valid.
    disk.fill_free_space()
    assert learner.stop_process() == 1 and "Traceback" not in learner.output
    assert "No space left on device" in learner.output.splitlines()[-1]
    assert len(read_complete_run(disk.run_dir)) > stored_count
    assert not list(disk.run_dir.glob(".*.part"))


def test_read_only_run_directory_fails_learner_but_not_actor(disk, processes):
    task, overrides = write_realtime_task(), {"run_dir": str(disk.mount_point / "run")}
    disk.host.run_command("mount", "-o", "remount,bind,ro", disk.mount_point)
    failed_learner = processes.start_node("ddpg_learner", task, overrides)
    actor = start_robot(processes, task, overrides)
    assert failed_learner.wait_for_exit() == 2
    assert "cannot write a run here: Read-only" in failed_learner.output
    wait_for_log(actor, "kept in memory only: cannot write")
    learner = processes.start_node("ddpg_learner", task, {"run_dir": str(Path("run").absolute())})
    wait_for_more_transitions(60)
    assert actor.stop_process() == 0 and learner.stop_process() == 0 and "Lost" not in actor.output
    assert len(read_complete_run()) >= 60
