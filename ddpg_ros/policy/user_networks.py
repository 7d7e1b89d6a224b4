"""Creates and validates the torch modules that a task file names."""

from collections.abc import Iterator, Mapping

import torch
from torch import Tensor, nn

from ddpg_ros.errors import InputError, describe_exception, prefix_errors
from ddpg_ros.task.user_functions import load_function

_PROBE_ROW_COUNT = 2


def create_user_module(
    key: str,
    reference: str,
    arguments: Mapping[str, int],
    input_sizes: list[int],
    output_size: int | None = None,
) -> tuple[nn.Module, int]:
    """Call a user's factory function, and check the module's output shape on zero inputs.

    Args:
        key: The task key under `learner`, for error messages.
        reference: The factory, as `FILE.py:name` or `module:name`.
        arguments: The factory's arguments by parameter name.
        input_sizes: The width of each input of the module.
        output_size: The required output width, or None for any.

    Returns:
        The module in evaluation mode, and its output width.
    """
    with prefix_errors(f"learner.{key}"):
        factory = load_function(reference, tuple(arguments))
        try:
            module = factory(*arguments.values())
            if not isinstance(module, nn.Module):
                raise TypeError(f"{module!r:.60} is not a torch.nn.Module")
            inputs = [torch.zeros(_PROBE_ROW_COUNT, size) for size in input_sizes]
            with torch.no_grad():
                shape = tuple(module.eval()(*inputs).shape)
        except Exception as error:
            raise InputError(
                f"creating and calling the module raised {describe_exception(error)}"
            ) from error
        if len(shape) != 2 or shape != (_PROBE_ROW_COUNT, output_size or shape[1]):
            raise InputError(
                f"the module's output has the shape {shape}, "
                f"expected ({_PROBE_ROW_COUNT}, {output_size or 'any'})"
            )
    return module, shape[1]


def iterate_non_norm_parameters(module: nn.Module) -> Iterator[tuple[str, Tensor]]:
    """Yield the name and value of each trainable parameter outside normalisation layers."""
    for name, parameter in module.named_parameters():
        owner = module.get_submodule(name.rpartition(".")[0])
        if parameter.requires_grad and "Norm" not in type(owner).__name__:
            yield name, parameter
