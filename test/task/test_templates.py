"""The checks of the Gazebo templates that do not need Gazebo."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from ddpg_ros import load_task
from ddpg_ros.control.step import ControlStep
from ddpg_ros.sim.in_process import create_in_process_actor
from ddpg_ros.task.user_functions import FEATURE_PARAMETERS, RESET_PARAMETERS, load_function

from support.tasks import REPOSITORY

TEMPLATES = REPOSITORY / "config/templates"
TWO_LINK_MODEL = """
<mujoco><option gravity="0 0 0" integrator="implicitfast"/><worldbody>
<body><joint name="joint1" axis="0 1 0"/><geom size=".1" pos="0 0 .4"/>
<body pos="0 0 .9"><joint name="joint2" axis="0 1 0"/><geom size=".1" pos="0 0 .5"/></body></body>
</worldbody><actuator><position joint="joint1" kp="3000" kv="200"/>
<position joint="joint2" kp="3000" kv="200"/></actuator></mujoco>
"""


def test_arm_template_resets_and_rewards_on_two_link_model():
    model = Path("two_links.xml").absolute()
    model.write_text(TWO_LINK_MODEL)
    task = load_task(TEMPLATES / "ros2_control_arm.yaml", {"sim": {"mujoco": model}})
    control = ControlStep(task, None)
    actor = create_in_process_actor(task, control, 0, lambda _: None)
    while control.recorder.episode_count < 2:
        actor.run_step()
    transitions = control.recorder.pop_transitions()
    np.testing.assert_allclose(transitions.observations["arm"][::50, :2], [[0, 1]] * 2, atol=0.05)
    assert (transitions.reward > 0).all(), "negative rewards would favour early termination"


def test_turtlebot_reset_transforms_goal_into_odometry_frame():
    task, sent_fields = load_task(TEMPLATES / "turtlebot3.yaml"), {}
    odometry = np.array([7, -3, np.sin(0.4), np.cos(0.4)])
    robot = SimpleNamespace(
        random=np.random.default_rng(0),
        sleep=lambda _: None,
        observe=lambda _: odometry,
        call=lambda service, type_name, request: sent_fields.update(request["pose"]),
        publish=lambda topic, type_name, fields: sent_fields.update(goal=fields),
    )
    load_function(task.reset.function, RESET_PARAMETERS)(robot)
    to_goal = load_function(task.features["to_goal"].function, FEATURE_PARAMETERS)
    distance, cos, sin = to_goal({"pose": odometry, "goal": list(sent_fields["goal"].values())})
    yaw = 2 * np.arctan2(
        sent_fields["orientation"]["z"], sent_fields["orientation"]["w"]
    ) + np.arctan2(sin, cos)
    assert abs(sent_fields["position"]["y"] + distance * np.sin(yaw)) == pytest.approx(0.55)


def test_turtlebot_template_documents_running_actor_and_guard_on_robot():
    text = " ".join((REPOSITORY / "config/templates/turtlebot3.yaml").read_text().split("\n# "))
    assert "keeps its last velocity" in text and "run actor and guard on the robot" in text
