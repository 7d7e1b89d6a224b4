"""Observation normalisation across magnitudes from 0.01 to 9000, and action saturation."""

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray

from ddpg_ros import Learner
from ddpg_ros.control.step import ControlStep
from ddpg_ros.nodes.actor.health import ActorHealth
from ddpg_ros.policy.policy import Policy

from support.tasks import create_random_transitions, load_robot_task


def test_learning_is_invariant_to_observation_scale_and_offset():
    task = load_robot_task({"learner.discount": 0, "learner.actor_learning_rate": 0.005})
    states = np.random.default_rng(0).normal(size=(200, 3))
    errors = []
    for scale, offset in (1, 0), (np.array([3000, 0.01, 1]), np.array([9000, 0.02, 0])):
        rows, learner = create_random_transitions(task, 2000), Learner(task)
        state = rows.observations["state"]
        rows.reward[:, 0] = -((rows.command[:, 0] - 0.5 * (state[:, 0] - state[:, 1])) ** 2)
        for observations in rows.observations, rows.next_observations:
            observations["state"][:] = observations["state"] * scale + offset
        learner.add(rows)
        for _ in range(800):
            learner.update()
        policy = Policy(learner.get_weights())
        commands = np.array([policy.act(sample * scale + offset)[0] for sample in states])
        errors.append(np.abs(commands - 0.5 * (states[:, 0] - states[:, 1])).mean())
    assert max(errors) < 0.25, "ignoring either observation gives an error of 0.4"


def test_action_saturation_is_reported_after_30_consecutive_seconds(graph):
    task, reports = load_robot_task(), graph.collect_messages(DiagnosticArray, "/diagnostics")
    health = ActorHealth(graph.node, task, ControlStep(task, None), None)
    for second, saturated_fraction in enumerate([1.0] * 20 + [0.5] + [1.0] * 30):
        health.publish_diagnostics("active", None, {"saturated_share": saturated_fraction})
        graph.wait_until(lambda report_count=second: len(reports) > report_count)
    has_warning = ["stay at their bounds" in report.status[0].message for report in reports]
    assert has_warning == [False] * 50 + [True]
