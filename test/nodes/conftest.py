"""Fixtures for the node tests."""

import pytest

from support.graph import Robot
from support.tasks import write_robot_task


@pytest.fixture
def robot(graph):
    return Robot(graph)


@pytest.fixture
def deploy_actor(processes, pendulum_policy):
    """Factory that starts an actor in deploy mode with the Pendulum policy."""

    def start_actor(parameters=None, *ros_arguments):
        task = write_robot_task(mode="deploy", policy=str(pendulum_policy))
        return processes.start_node("ddpg_actor", task, parameters, *ros_arguments)

    return start_actor
