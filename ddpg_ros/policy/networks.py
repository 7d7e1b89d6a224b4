"""The torch modules of a policy. Training, torch inference and export all use them."""

from collections.abc import Callable, Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from ddpg_ros.arrays import Array
from ddpg_ros.data.spec import TaskSpec
from ddpg_ros.errors import InputError
from ddpg_ros.policy.user_networks import create_user_module
from ddpg_ros.policy.weights import LAYER_NORM_EPSILON, Architecture, Weights
from ddpg_ros.task.schema.learner import LearnerSettings

_OUTPUT_LAYER_GAIN = 0.1
"""Initial actions are then near the centre of the bounds, and initial values near zero."""


def get_activation(name: str) -> Callable[[Tensor], Tensor]:
    """Return the torch function of an activation or a squashing function."""
    activation: Callable[[Tensor], Tensor] = getattr(functional, name.replace("clip", "hardtanh"))
    return activation


class LinearParameters(nn.Module):
    """The weight, shaped (inputs, outputs), and the bias of a layer or of an ensemble of layers."""

    def __init__(
        self,
        input_size: int,
        output_size: int,
        ensemble_size: int | None,
        gain: float,
        generator: torch.Generator,
    ) -> None:
        """Initialise like `torch.nn.Linear`, multiplied by `gain`."""
        super().__init__()

        def sample_parameter(*shape: int) -> nn.Parameter:
            uniform = torch.rand(shape, generator=generator, device=generator.device)
            return nn.Parameter((2 * uniform - 1) / input_size**0.5 * gain)

        ensemble_shape = (ensemble_size,) if ensemble_size else ()
        self.weight = sample_parameter(*ensemble_shape, input_size, output_size)
        self.bias = sample_parameter(*ensemble_shape, *(1,) * len(ensemble_shape), output_size)


class Mlp(nn.Module):
    """A multilayer perceptron with the layers `layer0`, `layer1`, ..., or an ensemble of them."""

    def __init__(
        self,
        widths: Sequence[int],
        activation: str,
        layer_norm: bool,
        generator: torch.Generator,
        ensemble_size: int | None = None,
    ) -> None:
        """`widths` lists the input size, the hidden sizes and the output size."""
        super().__init__()
        self.layers: list[LinearParameters] = []
        for index, sizes in enumerate(zip(widths, widths[1:], strict=False)):
            gain = _OUTPUT_LAYER_GAIN if index == len(widths) - 2 else 1.0
            self.layers.append(LinearParameters(*sizes, ensemble_size, gain, generator))
            self.add_module(f"layer{index}", self.layers[-1])
        self._activate = torch.relu_ if activation == "relu" else get_activation(activation)
        # LayerNorm has no trainable terms, but the CPU kernel is vectorised only if it gets them.
        self._norm_terms = [
            (torch.ones(size, device=generator.device), torch.zeros(size, device=generator.device))
            for size in (widths[1:-1] if layer_norm else ())
        ]
        # A list, since looking up a module's parameters is measurable at these sizes.
        self._layer_tensors: list[tuple[Tensor, Tensor]] = [
            (layer.weight, layer.bias) for layer in self.layers
        ]
        self._multiply_add = torch.baddbmm if ensemble_size else torch.addmm

    def forward(self, x: Tensor, member_count: int | None = None) -> Tensor:
        """Map (rows, inputs) to (rows, outputs); an ensemble has its members as a leading axis.

        With `member_count`, only that many members of an ensemble are evaluated.
        """
        layers = self._layer_tensors
        if member_count:
            layers = [(weight[:member_count], bias[:member_count]) for weight, bias in layers]
        for index, (weight, bias) in enumerate(layers[:-1]):
            x = self._multiply_add(bias, x, weight)
            if self._norm_terms:
                scale, shift = self._norm_terms[index]
                x = torch.layer_norm(x, scale.shape, scale, shift, LAYER_NORM_EPSILON)
            x = self._activate(x)
        weight, bias = layers[-1]
        if weight.shape[-1] == 1:
            # On a CPU, the matrix products for a single output and its gradients are slower.
            return (x * weight.mT).sum(dim=-1, keepdim=True) + bias
        return self._multiply_add(bias, x, weight)


class InputNormaliser(nn.Module):
    """Flattens, concatenates and normalises a policy's named inputs."""

    mean: Tensor
    scale: Tensor

    def __init__(self, spec: TaskSpec, limit: float | None) -> None:
        super().__init__()
        self._ranks = {observation.name: len(observation.shape) for observation in spec.inputs}
        self._limit = limit
        self.register_buffer("mean", torch.zeros(spec.input_size), persistent=False)
        self.register_buffer("scale", torch.ones(spec.input_size), persistent=False)

    def set_statistics(self, mean: Array, scale: Array) -> None:
        """Copy `mean` and `scale` in place, so that a captured CUDA graph reads the new values."""
        self.mean.copy_(torch.tensor(mean))
        self.scale.copy_(torch.tensor(scale))

    def forward(self, inputs: Mapping[str, Tensor]) -> Tensor:
        """Map tensors shaped (..., *shape) to one shaped (..., input_size)."""
        columns = [inputs[name].flatten(-rank).float() for name, rank in self._ranks.items()]
        x = columns[0] if len(columns) == 1 else torch.cat(columns, dim=-1)
        x = (x - self.mean) * self.scale
        return x.clamp(-self._limit, self._limit) if self._limit else x


class PolicyNetwork(nn.Module):
    """Normaliser, encoder, actor and squashing function."""

    def __init__(
        self,
        spec: TaskSpec,
        architecture: Architecture,
        settings: LearnerSettings | None,
        generator: torch.Generator,
    ) -> None:
        """Create a randomly initialised network in evaluation mode, on the device of `generator`.

        User modules are created only from `settings`, never from the names in `architecture`.
        """
        super().__init__()
        architecture.check_user_networks(settings)
        self.normaliser = InputNormaliser(spec, architecture.input_limit)
        self.encoder: nn.Module = nn.Identity()
        self.state_size = spec.input_size
        """The width of the encoder's output."""
        if settings and settings.encoder:
            self.encoder, self.state_size = create_user_module(
                "encoder", settings.encoder, {"input_size": spec.input_size}, [spec.input_size]
            )
        self.actor: nn.Module
        if settings and settings.actor_network:
            sizes = {"state_size": self.state_size, "action_size": spec.action_size}
            self.actor, _ = create_user_module(
                "actor_network", settings.actor_network, sizes, [self.state_size], spec.action_size
            )
        else:
            widths = [self.state_size, *architecture.hidden_sizes, spec.action_size]
            self.actor = Mlp(widths, architecture.activation, architecture.layer_norm, generator)
        self.squash = get_activation(architecture.squash)
        self.to(generator.device).eval()

    @classmethod
    def from_weights(
        cls, weights: Weights, settings: LearnerSettings | None = None, device: str = "cpu"
    ) -> "PolicyNetwork":
        """Return the network of `weights`. User networks need the task's learner `settings`."""
        # Initialising user modules must not advance the generator of the learner's dropout.
        with torch.random.fork_rng(devices=[]):
            network = cls(weights.spec, weights.architecture, settings, torch.Generator(device))
        network.load_weights(weights)
        return network

    def get_policy_modules(self) -> nn.ModuleDict:
        """Return the modules whose state dict is `Weights.tensors`."""
        return nn.ModuleDict({"encoder": self.encoder, "actor": self.actor})

    def load_weights(self, weights: Weights) -> None:
        """Copy the tensors and the normaliser of `weights` in place."""
        try:
            self.get_policy_modules().load_state_dict(
                {name: torch.tensor(values) for name, values in weights.tensors.items()}
            )
        except RuntimeError as error:
            cause = " ".join(str(error).split()[6:])
            raise InputError(f"the weights do not fit the user's network: {cause:.300}") from None
        self.normaliser.set_statistics(weights.mean, weights.scale)

    def forward(self, inputs: Mapping[str, Tensor]) -> Tensor:
        """Map inputs shaped (rows, *shape) to actions in [-1, 1], shaped (rows, action_size)."""
        return self.squash(self.actor(self.encoder(self.normaliser(inputs))))
