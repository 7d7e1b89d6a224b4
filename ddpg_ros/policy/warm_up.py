"""Prepares inference on a device before the actor is activated, and verifies its result."""

import numpy as np

from ddpg_ros.data.spec import TaskSpec
from ddpg_ros.errors import RunError
from ddpg_ros.policy.policy import Policy
from ddpg_ros.policy.weights import Architecture, Weights
from ddpg_ros.task.schema.task import Task

_PROBE_COUNT = 16
_ACTION_TOLERANCE = 5e-3
"""In the policy's [-1, 1] action space. It admits cuDNN's TF32 rounding."""


def warm_up_policy(task: Task, device: str, weights: Weights | None) -> str | None:
    """Import the backend and capture its CUDA graph, which would trip the watchdog later.

    Args:
        task: Gives the architecture of the weights that the learner will send.
        device: `cpu` or `cuda`.
        weights: The starting policy, if there is one.

    Returns:
        The reason to refuse activation if actions on `device` differ from the CPU's, else None.
    """
    rng = np.random.default_rng(0)
    # A starting policy can output a constant, such as a zero residual, which verifies nothing.
    probe_weights = _create_random_weights(task, rng)
    if device == "cpu":
        Policy(probe_weights, device, task.learner).compute_action(
            probe_weights.spec.split_inputs(probe_weights.mean)
        )
        return None
    for candidate in filter(None, [probe_weights, weights]):
        error = _measure_action_error(task, device, candidate, rng)
        if not error <= _ACTION_TOLERANCE:
            return (
                f"the policy's action on {device} differs from the CPU's by {error:.3g} "
                f"(tolerance {_ACTION_TOLERANCE:g}); check the driver and torch, or set device=cpu"
            )
    return None


def _measure_action_error(
    task: Task, device: str, weights: Weights, rng: np.random.Generator
) -> float:
    reference, policy = (Policy(weights, name, task.learner) for name in ("cpu", device))
    noise = rng.standard_normal((_PROBE_COUNT, len(weights.mean)))
    inputs = (weights.mean + noise / np.where(weights.scale, weights.scale, 1)).astype(np.float32)
    rows = [weights.spec.split_inputs(row) for row in inputs]
    expected = np.array([reference.compute_action(row) for row in rows])
    try:
        actual = np.array([policy.compute_action(row) for row in rows])
    except RunError:
        return np.inf
    return float(np.abs(actual - expected).max())


def _create_random_weights(task: Task, rng: np.random.Generator) -> Weights:
    spec, architecture = TaskSpec.from_task(task), Architecture.from_settings(task.learner)
    state_size, tensors = spec.input_size, {}
    if not architecture.is_built_in:
        import torch

        from ddpg_ros.policy.networks import PolicyNetwork

        network = PolicyNetwork(spec, architecture, task.learner, torch.Generator())
        state_size = network.state_size
        tensors = {name: tensor.numpy() for name, tensor in network.state_dict().items()}
    for name, shape in architecture.get_layer_shapes(state_size, spec.action_size).items():
        tensors[name] = rng.standard_normal(shape, np.float32) / np.float32(np.sqrt(shape[0] + 1))
    return Weights.from_tensors(spec, architecture, tensors)
