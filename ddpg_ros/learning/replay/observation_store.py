"""The observations of a replay buffer: one tensor for each name, with reusable slots."""

from collections.abc import Mapping

import torch
from torch import Tensor

from ddpg_ros.data.spec import ObservationSpec

_MIN_LENGTH = 1024


def grow_tensor(tensor: Tensor, length: int, expected_length: int) -> Tensor:
    """Return `tensor`, or a longer copy if it has fewer than `length` rows.

    The length doubles up to `expected_length`, and grows by a sixteenth beyond it.
    """
    if len(tensor) >= length:
        return tensor
    doubled = min(max(2 * length, _MIN_LENGTH), expected_length)
    new_length = doubled if length <= expected_length else length + length // 16
    grown = tensor.new_empty(new_length, *tensor.shape[1:])
    grown[: len(tensor)] = tensor
    return grown


class ObservationStore:
    """A pool of slots, each holding all policy inputs of one step."""

    def __init__(self, specs: list[ObservationSpec], capacity: int, device: str) -> None:
        """`capacity` is the expected number of slots; the store grows beyond it if necessary."""
        self.tensors = {
            spec.name: torch.empty(
                0, *spec.shape, dtype=getattr(torch, spec.input_dtype), device=device
            )
            for spec in specs
        }
        self._capacity = capacity
        self._device = device
        self._slot_count = 0
        self._free_slots: list[int] = []

    def __len__(self) -> int:
        return self._slot_count - len(self._free_slots)

    def insert_rows(self, observations: Mapping[str, Tensor]) -> Tensor:
        """Store each row of `observations`, and return the slots as int32."""
        row_count = len(next(iter(observations.values())))
        reused_start = max(0, len(self._free_slots) - row_count)
        reused = torch.tensor(self._free_slots[reused_start:], dtype=torch.int32)
        del self._free_slots[reused_start:]
        first_new = self._slot_count
        self._slot_count += row_count - len(reused)
        new = torch.arange(first_new, self._slot_count, dtype=torch.int32)
        slots = torch.cat([reused, new]).to(self._device)
        for name, tensor in self.tensors.items():
            self.tensors[name] = grow_tensor(tensor, self._slot_count, self._capacity)
            self.tensors[name][slots] = observations[name].to(self._device)
        return slots

    def release_slots(self, slots: Tensor) -> None:
        """Make `slots` available to later insertions."""
        self._free_slots += slots.tolist()

    def gather_rows(self, slots: Tensor) -> dict[str, Tensor]:
        """Return the observations in `slots`, each shaped (len(slots), *shape)."""
        return {name: tensor.index_select(0, slots) for name, tensor in self.tensors.items()}
