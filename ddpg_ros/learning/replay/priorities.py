"""Proportional prioritised sampling (Schaul et al., 2016), vectorised over a batch."""

import torch
from torch import Tensor

_FAN_OUT = 32
_MAX_ROOT_WIDTH = 1024
_MIN_ERROR = 1e-6


class PriorityTree:
    """A sum tree with a fan-out at which a million rows need three levels."""

    def __init__(self, alpha: float, device: str) -> None:
        """A row's priority is its absolute TD error to the power `alpha`."""
        self._alpha = alpha
        self._levels = [torch.zeros(0, dtype=torch.float64, device=device)]
        """Leaves first. A sum is always recomputed from its children, so it cannot drift."""
        self.max_priority = torch.ones((), dtype=torch.float64, device=device)

    def insert_rows(self, indices: Tensor, capacity: int) -> None:
        """Give new rows the maximum priority so far. All indices are below `capacity`."""
        if capacity > len(self._levels[0]):
            self._grow_tree(capacity)
        self.set_priorities(indices, self.max_priority.expand(len(indices)))

    def set_errors(self, indices: Tensor, errors: Tensor) -> None:
        """Set the priorities of `indices` from their absolute TD errors."""
        # Divergence must be reported by the learner, not as an invalid index in the tree.
        errors = errors.double().nan_to_num(0, 0) + _MIN_ERROR
        self.set_priorities(indices, errors**self._alpha)

    def get_priorities(self, indices: Tensor) -> Tensor:
        """Return the priority of each of `indices`, in float64."""
        return self._levels[0][indices]

    def set_priorities(self, indices: Tensor, priorities: Tensor) -> None:
        """Set the priority of each of `indices`, and update the sums."""
        self.max_priority.clamp_(min=priorities.max())
        self._levels[0][indices] = priorities
        for children, parents in zip(self._levels, self._levels[1:], strict=False):
            indices = indices // _FAN_OUT
            parents[indices] = children.view(-1, _FAN_OUT).index_select(0, indices).sum(dim=1)

    def sample_indices(
        self, count: int, beta: Tensor | float, generator: torch.Generator
    ) -> tuple[Tensor, Tensor]:
        """Return `count` indices, and importance weights shaped (count, 1) whose maximum is 1."""
        *lower_levels, root = self._levels
        uniform = torch.rand(
            len(self._levels), count, 1, generator=generator, dtype=root.dtype, device=root.device
        )
        indices = _invert_cumulative_sum(root.cumsum(dim=0), uniform[0])
        for level, level_uniform in zip(reversed(lower_levels), uniform[1:], strict=True):
            sums = level.view(-1, _FAN_OUT).index_select(0, indices).cumsum(dim=1)
            indices = _FAN_OUT * indices + _invert_cumulative_sum(sums, level_uniform)
        priorities = self._levels[0].index_select(0, indices)
        return indices, ((priorities.min() / priorities) ** beta).float().unsqueeze(1)

    def _grow_tree(self, capacity: int) -> None:
        leaves, depth = self._levels[0], 0
        while capacity > _MAX_ROOT_WIDTH * _FAN_OUT**depth:
            depth += 1
        size = capacity + -capacity % _FAN_OUT**depth
        self._levels = [torch.cat([leaves, leaves.new_zeros(size - len(leaves))])]
        for _ in range(depth):
            self._levels.append(self._levels[-1].view(-1, _FAN_OUT).sum(dim=1))


def _invert_cumulative_sum(sums: Tensor, uniform: Tensor) -> Tensor:
    """The search value is in (0, total], so an entry with zero priority is never selected."""
    return torch.searchsorted(sums, (1 - uniform) * sums[..., -1:]).squeeze(1)
