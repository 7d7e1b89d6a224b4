"""Migrations of `ddpg_ros.policy`."""

from typing import Any

from ddpg_ros.arrays import ArrayDict


def migrate_policy_v1(
    header: dict[str, Any], tensors: ArrayDict
) -> tuple[dict[str, Any], ArrayDict]:
    """Version 2 has a `shape` instead of each observation's `size`, and the hidden sizes."""
    for observation in header["layout"]["observations"]:
        observation["shape"] = [observation.pop("size")]
    hidden_layers = range(header["layers"] - 1)
    hidden_sizes = [tensors[f"layer{index}.bias"].size for index in hidden_layers]
    header["architecture"]["hidden_sizes"] = hidden_sizes
    return header, tensors
