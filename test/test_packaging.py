"""Installation with colcon and pip, from a copy of the checkout."""

import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

import ddpg_ros

from support.tasks import REPOSITORY

NODES = "actor", "learner", "guard", "gym_bridge", "mujoco_bridge"
EXECUTABLES = {"ddpg-ros", *(f"ddpg_{node}" for node in NODES)}
PRINT_SHIPPED_TASK_PATH = (
    "import ddpg_ros.task.task_file as task_file; print(task_file.list_shipped_tasks()['pendulum'])"
)


@pytest.fixture
def source_directory(tmp_path):
    ignore_generated = shutil.ignore_patterns(".*", "runs", "build", "*.egg-info", "__pycache__")
    return shutil.copytree(REPOSITORY, tmp_path / "src/ddpg_ros", ignore=ignore_generated)


def run_process(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def assert_data_files_installed(prefix):
    for name in (
        "launch/train.launch.py",
        "launch/deploy.launch.py",
        "launch/fleet.launch.py",
        "config/lossy_link.xml",
        "config/arm.xml",
    ):
        assert (prefix / "share/ddpg_ros" / name).is_file()
    assert (prefix / "share/ament_index/resource_index/packages/ddpg_ros").is_file()


@pytest.mark.skipif(find_spec("colcon_ros") is None, reason="colcon is not installed")
def test_colcon_build_installs_executables_and_data_files_in_ament_layout(
    source_directory, tmp_path
):
    run_process(sys.executable, "-m", "colcon", "build")
    prefix = tmp_path / "install/ddpg_ros"
    assert_data_files_installed(prefix)
    assert (prefix / "share/ddpg_ros/hook/ament_prefix_path.sh").is_file(), "built as ament_python"
    assert {path.name for path in (prefix / "lib/ddpg_ros").iterdir()} == EXECUTABLES
    script = ". install/setup.bash; command -v ddpg-ros; "
    script += f'{sys.executable} -c "{PRINT_SHIPPED_TASK_PATH}"'
    assert run_process("bash", "-c", script).split() == [
        str(prefix / "lib/ddpg_ros/ddpg-ros"),
        str(prefix / "share/ddpg_ros/config/pendulum.yaml"),
    ]


def test_pip_install_includes_executables_and_shipped_tasks(source_directory, tmp_path):
    prefix, offline_options = (
        tmp_path / "prefix",
        ["--no-deps", "--no-index", "--no-build-isolation"],
    )
    run_process(
        sys.executable,
        "-m",
        "pip",
        "install",
        *offline_options,
        "-I",
        "--prefix",
        prefix,
        source_directory,
    )
    assert_data_files_installed(prefix)
    assert {path.name for path in (prefix / "bin").iterdir()} == EXECUTABLES
    (site_packages,) = prefix.glob("lib/*/site-packages")
    task_path = run_process(
        sys.executable,
        "-c",
        PRINT_SHIPPED_TASK_PATH,
        env=os.environ | {"PYTHONPATH": str(site_packages)},
    )
    assert Path(task_path.strip()) == prefix / "share/ddpg_ros/config/pendulum.yaml"


def test_version_matches_setup_py_and_package_xml():
    assert f'version="{ddpg_ros.__version__}"' in (REPOSITORY / "setup.py").read_text()
    assert f"<version>{ddpg_ros.__version__}<" in (REPOSITORY / "package.xml").read_text()
