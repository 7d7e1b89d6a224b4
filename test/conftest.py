"""Options and fixtures for the whole test suite."""

import os
import secrets
import subprocess
import sys
from pathlib import Path

import pytest

# Set before any message class is imported, so that a wrong field type raises an error.
os.environ["ROS_PYTHON_CHECK_FIELDS"] = "1"

from support.graph import Graph
from support.processes import Processes


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="run the full-length fault suite")
    parser.addoption("--campaign-seed", type=int, default=0, help="seed of the first fault trial")


def pytest_configure(config):
    config.addinivalue_line("markers", "cuda: needs a CUDA GPU, and is skipped without one")


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("no GPU")


@pytest.fixture
def full(request):
    """Whether `--full` was passed."""
    return request.config.getoption("--full")


@pytest.fixture(autouse=True)
def isolated_environment(monkeypatch, tmp_path):
    """Give each test its own working directory and ROS domain, with localhost-only discovery."""
    monkeypatch.chdir(tmp_path)
    for name in "ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("ROS_AUTOMATIC_DISCOVERY_RANGE", "LOCALHOST")
    if os.environ.get("ROS_DISTRO") == "humble":
        monkeypatch.setenv("ROS_LOCALHOST_ONLY", "1")
    # Parallel workers use disjoint domain IDs, since /clock and /diagnostics have no namespace.
    worker_index = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:])
    worker_count = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 1))
    monkeypatch.setenv(
        "ROS_DOMAIN_ID", str(secrets.choice(range(1 + worker_index, 102, worker_count)))
    )
    monkeypatch.setenv("ROS_LOG_DIR", str(tmp_path / "ros_log"))
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture
def processes(tmp_path):
    processes = Processes(tmp_path)
    yield processes
    processes.terminate_processes()


@pytest.fixture
def graph(processes):
    graph = Graph(processes)
    yield graph
    graph.close()


@pytest.fixture(scope="session")
def pendulum_policy(tmp_path_factory):
    """Path of a policy file from a 520-step run of `ddpg-ros train pendulum`."""
    run_dir = tmp_path_factory.mktemp("pendulum")
    command = [Path(sys.executable).with_name("ddpg-ros"), "train", "pendulum"]
    subprocess.run([*command, "--set", "steps=520", "--run-dir", run_dir], check=True)
    return run_dir / "policy.safetensors"
