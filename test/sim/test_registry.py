import subprocess
import sys
from typing import get_args

import pytest

from ddpg_ros import InputError, load_task
from ddpg_ros.sim.registry import (
    SIMULATORS,
    has_robot_interface,
    is_emulated_hardware,
    require_simulator,
)
from ddpg_ros.task.schema.sim import BuiltInSimKind

from support.tasks import load_robot_task


def test_every_built_in_sim_kind_has_a_registry_entry():
    assert set(SIMULATORS) == set(get_args(BuiltInSimKind))


def test_sim_kind_selects_robot_interface_and_hardware_emulation():
    tasks = [load_robot_task(), load_robot_task({"sim": "external"})]
    tasks += [load_task("pendulum"), load_task("rover")]
    assert [task.sim_kind for task in tasks] == ["hardware", "external", "gym", "mujoco"]
    assert list(map(has_robot_interface, tasks)) == [True, True, False, True]
    assert list(map(is_emulated_hardware, tasks)) == [False, False, False, True]


def test_require_simulator_lists_built_in_simulators_for_hardware_task():
    with pytest.raises(InputError, match=r"eval needs a task with `sim: {gym: ID}` or .*mujoco"):
        require_simulator(load_robot_task(), "eval")


def test_loading_mujoco_task_imports_no_simulator_or_policy_runtime():
    program = "import sys, ddpg_ros; ddpg_ros.load_task('rover'); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    lazy_modules = {
        "gymnasium",
        "mujoco",
        "torch",
        "ddpg_ros.control.step",
        "ddpg_ros.policy.policy",
    }
    assert not lazy_modules & set(modules)
