"""Inference of the built-in network as one CUDA graph, from pinned inputs to a pinned output."""

import threading
from collections.abc import Mapping

import numpy as np
import torch

from ddpg_ros.arrays import Array
from ddpg_ros.policy.backends.cuda_graph import EAGER_CALL_COUNT, CudaGraph
from ddpg_ros.policy.backends.numpy import require_finite_action
from ddpg_ros.policy.networks import PolicyNetwork
from ddpg_ros.policy.weights import Weights


class _InferenceGraph:
    def __init__(self, weights: Weights) -> None:
        self._network = network = PolicyNetwork.from_weights(weights, device="cuda")
        tensors = [network.normaliser.mean, network.normaliser.scale, *network.parameters()]
        self._buffer = self._loaded_values = torch.nn.utils.parameters_to_vector(tensors).detach()
        # The tensors become views of the buffer, so that one copy loads another policy.
        torch.nn.utils.vector_to_parameters(self._buffer, tensors)
        self._inputs = {
            spec.name: torch.zeros(1, *spec.shape, pin_memory=True) for spec in weights.spec.inputs
        }
        self._action = torch.zeros(1, weights.spec.action_size, pin_memory=True)
        self._lock = threading.Lock()
        self._graph: CudaGraph[None] = CudaGraph()
        for _ in range(EAGER_CALL_COUNT + 1):
            self._graph.run_function(self._run_network)
        torch.cuda.synchronize()

    def compute_action(self, values: torch.Tensor, inputs: Mapping[str, Array]) -> Array:
        with self._lock:
            if values is not self._loaded_values:
                self._buffer.copy_(values)
                self._loaded_values = values
            for name, pinned in self._inputs.items():
                pinned.numpy()[0] = inputs[name]
            self._graph.run_function(self._run_network)
            torch.cuda.current_stream().synchronize()
            action: Array = self._action.numpy()[0].copy()
        return action

    @torch.no_grad()
    def _run_network(self) -> None:
        inputs = {name: row.to("cuda", non_blocking=True) for name, row in self._inputs.items()}
        self._action.copy_(self._network(inputs), non_blocking=True)


_graphs: dict[object, _InferenceGraph] = {}


class CudaBackend:
    """Policies of one architecture share a graph, so new weights need a copy but no capture."""

    def __init__(self, weights: Weights) -> None:
        layers = [weights.tensors[name] for name in weights.architecture.layer_tensor_names]
        values = np.concatenate([weights.mean, weights.scale, *layers], axis=None)
        self._values = torch.tensor(values, device="cuda")
        inputs = tuple((spec.name, spec.shape) for spec in weights.spec.inputs)
        key = weights.architecture, inputs, weights.spec.action_size
        if key not in _graphs:
            _graphs[key] = _InferenceGraph(weights)
        self._graph = _graphs[key]

    def compute_action(self, inputs: Mapping[str, Array]) -> Array:
        """See `Policy.compute_action`."""
        return require_finite_action(self._graph.compute_action(self._values, inputs))
