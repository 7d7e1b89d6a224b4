"""Migrations of `ddpg_ros.checkpoint`."""

import re
from typing import Any

import numpy as np

from ddpg_ros.arrays import ArrayDict
from ddpg_ros.storage.migrations.policy import migrate_policy_v1


def migrate_checkpoint_v1(
    header: dict[str, Any], tensors: ArrayDict
) -> tuple[dict[str, Any], ArrayDict]:
    """Version 2 names tensors as the state dicts of the modules and of `torch.optim.Adam` do."""
    header["policy"], tensors = migrate_policy_v1(header["policy"], tensors)
    # The modules of a user's critics are numbered, so only a user's actor could match.
    has_user_actor = header["policy"]["architecture"].get("actor_network")
    modules = r"(critics)\.stack" if has_user_actor else r"(critics|actor)(?:\.stack)?"
    pattern = re.compile(rf"^online/{modules}\.(layer\d+)_(weight|bias)$")
    tensors = {pattern.sub(r"online/\1.\2.\3", name): tensor for name, tensor in tensors.items()}
    for optimiser in "actor_optimiser", "critic_optimiser":
        # Version 1 numbers all first moments, then all second moments, then all step counts.
        count = sum(name.startswith(f"{optimiser}/") for name in tensors) // 3
        for index in range(count):
            exp_avg, exp_avg_sq, step = (
                tensors.pop(f"{optimiser}/{part * count + index}") for part in range(3)
            )
            tensors[f"{optimiser}/{index}.exp_avg"] = exp_avg
            tensors[f"{optimiser}/{index}.exp_avg_sq"] = exp_avg_sq
            # Version 1 also counted the steps in which a parameter was frozen.
            tensors[f"{optimiser}/{index}.step"] = step if exp_avg_sq.any() else np.zeros_like(step)
    return header, tensors
