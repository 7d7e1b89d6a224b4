"""Creates the learner of a run."""

from ddpg_ros.errors import prefix_errors
from ddpg_ros.learning.base import BaseLearner
from ddpg_ros.learning.factory import create_learner
from ddpg_ros.policy.weights import Weights
from ddpg_ros.storage.hindsight_cache import HindsightCache
from ddpg_ros.storage.policy_file import load_task_weights
from ddpg_ros.storage.run_directory import RunDirectory
from ddpg_ros.task.schema.task import Task


def create_run_learner(task: Task, directory: RunDirectory, weights: Weights | None) -> BaseLearner:
    """Return a learner that starts from `weights` and uses the hindsight cache in `directory`."""
    learner = create_learner(task, weights)
    if task.learner.hindsight:
        learner.set_hindsight_cache(HindsightCache(directory.hindsight, task.storage.experience_mb))
    return learner


def create_initial_learner(task: Task, directory: RunDirectory) -> BaseLearner:
    """Return a learner initialised from `task.policy` and `task.learner.critics_from`, if set."""
    learner = create_run_learner(task, directory, load_task_weights(task))
    if task.learner.critics_from:
        from ddpg_ros.learning.td3.learner import Learner

        assert isinstance(learner, Learner), "the schema rejects critics_from for ARS"
        with prefix_errors("learner.critics_from"):
            checkpoint = RunDirectory(task.learner.critics_from).read_checkpoint()
            learner.set_critics(checkpoint.weights, checkpoint.state)
    return learner
