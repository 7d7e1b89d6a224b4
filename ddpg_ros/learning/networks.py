"""The networks that an actor-critic learner trains: a policy and its critics."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ddpg_ros.data.spec import TaskSpec
from ddpg_ros.errors import InputError
from ddpg_ros.policy.networks import Mlp, PolicyNetwork
from ddpg_ros.policy.user_networks import create_user_module
from ddpg_ros.policy.weights import Architecture
from ddpg_ros.task.schema.learner import LearnerSettings


class MlpCritics(Mlp):
    """The built-in critics: an ensemble of MLPs, evaluated by batched matrix products."""

    def __init__(
        self, widths: Sequence[int], settings: LearnerSettings, generator: torch.Generator
    ) -> None:
        activation = settings.critic_activation or settings.activation
        super().__init__(widths, activation, settings.layer_norm, generator, settings.critics)
        self._critic_count = settings.critics

    def forward(self, state: Tensor, action: Tensor, count: int | None = None) -> Tensor:  # type: ignore[override]
        """Return the values of the first `count` critics, shaped (count, rows, reward_size)."""
        inputs = torch.cat([state, action], dim=1)
        return super().forward(inputs.expand(count or self._critic_count, -1, -1), count)


class UserCritics(nn.ModuleList):
    """One module of `learner.critic_network` for each critic."""

    def forward(self, state: Tensor, action: Tensor, count: int | None = None) -> Tensor:
        """Return the values of the first `count` critics, shaped (count, rows, reward_size)."""
        return torch.stack([critic(state, action) for critic in list(self)[:count]])


class ActorCriticNetworks(PolicyNetwork):
    """A policy network with `critics`, which read the encoder's output and an action."""

    def __init__(
        self,
        spec: TaskSpec,
        architecture: Architecture,
        settings: LearnerSettings,
        generator: torch.Generator,
    ) -> None:
        super().__init__(spec, architecture, settings, generator)
        self._has_encoder = settings.encoder is not None
        input_sizes = [self.state_size, spec.action_size]
        self.critics: MlpCritics | UserCritics
        if reference := settings.critic_network:
            arguments = {
                "state_size": self.state_size,
                "action_size": spec.action_size,
                "reward_size": spec.reward_size,
            }
            self.critics = UserCritics(
                create_user_module(
                    "critic_network", reference, arguments, input_sizes, spec.reward_size
                )[0]
                for _ in range(settings.critics)
            )
        else:
            widths = [sum(input_sizes), *settings.critic_hidden, spec.reward_size]
            self.critics = MlpCritics(widths, settings, generator)
        self.to(generator.device).eval()
        if spec.base:
            self._zero_actor_output()

    def encode_state(self, state: Tensor) -> Tensor:
        """Map normalised inputs to the input of the actor and the critics."""
        encoded: Tensor = self.encoder(state) if self._has_encoder else state
        return encoded

    def compute_q(self, state: Tensor, action: Tensor) -> Tensor:
        """Map normalised inputs and actions to values shaped (critics, rows, reward_size)."""
        q: Tensor = self.critics(self.encode_state(state), action)
        return q

    def compute_action(self, state: Tensor) -> Tensor:
        """Map normalised inputs, shaped (rows, input_size), to actions in [-1, 1]."""
        return self.squash(self.actor(self.encode_state(state)))

    @torch.no_grad()
    def _zero_actor_output(self) -> None:
        """Zero the actor's output layer, so that the initial residual is zero."""
        for parameter in list(self.actor.parameters())[-2:]:
            parameter.zero_()
        if self.compute_action(torch.ones_like(self.normaliser.mean)[None]).any():
            raise InputError("learner.actor_network: with a `base` it must end in a linear layer")
