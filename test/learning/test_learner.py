import gc
from dataclasses import replace

import numpy as np
import pytest

from ddpg_ros import InputError, Learner, Source
from ddpg_ros.policy.policy import Policy

from support.gpu import CUDA
from support.tasks import create_constant_weights, create_random_transitions, load_robot_task


def train_learner(task, transitions, updates):
    learner = Learner(task)
    learner.add(transitions)
    learner.train(updates)
    return learner


@pytest.mark.parametrize("device", ["cpu", CUDA])
@pytest.mark.parametrize("algorithm", ["td3", "ddpg", "bires_ddpg"])
def test_learns_optimal_command_within_asymmetric_bounds(algorithm, device):
    bounds = {"action.low": 10, "action.high": 14, "learner.critic_hidden": [64, 64]}
    task = load_robot_task(bounds | {"learner.algorithm": algorithm, "device": device})
    rows = create_random_transitions(task, 1000, terminated=True)
    rows = replace(rows, reward=-((rows.command - 12.6) ** 2))
    policy = Policy(train_learner(task, rows, 1500).get_weights(), device)
    assert policy.act([0, 0, 0]) == pytest.approx([12.6], abs=0.3)


@pytest.mark.parametrize(("flag", "value"), [("terminated", 1), ("truncated", 2)])
def test_truncation_is_bootstrapped_and_termination_is_not(flag, value):
    task = load_robot_task({"learner.discount": 0.5, "learner.tau": 0.1})
    rows = create_random_transitions(task, 200, reward=[1], **{flag: True})
    assert train_learner(task, rows, 800).metrics()["q"] == pytest.approx(value, abs=0.15)


@pytest.mark.parametrize("device", ["cpu", CUDA])
def test_reward_component_with_zero_weight_is_bootstrapped(device):
    keys = {"learner.discount": 0.5, "learner.tau": 0.1, "reward.weights": [2, 0]}
    task = load_robot_task(
        keys | {"learner.prioritised": True, "learner.critics": 3, "device": device}
    )
    rows = create_random_transitions(task, 200, reward=[1, -1], truncated=True)
    learner = train_learner(task, rows, 1000)
    assert learner.q_values(rows).mean(axis=(0, 1)) == pytest.approx([2, -2], abs=0.2)
    metrics = learner.metrics()
    assert (
        metrics["q_min"] < metrics["q"] == pytest.approx(4, abs=0.4)
        and metrics["q"] < metrics["q_max"]
    )


def test_q_values_and_td_errors_do_not_change_learner_state():
    task = load_robot_task({"learner.discount": 0.5, "learner.target_networks": "none"})
    rows = create_random_transitions(task, 20)
    queried, reference = train_learner(task, rows, 3), train_learner(task, rows, 3)
    policy = Policy(queried.get_weights())
    commands = [policy.act(state) for state in rows.next_observations["state"]]
    next_q = queried.q_values(replace(rows, observations=rows.next_observations), commands)
    expected = rows.reward + 0.5 * next_q.mean(axis=0) - queried.q_values(rows)
    np.testing.assert_allclose(queried.td_errors(rows), expected, atol=1e-5)
    assert queried.q_values(rows, [1.5]).shape == (2, 20, 1)
    queried.update(), reference.update()
    np.testing.assert_equal(queried.state(), reference.state())


def test_updates_create_no_reference_cycles():
    task = load_robot_task()
    learner = train_learner(task, create_random_transitions(task, 20), 2)
    gc.collect()
    gc.disable()
    try:
        learner.train(4)
        assert gc.collect() == 0
    finally:
        gc.enable()


def test_hard_target_update_happens_once_per_period():
    task = load_robot_task({"learner.tau": 1, "learner.target_period": 3})
    learner, copied = train_learner(task, create_random_transitions(task, 20), 0), []
    for _ in range(6):
        learner.update()
        state = learner.state()
        copied.append(np.allclose(state["targets/0"], state["online/critics.layer0.weight"]))
    assert copied == [False, False, True] * 2


def test_inference_does_not_update_normaliser_and_normalisation_can_be_disabled():
    for normalise in True, False:
        task = load_robot_task({"learner.normalise": normalise})
        policy = Policy(train_learner(task, create_random_transitions(task, 20), 0).get_weights())
        first, _ = policy.act([1, 2, 3]), policy.act([1e6, 0, 0])
        assert policy.act([1, 2, 3]) == first and (policy.weights.scale != 1).all() == normalise


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"tau": 0}, "greater than 0"),
        ({"algorithm": "ars", "prioritised": True}, "`prioritised` is for the DDPG family"),
        ({"algorithm": "ars"}, "ARS compares episode returns"),
        ({"algorithm": "ars", "ars": {"kept": 9}}, "there are 8 directions"),
        ({"ars": {"directions": 2}}, "`ars` needs `algorithm: ars`"),
        ({"algorithm": "bires_ddpg", "target_networks": "none"}, "`residual_weight` needs"),
        ({"algorithm": "bires_ddpg", "residual_weight": 0}, "is `ddpg`"),
        ({"algorithm": "ddpg", "target_value": "min"}, "several `critics`"),
        ({"huber_threshold": 2}, "needs `critic_loss: huber`"),
        ({"critic_loss": "hubre"}, "should be 'mse' or 'huber'"),
        ({"actor_network": "robot.py:has_fallen", "actor_hidden": [3]}, "not `actor_network`"),
        (
            {"encoder": "robot.py:has_fallen"},
            r"learner.encoder: 'has_fallen' should take \(input_size\)",
        ),
        (
            {"encoder": "torch.nn:Flatten"},
            "learner.encoder: creating and calling the module raised",
        ),
        (
            {"critic_network": "robot.py:has_fallen"},
            "learner.critic_network: creating and calling the module",
        ),
    ],
)
def test_invalid_learner_settings_are_rejected_with_key_name(keys, message):
    with pytest.raises(InputError, match=message):
        Learner(load_robot_task({"learner": keys}))


def test_owed_updates_follow_update_ratio_and_exclude_warm_up():
    task = load_robot_task({"exploration.warmup_steps": 20, "learner.updates_per_step": 0.1})
    learner = train_learner(task, create_random_transitions(task, 50, source=Source.WARMUP), 0)
    assert learner.owed_updates == 0
    for _ in range(30):
        learner.add(create_random_transitions(task, 1))
    assert learner.owed_updates == 3
    learner.update()
    assert learner.owed_updates == 2


def test_get_weights_returns_copy_and_version_increases_only_on_change():
    task = load_robot_task()
    learner = train_learner(task, create_random_transitions(task, 50), 2)
    weights = learner.get_weights()
    original = weights.tensors["actor.layer0.weight"].copy()
    assert learner.get_weights().origin.version == weights.origin.version
    learner.update(), learner.update()
    assert learner.get_weights().origin.version == weights.origin.version + 2
    assert np.array_equal(weights.tensors["actor.layer0.weight"], original)


def test_pretrained_policy_and_normaliser_are_unchanged_during_critic_warm_up():
    task = load_robot_task({"learner.fine_tuning.critic_updates": 10})
    learner = Learner(task, create_constant_weights(task, 0.25))
    learner.add(create_random_transitions(task, 50))
    for _ in range(10):
        learner.update()
    assert Policy(learner.get_weights()).act([1, 2, 3]) == pytest.approx([0.5])
    learner.update(), learner.update()
    assert Policy(learner.get_weights()).act([1, 2, 3]) != pytest.approx([0.5])
    assert (learner.get_weights().scale == 1).all()


def test_invalid_transitions_and_weights_are_rejected():
    task = load_robot_task()
    learner = Learner(task)
    with pytest.raises(InputError, match="'reward' holds NaN"):
        learner.add(create_random_transitions(task, 5, reward=[np.nan]))
    with pytest.raises(InputError, match=r"has shape \(5, 4\), not \(5, 3\)"):
        learner.add(create_random_transitions(load_robot_task({"observations.state.size": 4}), 5))
    with pytest.raises(InputError, match="replay buffer is empty"):
        learner.update()
    with pytest.raises(InputError, match="for the network"):
        learner.set_weights(create_constant_weights(task, 0))


@pytest.mark.parametrize(
    ("keys", "offline", "value"),
    [({}, False, 0.75), ({}, True, 0.5), ({"learner.favour_recent": False}, False, 0.5)],
)
def test_favour_recent_weights_newer_rows_except_offline(keys, offline, value):
    task = load_robot_task(keys | {"learner.batch_size": 4000})
    rows = create_random_transitions(task, 1000, terminated=True)
    learner = Learner(task)
    learner.add(replace(rows, reward=np.repeat([[0.0], [1.0]], 500, axis=0)))
    learner.update(offline)
    assert learner.metrics()["q"] == pytest.approx(value, abs=0.05)


def test_train_accepts_offline_as_second_positional_argument():
    task = load_robot_task({"exploration.warmup_steps": 1})
    learner = train_learner(task, create_random_transitions(task, 20), 0)
    learner.train(1, True)
    assert (learner.counters.updates, learner.owed_updates) == (1, 20)
    learner.train(1, False)
    assert (learner.counters.updates, learner.owed_updates) == (2, 19)


def test_getters_do_not_change_counters_and_version_is_independent_of_batching():
    task = load_robot_task({"exploration.warmup_steps": 10})
    rows = create_random_transitions(task, 20)
    polled, reference = Learner(task), train_learner(task, rows, 2)
    for start in range(0, 20, 4):
        polled.add(rows.slice_rows(start, start + 4))
        counters = polled.counters.model_copy()
        polled.get_weights(), polled.state(), polled.metrics()
        assert polled.counters == counters
    polled.update(), polled.update()
    assert polled.get_weights().origin.version == reference.get_weights().origin.version > 0
