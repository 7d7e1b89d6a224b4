"""Tests that CUDA graph replay, which runs no Python code, equals eager execution."""

import gc
import weakref
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

from ddpg_ros import Learner, Source

from support.gpu import needs_gpu
from support.tasks import create_random_transitions, load_robot_task

SMALL_NETWORKS = {"actor_hidden": [8], "critic_hidden": [8], "batch_size": 16, "rate_decay": 0.1}
SETTINGS = [
    {},
    {"algorithm": "bires_ddpg", "critic_loss": "huber", "max_gradient_norm": 0.1},
    {"prioritised": {"anneal_updates": 40}, "critics": 4, "target_value": "min", "weight_l2": 0.1},
    {"fine_tuning": {"critic_updates": 5}, "cloning_steps": 300, "action_gradient_clip": 0.1},
]


class EagerGraph:
    """Has the interface of `CudaGraph`, and always calls the function."""

    def __init__(self, generator):
        pass

    def run_function(self, function):
        return function()


class RecordedGraph(TorchDispatchMode):
    """Has the semantics of `CudaGraph` on the CPU: it replays the first call's operations."""

    def __init__(self, generator):
        super().__init__()
        self.operations = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **kwargs or {})
        if operation.namespace != "profiler":
            assert not isinstance(result, int | float), f"{operation} would synchronise a GPU"
            self.operations.append((operation, (args, kwargs or {}), result))
        return result

    def run_function(self, function):
        if not self.operations:
            with self:
                self.result = function()
            return self.result
        values = {}

        def get_value(recorded):
            return values.get(id(recorded), recorded)

        with torch.inference_mode():
            for operation, arguments, result in self.operations:
                args, kwargs = tree_map(get_value, arguments)
                outputs = tree_leaves(operation(*args, **kwargs))
                values.update(zip(map(id, tree_leaves(result)), outputs, strict=True))
        return tree_map(get_value, self.result)


@pytest.fixture
def train_learner(monkeypatch):
    def train_learner(keys, device, graph_class=None):
        if graph_class:
            monkeypatch.setattr("ddpg_ros.learning.td3.learner.CudaGraph", graph_class)
        task = load_robot_task({"learner": SMALL_NETWORKS | keys, "device": device})
        learner = Learner(task, Learner(task).get_weights() if "fine_tuning" in keys else None)
        learner._uses_graphs = True
        rows = create_random_transitions(task, 40)
        demonstrations = replace(rows, source=np.full(40, Source.DEMONSTRATION, np.uint8))
        terminal = create_random_transitions(task, 40, terminated=True)
        # The last batch makes the replay buffer reallocate its tensors.
        reallocating = create_random_transitions(task, 1000)
        for batch in rows, rows, demonstrations, rows, terminal, reallocating:
            learner.add(batch)
            learner.train(12)
        return learner

    return train_learner


def assert_learners_close(actual, expected, tolerance):
    assert actual.metrics() == pytest.approx(expected.metrics(), abs=tolerance, rel=tolerance)
    actual_state = actual.state()
    for name, values in expected.state().items():
        np.testing.assert_allclose(actual_state[name], values, tolerance, tolerance, err_msg=name)


@pytest.mark.parametrize("keys", SETTINGS, ids=str)
def test_replayed_operations_equal_eager_updates(keys, train_learner):
    replayed = train_learner(keys, "cpu", RecordedGraph)
    assert_learners_close(replayed, train_learner(keys, "cpu", EagerGraph), 1e-5)


def test_learning_rate_changes_create_no_graphs_and_graphs_are_freed_without_gc(train_learner):
    gc.disable()
    try:
        learner = train_learner({}, "cpu", EagerGraph)
        learner.train(100)
        references = [weakref.ref(graph) for graph in learner._graphs.values()]
        assert len(references) == 2, "one with and one without the actor's update"
        del learner
        assert [reference() for reference in references] == [None, None]
    finally:
        gc.enable()


@needs_gpu
@pytest.mark.parametrize("keys", SETTINGS, ids=str)
def test_cuda_graph_updates_equal_eager_updates(keys, train_learner):
    captured = train_learner(keys, "cuda")
    assert_learners_close(captured, train_learner(keys, "cuda", EagerGraph), 1e-3)


@needs_gpu
@pytest.mark.parametrize("keys", SETTINGS, ids=str)
def test_cuda_graph_updates_do_not_synchronise(keys, train_learner):
    learner = train_learner(keys, "cuda")
    previous = learner.get_weights().tensors["actor.layer0.weight"]
    torch.cuda.set_sync_debug_mode("error")
    try:
        learner.train(12)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert (learner.get_weights().tensors["actor.layer0.weight"] != previous).any()
