"""A policy's parameters as named arrays, with the metadata that inference needs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np
from pydantic import Field, PositiveInt

from ddpg_ros.arrays import Array, ArrayDict
from ddpg_ros.data.record import Record
from ddpg_ros.data.spec import TaskSpec
from ddpg_ros.errors import InputError
from ddpg_ros.task.schema.learner import Activation, LearnerSettings, Squash

LAYER_NORM_EPSILON = 1e-5


class Origin(Record):
    """The run, and the point in it, at which weights were copied."""

    run: str = ""
    start: int = Field(default=0, ge=0)
    """The learner's start count. A later start supersedes every version of an earlier one."""
    version: int = Field(default=0, ge=0, lt=2**63)
    transitions: int = Field(default=0, ge=0)
    warming_up: bool = False
    pretrained: bool = False
    """The run started from a policy, which also acts during the warm-up."""
    returns: list[float] = []
    """The episode returns of the evaluation that made this the run's best policy."""

    @property
    def mean_return(self) -> float | None:
        return fmean(self.returns) if self.returns else None

    @property
    def order(self) -> tuple[int, int]:
        """The sort key of one run's weights, oldest first."""
        return self.start, self.version


class Architecture(Record):
    """The structure of a policy network: an optional encoder, an actor and a squashing function."""

    hidden_sizes: tuple[PositiveInt, ...] = Field(default=(), max_length=999)
    """The widths of the built-in actor's hidden layers."""
    activation: Activation
    layer_norm: bool = True
    squash: Squash = "tanh"
    input_limit: float | None = Field(default=10.0, gt=0)
    """Normalised inputs are clipped to ± this, which limits the effect of an outlier."""
    encoder: str | None = None
    """The name of a user function. It is compared with the task's, and never imported."""
    actor_network: str | None = None

    @classmethod
    def from_settings(cls, settings: LearnerSettings) -> "Architecture":
        """Return the architecture of a new policy."""
        return cls(
            hidden_sizes=() if settings.actor_network else tuple(settings.actor_hidden),
            activation=settings.activation,
            layer_norm=settings.layer_norm,
            squash=settings.squash,
            encoder=settings.encoder and settings.encoder.rpartition(":")[2],
            actor_network=settings.actor_network and settings.actor_network.rpartition(":")[2],
        )

    @property
    def is_built_in(self) -> bool:
        return not (self.encoder or self.actor_network)

    @property
    def layer_count(self) -> int:
        """The number of linear layers of the built-in actor; 0 with a user's actor."""
        return 0 if self.actor_network else len(self.hidden_sizes) + 1

    @property
    def layer_tensor_names(self) -> list[str]:
        """The names of the built-in actor's weights and biases, from input to output."""
        indices = range(self.layer_count)
        return [f"actor.layer{index}.{part}" for index in indices for part in ("weight", "bias")]

    def get_layer_shapes(self, state_size: int, action_size: int) -> dict[str, tuple[int, ...]]:
        """Return the shape of each of `layer_tensor_names`. A weight is (inputs, outputs)."""
        widths = [state_size, *self.hidden_sizes, action_size]
        layers = zip(widths, widths[1:], strict=False)
        shapes = [shape for layer in layers for shape in (layer, layer[1:])]
        return dict(zip(self.layer_tensor_names, shapes, strict=False))

    def check_user_networks(self, settings: LearnerSettings | None) -> None:
        """Raise InputError unless `settings` name the same user networks as this architecture."""
        for key in "encoder", "actor_network":
            actual = getattr(self, key)
            expected = getattr(Architecture.from_settings(settings), key) if settings else None
            if actual != expected:
                description = f"the user's {key} '{actual}'" if actual else f"no user {key}"
                raise InputError(
                    f"the policy has {description}, "
                    f"but learner.{key} of the task is {expected or 'not set'}"
                )


@dataclass(frozen=True, eq=False)
class Weights:
    """A complete policy. Construction raises InputError for missing or non-finite arrays."""

    spec: TaskSpec
    architecture: Architecture
    tensors: ArrayDict
    """The state dict of the encoder and the actor, under `encoder.` and `actor.`."""
    mean: Array
    """With `scale`, shaped (input_size,): a normalised input is `(input - mean) * scale`."""
    scale: Array
    origin: Origin

    def __post_init__(self) -> None:
        spec, architecture = self.spec, self.architecture
        names = architecture.layer_tensor_names
        if missing := [name for name in names if name not in self.tensors]:
            raise InputError(f"the tensor {missing[0]} is missing")
        state_size = spec.input_size
        if architecture.encoder and names and self.tensors[names[0]].ndim:
            state_size = len(self.tensors[names[0]])
        shapes = architecture.get_layer_shapes(state_size, spec.action_size)
        shapes |= dict.fromkeys(("mean", "scale"), (spec.input_size,))
        arrays = self.tensors | {"mean": self.mean, "scale": self.scale}
        for name, shape in shapes.items():
            if arrays[name].shape != shape or 0 in shape:
                raise InputError(
                    f"the layers do not map {spec.format_summary()}: "
                    f"{name} has the shape {arrays[name].shape}, expected {shape}"
                )
            if arrays[name].dtype != np.float32:
                raise InputError(f"the weights are not float32: {name} is {arrays[name].dtype}")
        for name, values in arrays.items():
            if not np.isfinite(values).all():
                raise InputError(f"the weights are not finite: {name} contains NaN or inf")

    @classmethod
    def from_tensors(
        cls, spec: TaskSpec, architecture: Architecture, tensors: ArrayDict
    ) -> "Weights":
        """Return weights with an identity normaliser that belong to no run."""
        ones = np.ones(spec.input_size, np.float32)
        return cls(spec, architecture, tensors, np.zeros_like(ones), ones, Origin())

    @classmethod
    def create_zeros(cls, spec: TaskSpec, architecture: Architecture) -> "Weights":
        """Return a built-in network whose action is always zero."""
        shapes = architecture.get_layer_shapes(spec.input_size, spec.action_size)
        zeros = {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
        return cls.from_tensors(spec, architecture, zeros)

    def check_compatibility(self, task: TaskSpec) -> None:
        """Raise InputError unless the policy can control a task with the spec `task`."""
        if mismatch := self.spec.find_mismatch(task):
            raise InputError(f"the policy's layout does not fit the task: {mismatch}")

    def count_parameters(self, names: Sequence[str]) -> int:
        """Return the total size of the tensors in `names`."""
        return sum(self.tensors[name].size for name in names)

    def add_offset(self, offset: Array, names: Sequence[str]) -> "Weights":
        """Return a copy with `offset`, shaped (count_parameters(names),), added to `names`."""
        tensors, start = dict(self.tensors), 0
        for name in names:
            values = tensors[name]
            tensor_offset = offset[start : start + values.size].reshape(values.shape)
            tensors[name] = (values + tensor_offset).astype(values.dtype)
            start += values.size
        return replace(self, tensors=tensors)
