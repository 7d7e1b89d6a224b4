"""The state of Adam, stepped by the functional API of `torch.optim`.

The class `torch.optim.Adam` runs the same function. It also imports `torch._dynamo`, which takes
over a second, and its hooks make a step of these small networks measurably slower.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.optim.adam import adam


def list_parameters(*modules: nn.Module) -> list[Tensor]:
    """Return the trainable parameters of `modules`; a shared one is listed once."""
    parameters = nn.ModuleList(modules).parameters()
    return [parameter for parameter in parameters if parameter.requires_grad]


class _ParameterState(NamedTuple):
    group_index: int
    values: Tensor
    """The parameter, detached so that it can be updated in place."""
    exp_avg: Tensor
    exp_avg_sq: Tensor
    step: Tensor


class AdamOptimiser:
    """Groups of parameters, each with a learning rate tensor that a CUDA graph can read."""

    def __init__(self, *groups: tuple[list[Tensor], Tensor]) -> None:
        self._learning_rates = [learning_rate for _, learning_rate in groups]
        self._states = {
            id(parameter): _ParameterState(
                group_index,
                parameter.detach(),
                torch.zeros_like(parameter),
                torch.zeros_like(parameter),
                torch.zeros((), device=parameter.device),
            )
            for group_index, (parameters, _) in enumerate(groups)
            for parameter in parameters
        }

    def get_tensors(self) -> dict[str, Tensor]:
        """Return the state tensors, named `<parameter index>.<name>`."""
        return {
            f"{index}.{name}": getattr(state, name)
            for index, state in enumerate(self._states.values())
            for name in ("exp_avg", "exp_avg_sq", "step")
        }

    def apply_gradients(self, parameters: list[Tensor], gradients: Sequence[Tensor | None]) -> None:
        """Step each of `parameters` whose gradient is not None. Others keep their step count."""
        groups: list[list[tuple[Tensor, ...]]] = [[] for _ in self._learning_rates]
        for parameter, gradient in zip(parameters, gradients, strict=True):
            if gradient is not None:
                state = self._states[id(parameter)]
                groups[state.group_index].append((_match_strides(gradient, parameter), *state[1:]))
        for rows, learning_rate in zip(groups, self._learning_rates, strict=True):
            if not rows:
                continue
            group_gradients, values, exp_avgs, exp_avg_sqs, steps = map(
                list, zip(*rows, strict=True)
            )
            adam(
                values,
                group_gradients,
                exp_avgs,
                exp_avg_sqs,
                [],
                steps,
                fused=True,
                capturable=learning_rate.is_cuda,
                lr=learning_rate,
                beta1=0.9,
                beta2=0.999,
                eps=1e-8,
                weight_decay=0.0,
                amsgrad=False,
                maximize=False,
            )


def _match_strides(gradient: Tensor, parameter: Tensor) -> Tensor:
    """The fused kernel requires a gradient to have the memory layout of its parameter."""
    if gradient.stride() == parameter.stride():
        return gradient
    return torch.empty_like(parameter).copy_(gradient)
