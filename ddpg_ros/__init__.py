"""Learn a robot's controller on its own ROS 2 topics. Nothing exported here needs ROS."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ddpg_ros.errors import InputError, RunError

if TYPE_CHECKING:
    from ddpg_ros.data.transitions import Source, Transitions
    from ddpg_ros.learning.ars.learner import ArsLearner
    from ddpg_ros.learning.td3.learner import Learner
    from ddpg_ros.loader.load import load_task
    from ddpg_ros.storage.policy_file import load_policy, save_policy
    from ddpg_ros.storage.run_directory import read_transitions

__version__ = "0.1.0"
__all__ = [
    "ArsLearner",
    "InputError",
    "Learner",
    "RunError",
    "Source",
    "Transitions",
    "load_policy",
    "load_task",
    "read_transitions",
    "save_policy",
]

# Imported on first use, so that an actor never imports torch and `--help` imports no dependency.
_MODULE_BY_EXPORT = {
    "ArsLearner": "learning.ars.learner",
    "Learner": "learning.td3.learner",
    "Source": "data.transitions",
    "Transitions": "data.transitions",
    "load_policy": "storage.policy_file",
    "load_task": "loader.load",
    "read_transitions": "storage.run_directory",
    "save_policy": "storage.policy_file",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_EXPORT:
        raise AttributeError(f"module 'ddpg_ros' has no attribute '{name}'")
    return getattr(import_module(f"ddpg_ros.{_MODULE_BY_EXPORT[name]}"), name)
