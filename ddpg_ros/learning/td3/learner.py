"""The learner of the DDPG family: it feeds sampled batches to the gradient step in `update`."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from operator import methodcaller

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from ddpg_ros.arrays import Array, ArrayDict
from ddpg_ros.data.interleaved import InterleavedTransitions
from ddpg_ros.data.transitions import Source, Transitions
from ddpg_ros.errors import InputError
from ddpg_ros.learning.base import BaseLearner, Counters
from ddpg_ros.learning.networks import ActorCriticNetworks
from ddpg_ros.learning.replay.batch import ReplayBatch, map_tensors
from ddpg_ros.learning.replay.hindsight import RelabellingCache
from ddpg_ros.learning.replay.sampler import ReplaySampler
from ddpg_ros.learning.td3.schedule import (
    ReplaySummary,
    UpdatePlan,
    get_value_scale,
    schedule_update,
    should_use_min_target,
)
from ddpg_ros.learning.td3.update import Batch, Metrics, Td3
from ddpg_ros.policy.backends.cuda_graph import CudaGraph
from ddpg_ros.policy.backends.device import select_device
from ddpg_ros.policy.weights import Architecture, Weights
from ddpg_ros.task.schema.task import Task

_ONLINE_SOURCES = [Source.POLICY, Source.TAKEOVER]


class Learner(BaseLearner):
    """Trains TD3, DDPG or Bi-Res-DDPG. It sets torch's thread count to `learner.threads`."""

    def __init__(self, task: Task, weights: Weights | None = None) -> None:
        """Create a learner for `task`, from scratch or starting from `weights`."""
        super().__init__(task, weights)
        settings, spec = task.learner, self.spec
        if settings.is_ars:
            raise InputError("learner.algorithm is ars: use ddpg_ros.ArsLearner")
        # With small networks and a busy core, torch's default of all cores is many times slower.
        torch.set_num_threads(settings.threads)
        self._device = select_device(task.device)
        self._generator = torch.Generator(self._device).manual_seed(task.seed)
        if settings.has_user_code:
            # User modules sample from the global generator.
            torch.manual_seed(task.seed)
        self._architecture = (
            weights.architecture if weights else Architecture.from_settings(settings)
        )
        self._networks = ActorCriticNetworks(spec, self._architecture, settings, self._generator)
        reward_signs = np.sign(spec.reward_weights).tolist()
        self._td3 = Td3(settings, self._networks, reward_signs, self._generator)
        self.replay = ReplaySampler(task, spec, self._device)
        # A graph would not repeat the Python side effects of user code.
        self._uses_graphs = self._device == "cuda" and not settings.has_user_code
        self._graphs: dict[object, CudaGraph[Metrics]] = {}
        self._graph_allocation = self.replay.allocation
        self._metrics: Metrics = {}
        if weights is not None:
            self._start_fine_tuning(weights)

    @property
    def owed_updates(self) -> int:
        """The number of updates that `learner.updates_per_step` allows now."""
        is_idle = self.warming_up or self.counters.frozen
        return 0 if is_idle else max(0, int(self.counters.update_credit + 1e-6))

    @property
    def replay_length(self) -> int:
        """The number of rows in the replay buffer, hindsight copies included."""
        return len(self.replay.buffer)

    def insert_transitions(self, block: InterleavedTransitions) -> ArrayDict:
        return self.replay.insert_transitions(block)

    def update(self, offline: bool = False) -> None:
        """Do one update; see `train`."""
        self.train(1, offline)

    def train(
        self, updates: int, offline: bool = False, *, interrupted: Callable[[], bool] = bool
    ) -> None:
        """Do `updates` gradient steps, whether or not they are owed.

        Args:
            updates: The number of steps. One call is faster than `update` in a loop.
            offline: Use TD3+BC on all data, and leave `owed_updates` unchanged.
            interrupted: Called before each step; if it returns true, the rest are skipped.
        """
        if updates <= 0:
            return
        if not self.replay_length:
            raise InputError("the replay buffer is empty: call add(transitions) first")
        settings, counters, replay = self._settings, self.counters, self.replay
        summary = ReplaySummary(
            replay.has_terminal_states,
            replay.value_scale.estimate_scale(),
            replay.demonstration_row_count,
        )
        favour_recent = settings.favour_recent and not (offline or counters.pretrained)
        is_residual = self.spec.base is not None
        batches = self._prefetch_batches(updates, favour_recent)
        for _ in range(updates):
            if interrupted():
                return
            plan, coefficients = schedule_update(settings, counters, summary, offline, is_residual)
            self._td3.set_coefficients(coefficients)
            if not counters.updates and not counters.critics_pretrained:
                batch = next(self._prefetch_batches(1, favour_recent))
                value_scale = get_value_scale(settings, counters, summary)
                self._td3.initialise_critic_output(batch, value_scale)
            if self._uses_graphs:
                step = partial(self._sample_and_update, plan, favour_recent)
                self._metrics |= self._get_graph((plan, favour_recent)).run_function(step)
            elif settings.prioritised:
                self._metrics |= self._sample_and_update(plan, favour_recent)
            else:
                self._metrics |= self._td3.run_step(next(batches), plan)
            counters.updates += 1
            counters.policy_version += 1
            counters.update_credit -= not offline

    def metrics(self) -> dict[str, float]:
        metrics = dict(self._metrics)
        if "q" in metrics:
            q = self._td3.weight_rewards(metrics["q"])
            metrics |= {"q": q.mean(), "q_min": q.min(), "q_max": q.max()}
        return {name: float(value) for name, value in metrics.items()}

    def q_values(self, transitions: Transitions, command: ArrayLike | None = None) -> Array:
        """Return the values of each row's command, or of `command`, in the reward's units.

        The result is shaped (critics, rows, reward_size).
        """
        if command is not None:
            shape = transitions.command.shape
            try:
                commands = np.broadcast_to(np.asarray(command, np.float64), shape)
            except ValueError:
                raise InputError(f"command should be broadcastable to the shape {shape}") from None
            transitions = replace(transitions, command=commands, action=None)
        return self._unscale_values(self._compute_q(self._convert_transitions(transitions)))

    def td_errors(self, transitions: Transitions) -> Array:
        """Return each row's noise-free one-step target minus its value, shaped like `q_values`."""
        batch = self._convert_transitions(transitions)
        plan = UpdatePlan(should_use_min_target(self._settings, self.replay.has_terminal_states))
        target = self._td3.compute_target(batch, plan, sample_pair=False)
        return self._unscale_values(target - self._compute_q(batch))

    def get_weights(self) -> Weights:
        tensors = self._networks.get_policy_modules().state_dict()
        arrays = {name: _copy_to_numpy(tensor) for name, tensor in tensors.items()}
        self._require_finite_arrays(arrays.values())
        mean, scale = self._get_mean_and_scale()
        return Weights(self.spec, self._architecture, arrays, mean, scale, self._get_origin())

    def set_critics(self, weights: Weights, state: Mapping[str, Array]) -> None:
        """Load critics, encoder and normaliser from another learner's `get_weights` and `state`."""
        weights.check_compatibility(self.spec)
        if weights.spec.reward_weights != self.spec.reward_weights:
            raise InputError(
                f"the critics are for reward.weights {weights.spec.reward_weights}, "
                f"not {self.spec.reward_weights}"
            )
        statistics = weights.mean, weights.scale
        if self.counters.pretrained and not np.array_equal(statistics, self._get_mean_and_scale()):
            raise InputError("the critics and the policy have different normalisers")
        self._load_tensors(state, ("online/critics.", "online/encoder."))
        # Networks are valid only with the normaliser that they were trained with.
        self._networks.normaliser.set_statistics(*statistics)
        self._td3.reset_actor_state()
        self.counters.critics_pretrained = self.counters.normaliser_frozen = True
        self.counters.policy_version += 1

    def set_hindsight_cache(self, cache: RelabellingCache) -> None:
        if self.replay.hindsight:
            self.replay.hindsight.cache = cache

    def state(self) -> ArrayDict:
        state = {name: _copy_to_numpy(tensor) for name, tensor in self._td3.get_tensors().items()}
        self._require_finite_arrays(state.values())
        state[f"generator/{self._device}"] = _copy_to_numpy(self._generator.get_state())
        state["has_terminal_states"] = np.array(self.replay.has_terminal_states)
        if priorities := self.replay.buffer.priorities:
            indices = self.replay.buffer.get_newest_indices(self.replay_length)
            state["greatest_priority"] = _copy_to_numpy(priorities.max_priority)
            state["priorities"] = _copy_to_numpy(priorities.get_priorities(indices))
        return state | super().state()

    def restore_state(self, counters: Counters, state: Mapping[str, Array]) -> None:
        self._load_tensors(state, ("",))
        # CPU and CUDA generators are incompatible; on another device the seed applies again.
        if (generator_state := state.get(f"generator/{self._device}")) is not None:
            self._generator.set_state(torch.tensor(generator_state))
        self.replay.has_terminal_states = bool(state["has_terminal_states"])
        super().restore_state(counters, state)

    def restore_replay_state(self, state: Mapping[str, Array]) -> None:
        saved, buffer = state.get("priorities", np.empty(0)), self.replay.buffer
        if buffer.priorities and len(indices := buffer.get_newest_indices(len(saved))):
            buffer.priorities.max_priority.fill_(float(state["greatest_priority"]))
            priorities = torch.tensor(saved[-len(indices) :], device=self._device)
            buffer.priorities.set_priorities(indices, priorities)

    def _prefetch_batches(self, count: int, favour_recent: bool) -> Iterator[Batch]:
        """Yield `count` batches. Sampling and normalising many at once is faster on the CPU."""
        for start in range(0, count, self.replay.max_batch_count):
            chunk_size = min(count - start, self.replay.max_batch_count)
            sample = self.replay.sample_batches(chunk_size, self._generator, favour_recent)
            yield from map(Batch, *self._normalise_batch(sample.batches))

    def _sample_and_update(self, plan: UpdatePlan, favour_recent: bool) -> Metrics:
        exponent = self._td3.coefficients["importance_exponent"]
        sample = self.replay.sample_batches(1, self._generator, favour_recent, exponent)
        batch = Batch(*(tensor[0] for tensor in self._normalise_batch(sample.batches)))
        metrics = self._td3.run_step(batch, plan, sample.importance)
        if priorities := self.replay.buffer.priorities:
            priorities.set_errors(sample.indices, metrics.pop("td_error")[: len(sample.indices)])
        return metrics

    def _get_graph(self, key: object) -> CudaGraph[Metrics]:
        if (allocation := self.replay.allocation) != self._graph_allocation:
            # The graphs hold the addresses of the previous replay tensors.
            self._graphs, self._graph_allocation = {}, allocation
        if key not in self._graphs:
            self._graphs[key] = CudaGraph(self._generator)
        return self._graphs[key]

    def _replace_policy(self, weights: Weights) -> None:
        weights.check_compatibility(self.spec)
        actual = weights.spec.input_size, weights.architecture
        expected = self.spec.input_size, self._architecture
        if actual != expected:
            raise InputError(f"the weights are for the network {actual}, not {expected}")
        self._networks.load_weights(weights)
        self._td3.reset_actor_state()

    def _on_transitions(self, transitions: Transitions) -> None:
        counters = self.counters
        if counters.frozen:
            return
        online_count = int(np.isin(transitions.source, _ONLINE_SOURCES).sum())
        updates_per_step = self._settings.get_update_rates(counters.pretrained).updates_per_step
        counters.online_transitions += online_count
        counters.update_credit += online_count * updates_per_step
        if not counters.normaliser_frozen:
            self._networks.normaliser.set_statistics(*self._normaliser.compute_mean_and_scale())
        if not self.warming_up:
            # One version for each transition since the warm-up, however they were batched.
            since_warm_up = counters.transitions - self._warmup_steps + 1
            count = len(transitions)
            counters.policy_version += count if counters.updates else min(count, since_warm_up)

    def _convert_transitions(self, transitions: Transitions) -> Batch:
        transitions.validate_columns(self.spec)
        rows = self.replay.converter.convert_transitions(transitions)
        return self._normalise_batch(map_tensors(methodcaller("to", self._device), rows))

    def _normalise_batch(self, rows: ReplayBatch) -> Batch:
        normaliser = self._networks.normaliser
        state, next_state = normaliser(rows.observations), normaliser(rows.next_observations)
        return Batch(state, rows.action, rows.reward, next_state, rows.discount)

    @torch.no_grad()
    def _compute_q(self, batch: Batch) -> Tensor:
        return self._networks.compute_q(batch.state, batch.action)

    def _unscale_values(self, values: Tensor) -> Array:
        unscaled: Array = _copy_to_numpy(values) / self.replay.converter.reward_scale
        return unscaled

    def _load_tensors(self, state: Mapping[str, Array], prefixes: tuple[str, ...]) -> None:
        tensors = self._td3.get_tensors()
        names = [name for name in tensors if name.startswith(prefixes)]
        for name in names:
            if name not in state or state[name].shape != tensors[name].shape:
                raise InputError(
                    f"the tensor '{name}' is missing or does not have the shape "
                    f"{tuple(tensors[name].shape)}"
                )
        for name in names:
            tensors[name].copy_(torch.tensor(state[name]))

    def _get_mean_and_scale(self) -> tuple[Array, Array]:
        normaliser = self._networks.normaliser
        return _copy_to_numpy(normaliser.mean), _copy_to_numpy(normaliser.scale)


def _copy_to_numpy(tensor: Tensor) -> Array:
    return tensor.detach().to("cpu", copy=True).numpy()
