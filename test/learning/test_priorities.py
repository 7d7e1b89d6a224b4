import numpy as np
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ddpg_ros.learning.replay.priorities import PriorityTree

SAMPLE_COUNT = 40_000


@settings(max_examples=40, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(
    sizes=st.lists(st.sampled_from([1, 7, 1024, 1025, 40_000]), min_size=1, max_size=3),
    errors=st.lists(st.floats(0, 1e4), min_size=1, max_size=12),
    alpha=st.floats(0.1, 1),
    beta=st.sampled_from([0.4, 1]),
)
def test_sampling_probability_is_proportional_to_priority(sizes, errors, alpha, beta):
    tree, expected, max_priority = PriorityTree(alpha, "cpu"), np.empty(0), 1.0
    for size in sizes:
        row_count = len(expected) + size
        tree.insert_rows(torch.arange(len(expected), row_count), 2 * row_count)
        expected = np.append(expected, [max_priority] * size)
        indices = np.unique(np.linspace(0, row_count - 1, len(errors)).astype(int))
        tree.set_errors(torch.tensor(indices), torch.tensor(errors[: len(indices)], dtype=float))
        expected[indices] = (np.array(errors[: len(indices)]) + 1e-6) ** alpha
        max_priority = max(max_priority, expected.max())
    sampled, importance = tree.sample_indices(SAMPLE_COUNT, beta, torch.Generator().manual_seed(0))
    assert sampled.max() < len(expected), "an unfilled index was sampled"
    counts = np.bincount(sampled, minlength=len(expected))
    distance = np.abs(np.cumsum(counts) / SAMPLE_COUNT - np.cumsum(expected) / expected.sum()).max()
    assert distance < 2.5 / SAMPLE_COUNT**0.5, "the Kolmogorov-Smirnov distance"
    weights = (len(expected) * expected[sampled] / expected.sum()) ** -beta
    np.testing.assert_allclose(importance[:, 0], weights / weights.max(), rtol=1e-5)
