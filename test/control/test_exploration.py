"""Exploration noise and its schedule."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest

from ddpg_ros import InputError, Learner
from ddpg_ros.control.actions.exploration import Explorer
from ddpg_ros.policy.policy import Policy

from support.control_harness import ControlLoopHarness
from support.tasks import create_constant_weights, load_arm_task

INPUTS = {"arm": np.array([0.3, -1])}


def create_explorer(seed=0, evaluating=False, overrides=None, **keys):
    task = load_arm_task({"exploration": keys} | (overrides or {}))
    return Explorer(task, np.random.default_rng(seed), evaluating), task


def sample_actions(explorer, task, count, **origin):
    policy = Policy(create_constant_weights(task, 0, **origin))
    return np.array([explorer.select_action(policy, INPUTS) for _ in range(count)])


def test_ou_noise_follows_recurrence_per_element_and_resets_per_episode():
    explorer, task = create_explorer(kind="ou", noise=[0.2, 0.5], ou_theta=[0.15, 0.9])
    reference_rng = np.random.default_rng(0)
    for _ in "first episode", "second":
        explorer.noise.begin_episode()
        state, expected = np.zeros(2), []
        for _ in range(5):
            state = state - [0.15, 0.9] * state + [0.2, 0.5] * reference_rng.normal(size=2)
            expected.append(state)
        np.testing.assert_allclose(sample_actions(explorer, task, 5), expected)


@pytest.mark.parametrize("kind", ["gaussian", "ou", "parameter"])
def test_noise_scales_with_action_range_and_is_disabled_in_deploy_mode(kind):
    def collect_commands(scale, **keys):
        bounds = {"action.low": [0, 0], "action.high": [scale, 3 * scale]}
        noise = {"kind": kind, "noise": 3, "scale": 9, "warmup_smoothing_s": 0}
        harness = ControlLoopHarness(
            load_arm_task(bounds | {"exploration": noise, "episode.max_steps": 2} | keys), 0
        )
        for _ in range(60):
            harness.run_step(0, 0)
        return np.array(harness.command_values) / [scale, 3 * scale]

    np.testing.assert_allclose(collect_commands(1), collect_commands(1000), atol=1e-4)
    assert 0 <= collect_commands(1).min() < 0.3 and 0.7 < collect_commands(1).max() <= 1
    keys = {"mode": "deploy", "policy": "p", "exploration.evaluation_chance": 1}
    assert (collect_commands(1, **keys, **{"exploration.random_chance": 1}) == 0.5).all()


def test_control_step_resamples_parameter_noise_at_episode_start():
    keys = {"exploration": {"kind": "parameter"}, "episode.max_steps": 3}
    harness = ControlLoopHarness(load_arm_task(keys), 0)
    for _ in range(10):
        harness.run_step(0, 0)
    first, second, third = harness.pop_transitions().command[:, 0].reshape(3, 3)
    assert [len(set(episode)) for episode in (first, second, third)] == [1, 1, 1]
    assert len({first[0], second[0], third[0]}) == 3


@pytest.mark.parametrize(("transitions", "expected_scale"), [(0, 1), (500, 0.6), (5000, 0.2)])
def test_noise_anneals_with_transition_count_and_is_multiplied_by_scale(
    transitions, expected_scale
):
    unannealed = sample_actions(*create_explorer(), 4)
    annealed = create_explorer(scale=0.5, anneal_steps=1000, final_scale=0.2)
    np.testing.assert_allclose(
        sample_actions(*annealed, 4, transitions=transitions), 0.5 * expected_scale * unannealed
    )


@pytest.mark.parametrize(
    ("keys", "pretrained", "expected_scale"),
    [
        ({}, False, 0.33),
        ({}, True, 1),
        ({"noise": 0.3}, False, 1),
        ({"kind": "ou"}, False, 1),
        ({"final_scale": 0.33}, True, 0.33),
        ({"final_scale": 0, "noise": 0.2}, False, 0),
    ],
)
def test_only_default_noise_from_scratch_anneals_without_explicit_schedule(
    keys, pretrained, expected_scale
):
    early, late = (
        sample_actions(*create_explorer(**keys), 4, transitions=count, pretrained=pretrained)
        for count in (0, 30_000)
    )
    np.testing.assert_allclose(late, expected_scale * early)


def test_random_chance_and_evaluation_chance_set_fraction_of_noisy_actions():
    random_actions = sample_actions(*create_explorer(noise=0, random_chance=0.25), 2000)[:, 0]
    assert np.mean(random_actions != 0) == pytest.approx(0.25, abs=0.04)
    assert random_actions[random_actions != 0].std() == pytest.approx(3**-0.5, abs=0.05)
    deployed = {"mode": "deploy", "policy": "p"}
    noise = sample_actions(*create_explorer(0, True, deployed, evaluation_chance=0.1), 2000)[:, 0]
    assert np.mean(noise != 0) == pytest.approx(0.1, abs=0.03)


@pytest.mark.parametrize("initial_std", [0.01, 0.3])
def test_parameter_noise_std_adapts_to_target_distance_without_modifying_weights(initial_std):
    explorer, task = create_explorer(kind="parameter", noise=0.15, parameter_deviation=initial_std)
    policy = Policy(Learner(task).get_weights())
    original, distances = deepcopy(policy.weights.tensors), []
    for _ in range(500):
        previous_std = explorer.noise.std
        distances.append(
            np.mean((explorer.select_action(policy, INPUTS) - policy.compute_action(INPUTS)) ** 2)
            ** 0.5
        )
        explorer.noise.begin_episode()
        factor = 1.01 if distances[-1] <= 0.15 else 1 / 1.01
        assert explorer.noise.std == pytest.approx(factor * previous_std)
    assert np.median(distances[-150:]) == pytest.approx(0.15, rel=0.25)
    np.testing.assert_equal(policy.weights.tensors, original)


def test_parameter_noise_offset_persists_across_weight_updates():
    explorer, task = create_explorer(kind="parameter")
    weights = create_constant_weights(task, 0)
    first = explorer.select_action(Policy(weights), INPUTS)
    assert (explorer.select_action(Policy(replace(weights)), INPUTS) == first).all()
    assert (
        explorer.select_action(Policy(create_constant_weights(task, 0.9)), INPUTS) > first + 0.3
    ).all()


def test_parameter_noise_does_not_disable_warm_up():
    def collect_commands(kind):
        harness = ControlLoopHarness(load_arm_task({"exploration": {"kind": kind}}))
        harness.control.policies.policy = Policy(
            create_constant_weights(load_arm_task(), 0, warming_up=True)
        )
        for _ in range(5):
            harness.run_step(0, 0)
        return harness.command_values

    assert (
        collect_commands("parameter") == collect_commands("gaussian")
        and np.ptp(collect_commands("parameter"), 0).all()
    )


@pytest.mark.parametrize(
    ("keys", "expected_error"),
    [
        ({"ou_theta": 0.5}, "`ou_theta` needs `kind: ou`"),
        ({"noise": [1, 1, 1]}, "3 values for 2 action elements"),
        ({"kind": "parameter", "noise": [1, 1]}, "one distance"),
    ],
)
def test_invalid_exploration_config_raises_input_error(keys, expected_error):
    with pytest.raises(InputError, match=expected_error):
        create_explorer(**keys)
