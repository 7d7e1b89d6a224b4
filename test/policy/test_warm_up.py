import pytest

from ddpg_ros import Learner
from ddpg_ros.policy.backends.numpy import NumpyBackend
from ddpg_ros.policy.warm_up import warm_up_policy

from support.gpu import needs_gpu
from support.tasks import create_constant_weights, load_robot_task, write_function, write_robot_task

DEVICE_DEPENDENT_NETWORK = """
import torch

class Network(torch.nn.Linear):
    def forward(self, state):
        return super().forward(state) + state.is_cuda

def network(state_size, action_size):
    return Network(state_size, action_size)
"""


@pytest.mark.parametrize(("gain", "is_refused"), [(1, False), (0.9, True), (float("nan"), True)])
def test_warm_up_compares_device_with_cpu_even_for_zero_policy(monkeypatch, gain, is_refused):
    class ScaledBackend(NumpyBackend):
        def compute_action(self, inputs):
            return gain * super().compute_action(inputs)

    monkeypatch.setattr("ddpg_ros.policy.backends.cuda.CudaBackend", ScaledBackend)
    task = load_robot_task()
    reason = warm_up_policy(task, "cuda", create_constant_weights(task, 0))
    assert ("differs from the CPU's" in (reason or "")) == is_refused


@needs_gpu
@pytest.mark.parametrize("hidden", [[16], [256, 256], [1600, 1600]])
def test_cuda_passes_warm_up(hidden):
    task = load_robot_task({"learner.actor_hidden": hidden})
    assert warm_up_policy(task, "cuda", Learner(task).get_weights()) is None


@needs_gpu
def test_cuda_actor_refuses_activation_on_mismatch(processes, graph):
    keys = {"learner.actor_network": write_function("network", DEVICE_DEPENDENT_NETWORK)}
    actor = processes.start_node("ddpg_actor", write_robot_task(autostart=False), keys)
    assert not graph.change_actor_state("activate")
    assert "on cuda differs from the CPU's" in actor.output
