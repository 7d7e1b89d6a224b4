"""Creates the learner for a task's algorithm."""

from ddpg_ros.learning.ars.learner import ArsLearner
from ddpg_ros.learning.base import BaseLearner
from ddpg_ros.policy.weights import Weights
from ddpg_ros.task.schema.task import Task


def create_learner(task: Task, weights: Weights | None) -> BaseLearner:
    """Return the learner for `task.learner.algorithm`, starting from `weights` if given."""
    if task.learner.is_ars:
        return ArsLearner(task, weights)
    # Importing torch takes seconds.
    from ddpg_ros.learning.td3.learner import Learner

    return Learner(task, weights)
