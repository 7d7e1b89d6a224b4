import numpy as np
import pytest

from ddpg_ros import ArsLearner, InputError, Transitions
from ddpg_ros.learning.ars.learner import compute_search_step
from ddpg_ros.learning.ars.trial_scheduler import TrialScheduler

from support.tasks import create_random_transitions, load_robot_task


def load_ars_task(**keys):
    ars = {"directions": 3, "kept": 2, "deviation": 0.1, "step_size": 0.5} | keys
    return load_robot_task({"learner": {"algorithm": "ars", "ars": ars}, "episode.max_steps": 9})


def flatten_weights(weights):
    return np.concatenate([values.ravel() for values in weights.tensors.values()]).astype(
        np.float64
    )


def request_trial(learner, actor="a"):
    learner.add(Transitions.from_rows(actor, 0, []))
    return learner.hand_out().get(actor)


def add_episode(learner, task, trial, rewards, actor="a", **last):
    """Add one episode of `trial`, each row as a separate batch."""
    for index, reward in enumerate(rewards, 1):
        ending = {"truncated": True} | last if index == len(rewards) else {}
        columns = {"episode": trial.ticket, "trial": trial.id, "reward": [reward]} | ending
        learner.add(create_random_transitions(task, 1, trial.ticket + index, actor, **columns))


def test_iteration_steps_along_top_directions_as_in_paper():
    task = load_ars_task(alive_bonus=1)
    learner, perturbations = ArsLearner(task), []
    start = learner.get_weights()
    assert (start.architecture.hidden_sizes, flatten_weights(start).tolist()) == ((), [0] * 4)
    for rewards in [5], [1, 1], [0, 0, 0], [1, 1, 1, 1], [2, 2], [9]:
        assert not learner.owed_updates and learner.get_weights().origin == start.origin.model_copy(
            update={"transitions": learner.counters.transitions}
        )
        trial = request_trial(learner)
        perturbations.append(flatten_weights(trial.applied_to(start)))
        add_episode(learner, task, trial, rewards)
    assert request_trial(learner) is None and (learner.get_weights().scale == 1).all()
    learner.update()

    np.testing.assert_array_equal(perturbations[::2], -np.array(perturbations[1::2]))
    # Minus the alive bonus, the returns are (4, 0), (-3, 0) and (2, 8).
    expected = (
        0.5 / (2 * np.std([4, 0, 2, 8])) * (4 * perturbations[0] - 6 * perturbations[4]) / 0.1
    )
    weights = learner.get_weights()
    np.testing.assert_allclose(flatten_weights(weights), expected, atol=1e-6)
    assert weights.origin.version == 1 and (weights.scale != 1).all()
    assert learner.metrics()["return_max"] == 8 and request_trial(learner).id == 7


@pytest.mark.parametrize("biases", [False, True])
def test_biases_are_perturbed_only_if_enabled(biases):
    learner = ArsLearner(load_ars_task(biases=biases))
    weight, bias = request_trial(learner).applied_to(learner.get_weights()).tensors.values()
    assert weight.all() and bias.all() == biases


def test_equal_returns_give_zero_step():
    assert not compute_search_step(np.ones((2, 3)), np.full((2, 2), 7.0), 2, 0.1).any()


def test_interrupted_trial_is_reassigned_and_duplicate_result_is_ignored():
    task = load_ars_task(directions=1, kept=1)
    learner = ArsLearner(task)
    first = request_trial(learner)
    add_episode(learner, task, first, [1000], interrupted=True)
    reassigned = request_trial(learner)
    assert reassigned.id == first.id and reassigned.ticket != first.ticket
    (
        add_episode(learner, task, reassigned, [1]),
        add_episode(learner, task, reassigned, [1000], actor="late"),
    )
    with pytest.raises(InputError, match="not all trials"):
        learner.update()
    add_episode(learner, task, request_trial(learner), [3])
    learner.update()
    assert learner.metrics()["return_mean"] == 2


def test_hidden_layer_is_initialised_randomly_and_output_layer_to_zero():
    keys = {"learner": {"algorithm": "ars", "actor_hidden": [5]}, "episode.max_steps": 9}
    first, _, last, _ = ArsLearner(load_robot_task(keys)).get_weights().tensors.values()
    assert first.all() and not last.any()


def test_trial_is_reassigned_only_after_lease_expires():
    scheduler = TrialScheduler(lease_timeout_s=10)
    for actor in "lost", "slow", "idle":
        scheduler.record_message(actor, 0, has_transitions=False)
    assert {actor: trial for actor, (trial, _) in scheduler.assign_trials([1, 2], 0).items()} == {
        "lost": 1,
        "slow": 2,
    }
    (
        scheduler.record_message("slow", 9, has_transitions=True),
        scheduler.record_message("idle", 9, has_transitions=False),
    )
    assert set(scheduler.assign_trials([1, 2], 9)) == {"lost", "slow"}
    assert scheduler.assign_trials([1, 2], 10.5) == {"slow": (2, 2), "idle": (1, 3)}
