"""Selects the CPU or CUDA."""

import ctypes

from ddpg_ros.errors import InputError


def select_device(requested: str) -> str:
    """Resolve `auto`, `cpu` or `cuda` to `cpu` or `cuda`. Raise InputError if it is unavailable."""
    if requested not in ("auto", "cpu", "cuda"):
        raise InputError(f"device: should be 'auto', 'cpu' or 'cuda', not {requested!r}")
    if requested != "cpu" and _has_cuda():
        return "cuda"
    if requested == "cuda":
        raise InputError("device: `cuda` was requested, but torch finds no CUDA device")
    return "cpu"


def _has_cuda() -> bool:
    try:
        # Without a driver, this avoids the time and memory of importing torch.
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    import torch

    return torch.cuda.is_available()
