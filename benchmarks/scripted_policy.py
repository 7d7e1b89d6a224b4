"""Scripted controllers with the `Policy` interface."""

import numpy as np

from ddpg_ros import Learner
from ddpg_ros.policy.policy import Policy


class ScriptedPolicy(Policy):
    """A policy for `task` whose action is `controller(inputs)`, clipped to [-1, 1].

    `inputs` maps the name of each observation and feature to its array.
    """

    def __init__(self, task, controller):
        super().__init__(Learner(task).get_weights())
        self._controller = controller

    def compute_action(self, inputs):
        """Return the controller's action, shaped (action_size,)."""
        return np.clip(self._controller(inputs), -1, 1)


def create_random_policy(task):
    """Return a policy that samples actions uniformly, with a fixed seed."""
    rng = np.random.default_rng(0)
    return ScriptedPolicy(task, lambda _: rng.uniform(-1, 1, len(task.command.low)))
