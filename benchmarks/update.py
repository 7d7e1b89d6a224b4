"""Measure the time of one TD3 update, and compare it with Stable-Baselines3's if that is installed.

The task has 17 observations and 6 actions, with batch size 256 on one thread. On the CPU, the
matrix multiplications alone give a lower bound. `--device cuda` also times one inference.
"""

import argparse
import time
from functools import partial
from importlib.util import find_spec
from statistics import median

import numpy as np
import torch
from synthetic import ACTION_SIZE, OBSERVATION_SIZE, create_transitions
from tables import format_header, print_row

from ddpg_ros import Learner, load_task
from ddpg_ros.policy.policy import Policy

BATCH_SIZE, REPLAY_ROW_COUNT = 256, 100_000
ROUND_COUNT, UPDATES_PER_ROUND = 15, 32
HIDDEN_SIZES = [400, 300], [256, 256], [64, 64]
LEARNER_VARIANTS = {
    "ddpg_ros": {"layer_norm": False, "actor_value": "first"},
    "+ mean of critics": {"layer_norm": False},
    "+ LayerNorm": {},
    "+ prioritised replay": {"prioritised": True},
}


def create_learner(hidden_sizes, device, **settings):
    """Return a HalfCheetah learner with the `learner` keys in `settings` and an empty buffer."""
    settings |= {"actor_hidden": hidden_sizes, "critic_hidden": hidden_sizes}
    settings |= {"batch_size": BATCH_SIZE}
    overrides = {"sim.gym": "HalfCheetah-v5", "device": device, "learner": settings}
    return Learner(load_task("pendulum", overrides))


def create_learner_workload(hidden_sizes, device, transitions, settings):
    """Return a function that runs one round of ddpg_ros updates on `transitions`."""
    learner = create_learner(hidden_sizes, device, **settings)
    learner.add(transitions)
    return partial(learner.train, UPDATES_PER_ROUND)


def create_sb3_workload(hidden_sizes, device):
    """Return a function that runs one round of Stable-Baselines3 updates."""
    from stable_baselines3 import TD3

    settings = {"policy_kwargs": {"net_arch": hidden_sizes}, "learning_starts": 2000}
    model = TD3("MlpPolicy", "HalfCheetah-v5", device=device, **settings).learn(2000)
    return partial(model.train, UPDATES_PER_ROUND, BATCH_SIZE)


def create_matmul_workload(hidden_sizes, device):
    """Return a function that performs one round's FLOPs as 512 x 512 matrix multiplications."""
    actor_sizes = [OBSERVATION_SIZE, *hidden_sizes, ACTION_SIZE]
    critic_sizes = [OBSERVATION_SIZE + ACTION_SIZE, *hidden_sizes, 1]
    actor_flops, critic_flops = (
        2 * BATCH_SIZE * np.multiply(sizes[:-1], sizes[1:]) for sizes in (actor_sizes, critic_sizes)
    )

    def count_training_flops(layer_flops):
        """Count the forward and backward passes. The first layer needs no input gradient."""
        return 3 * layer_flops.sum() - layer_flops[0]

    target_flops = actor_flops.sum() + 2 * critic_flops.sum()
    critic_update_flops = target_flops + 2 * count_training_flops(critic_flops)
    # As in Stable-Baselines3, the actor trains on every second update, through one critic.
    actor_update_flops = count_training_flops(actor_flops) + 2 * critic_flops.sum()
    update_flops = critic_update_flops + actor_update_flops / 2
    matrix, result = torch.ones(2, 512, 512, device=device)
    matmul_count = round(UPDATES_PER_ROUND * update_flops / (2 * 512**3))
    return lambda: [torch.mm(matrix, matrix, out=result) for _ in range(matmul_count)]


def time_workloads(workloads, device):
    """Return the median milliseconds per update of each function in `workloads`."""
    samples_ms = [[] for _ in workloads]
    # Interleave the workloads, so that drift in CPU speed affects all of them equally.
    for _ in range(ROUND_COUNT):
        for run_workload, samples in zip(workloads, samples_ms, strict=True):
            start_s = time.perf_counter()
            run_workload()
            if device == "cuda":
                torch.cuda.synchronize()
            samples.append(1e3 * (time.perf_counter() - start_s) / UPDATES_PER_ROUND)
    return [median(samples) for samples in samples_ms]


def measure_cuda_inference(transitions):
    """Print the median time of one CUDA inference, and its maximum difference from the CPU's."""
    learner = create_learner([256, 256], "cpu")
    learner.add(transitions)
    weights = learner.get_weights()
    cpu_policy, cuda_policy = Policy(weights), Policy(weights, "cuda")
    durations_s, errors = [], []
    for state in transitions.observations["state"][:2000]:
        inputs = {"state": state}
        start_s = time.perf_counter()
        action = cuda_policy.compute_action(inputs)
        durations_s.append(time.perf_counter() - start_s)
        errors.append(np.abs(action - cpu_policy.compute_action(inputs)).max())
    print(f"CUDA inference: {1e6 * median(durations_s):.0f} µs")
    print(f"Maximum difference from the CPU action: {max(errors):.1e}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    device = parser.parse_args().device
    transitions, factories = create_transitions(REPLAY_ROW_COUNT), {}
    # On a GPU, kernel launches dominate at these sizes, so the FLOP count is no useful bound.
    if device == "cpu":
        factories["Matmul bound"] = create_matmul_workload
    if find_spec("stable_baselines3"):
        factories["Stable-Baselines3"] = create_sb3_workload
    for label, settings in LEARNER_VARIANTS.items():
        factories[label] = partial(
            create_learner_workload, transitions=transitions, settings=settings
        )
    print(format_header("Hidden sizes; ms per update", *factories))
    for hidden_sizes in HIDDEN_SIZES:
        workloads = [
            create_workload(hidden_sizes, device) for create_workload in factories.values()
        ]
        cells = [f"{duration_ms:#.3g}" for duration_ms in time_workloads(workloads, device)]
        print_row("-".join(map(str, hidden_sizes)), *cells)
    if device == "cuda":
        measure_cuda_inference(transitions)


if __name__ == "__main__":
    main()
