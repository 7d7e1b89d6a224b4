"""One gradient step of TD3 (Fujimoto et al., 2018). DDPG and Bi-Res-DDPG are presets of it.

Actions and their noise are in [-1, 1]. A value has one component for each reward component, so the
critics return tensors shaped (critics, rows, reward_size). A step never synchronises with a GPU.
"""

from copy import deepcopy
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from ddpg_ros.learning.networks import ActorCriticNetworks, MlpCritics
from ddpg_ros.learning.td3.optimiser import AdamOptimiser, list_parameters
from ddpg_ros.learning.td3.schedule import Coefficients, UpdatePlan
from ddpg_ros.learning.td3.user_losses import UserLoss
from ddpg_ros.policy.user_networks import iterate_non_norm_parameters
from ddpg_ros.task.schema.learner import LearnerSettings

Metrics = dict[str, Tensor]

_SATURATION_THRESHOLDS = {"tanh": 2.0, "softsign": 24.0, "clip": 1.0}
"""The actor output at which each squashing function reaches 0.96, or its bound."""
_TD3_BC_ALPHA = 2.5


class Batch(NamedTuple):
    """A batch of n-step transitions. `learner.auxiliary_loss` receives it."""

    state: Tensor
    """Normalised, not encoded; shaped (rows, input_size)."""
    action: Tensor
    reward: Tensor
    """The discounted sum over the steps, shaped (rows, reward_size)."""
    next_state: Tensor
    discount: Tensor
    """The factor on the value of `next_state`, shaped (rows, 1); 0 at a terminal state."""


class Td3:
    """The online and target networks, their optimisers, and the step that trains them."""

    def __init__(
        self,
        settings: LearnerSettings,
        networks: ActorCriticNetworks,
        reward_weights: list[float],
        generator: torch.Generator,
    ) -> None:
        self.online = networks
        self.targets = networks if settings.target_networks == "none" else deepcopy(networks)
        self._settings = settings
        self._has_user_code = settings.has_user_code
        self._generator = generator
        self._reward_weights = torch.tensor(reward_weights, device=generator.device).float()
        self._is_scalar_reward = reward_weights == [1]
        self._user_critic_loss = self._auxiliary_loss = None
        if settings.critic_loss not in ("mse", "huber"):
            self._user_critic_loss = UserLoss("critic_loss", settings.critic_loss, ("q", "target"))
        if reference := settings.auxiliary_loss:
            self._auxiliary_loss = UserLoss("auxiliary_loss", reference, ("networks", "batch"))

        self._coefficient_values = Coefficients()
        self.coefficients = {
            name: torch.zeros((), device=generator.device) for name in Coefficients._fields
        }
        self._actor_parameters = list_parameters(networks.actor)
        self._critic_parameters = list_parameters(networks.critics)
        self._encoder_and_critic_parameters = encoder_and_critic_parameters = list_parameters(
            networks.encoder, networks.critics
        )
        self._actor_optimiser = AdamOptimiser(
            (self._actor_parameters, self.coefficients["actor_learning_rate"])
        )
        self._critic_optimiser = AdamOptimiser(
            (encoder_and_critic_parameters[:-2], self.coefficients["critic_learning_rate"]),
            (encoder_and_critic_parameters[-2:], self.coefficients["critic_output_learning_rate"]),
        )
        self._decayed_weights = {
            parameter
            for name, parameter in iterate_non_norm_parameters(networks)
            # The biases of an ensemble have several dimensions too.
            if parameter.ndim > 1 and not name.endswith("bias")
        }

        self._online_tensors = self._list_averaged_tensors(networks)
        self._target_tensors = self._list_averaged_tensors(self.targets)
        policy = nn.Sequential(networks.encoder, networks.actor)
        self._anchor = deepcopy(policy).requires_grad_(False)
        """The trust region's centre: a moving average of the policy."""
        self._policy_tensors = list(policy.state_dict().values())
        self._anchor_tensors = list(self._anchor.state_dict().values())

    def set_coefficients(self, coefficients: Coefficients) -> None:
        """Write `coefficients` into the tensors that the following steps read."""
        if coefficients != self._coefficient_values:
            previous, self._coefficient_values = self._coefficient_values, coefficients
            tensors = self.coefficients.values()
            for tensor, old, new in zip(tensors, previous, coefficients, strict=True):
                if new != old:
                    tensor.fill_(new)

    def run_step(self, batch: Batch, plan: UpdatePlan, importance: Tensor | None = None) -> Metrics:
        """Do one gradient step, and return its metrics.

        With `importance` weights, shaped (rows, 1), the metrics have each row's `td_error`.
        """
        metrics = self.update_critics(batch, plan, importance)
        if plan.update_actor:
            metrics |= self.update_actor(batch, plan)
        if plan.update_anchor:
            anchor_tau = self.coefficients["anchor_tau"]
            polyak_update(self._anchor_tensors, self._policy_tensors, anchor_tau)
        if plan.update_targets:
            polyak_update(self._target_tensors, self._online_tensors, self.coefficients["tau"])
        return metrics

    def compute_target(self, batch: Batch, plan: UpdatePlan, sample_pair: bool = True) -> Tensor:
        """Return y = r + γ Q'(s', μ(s') + ε), shaped (rows, reward_size)."""
        settings, targets = self._settings, self.targets
        policy = targets if settings.target_networks == "both" else self.online
        # Inference mode is faster, but would break a user module that caches a tensor.
        with torch.no_grad() if self._has_user_code else torch.inference_mode():
            next_action = policy.compute_action(batch.next_state)
            if plan.target_noise_std:
                noise = next_action.new_empty(next_action.shape)
                noise.normal_(std=plan.target_noise_std, generator=self._generator)
                noise.clamp_(-settings.target_noise_clip, settings.target_noise_clip)
                next_action = noise.add_(next_action).clamp_(-1, 1)
            next_q = targets.compute_q(batch.next_state, next_action)
            next_q = (
                self._select_min(next_q, sample_pair) if plan.use_min_target else next_q.mean(0)
            )
        return batch.reward.addcmul(batch.discount, next_q)

    def update_critics(
        self, batch: Batch, plan: UpdatePlan, importance: Tensor | None = None
    ) -> Metrics:
        """Minimise the TD error of each critic. This also trains the encoder."""
        online = self.online
        target = self.compute_target(batch, plan)
        self._set_train_mode(("critics",) if plan.freeze_encoder else ("critics", "encoder"))
        q = online.compute_q(batch.state, batch.action)
        loss = self._compute_critic_loss(q, target, importance)
        metrics = {"q": q.detach()}
        error = None if importance is None else (q.detach() - target).abs()
        if residual_weight := self._settings.residual_weight:
            # Bi-Res-DDPG (Zhang et al., 2019): r + γ Q(s', μ(s')) against Q'(s, a).
            with torch.no_grad():
                next_action = online.compute_action(batch.next_state)
                target_q = self.targets.compute_q(batch.state, batch.action)
            next_q = online.compute_q(batch.next_state, next_action)
            backup = batch.reward + batch.discount * next_q
            loss = loss + residual_weight * self._compute_critic_loss(backup, target_q, importance)
            error = None if error is None else error + (backup.detach() - target_q).abs()
        metrics["critic_loss"] = loss.detach()
        if error is not None:
            metrics["td_error"] = (error @ self._reward_weights.abs()).amax(dim=0)
        parameters = (
            self._critic_parameters if plan.freeze_encoder else self._encoder_and_critic_parameters
        )
        return metrics | self._minimise_loss(loss, self._critic_optimiser, parameters, batch)

    def update_actor(self, batch: Batch, plan: UpdatePlan) -> Metrics:
        """Maximise Q(s, μ(s)), with behaviour cloning and regularisation."""
        settings, online, row_count = self._settings, self.online, len(batch.state)
        with torch.no_grad():
            state = online.encode_state(batch.state)
        self._set_train_mode(("actor",))
        output = online.actor(state)
        action = critic_input = online.squash(output)
        if settings.action_gradient_clip:
            limit = settings.action_gradient_clip / row_count
            critic_input = action.clone()
            critic_input.register_hook(lambda gradient: gradient.clamp(-limit, limit))  # type: ignore[no-untyped-call]
        critic_count = 1 if settings.actor_value == "first" else None
        q = self.weight_rewards(online.critics(state, critic_input, critic_count))
        loss = -q.mean()
        metrics = {"actor_loss": loss.detach()}
        if plan.first_cloned_row is not None:
            # TD3+BC (Fujimoto and Gu, 2021), with the scale on this term instead of on Q.
            rows = slice(plan.first_cloned_row, None)
            weight = self.coefficients["cloning_weight"] * q.detach().abs().mean() / _TD3_BC_ALPHA
            loss = loss + weight * functional.mse_loss(action[rows], batch.action[rows])
        if settings.action_l2:
            loss = loss + settings.action_l2 * action.square().sum() / row_count
        if plan.use_trust_region:
            loss = self._compute_trust_region_loss(loss, action, batch.state, plan.shrink_anchor)
        else:
            # Where the squashing function saturates, the gradient of Q vanishes.
            excess = functional.softshrink(output, _SATURATION_THRESHOLDS[settings.squash])
            loss = loss.addcmul(self.coefficients["saturation_penalty"], excess.square().mean())
        optimiser = self._actor_optimiser
        return metrics | self._minimise_loss(loss, optimiser, self._actor_parameters, batch)

    def _compute_critic_loss(self, q: Tensor, target: Tensor, importance: Tensor | None) -> Tensor:
        settings, target = self._settings, target.expand_as(q)
        reduction = "mean" if importance is None else "none"
        if self._user_critic_loss:
            losses = self._user_critic_loss.compute_loss(q, target, q.shape)
            loss = losses.mean() if importance is None else losses
        elif settings.critic_loss == "huber":
            loss = functional.huber_loss(q, target, reduction, settings.huber_threshold)
        else:
            loss = functional.mse_loss(q, target, reduction=reduction)
        return loss if importance is None else (importance * loss).mean()

    def _compute_trust_region_loss(
        self, loss: Tensor, action: Tensor, state: Tensor, shrink_anchor: bool
    ) -> Tensor:
        """Regress `action` on a point `radius` from the anchor's action, down the `loss` gradient.

        Only the gradient's direction is used, so the scale of the reward has no effect.
        """
        radius = self._settings.fine_tuning.radius
        (gradient,) = torch.autograd.grad(loss, action, materialize_grads=True)
        direction = gradient / gradient.square().mean().sqrt().clamp(min=1e-30)
        anchor = self.online.squash(self._anchor(state))
        if shrink_anchor:
            # In rare states the direction is noise, which would accumulate to a full residual.
            anchor = anchor * max(0, 1 - radius)
        return functional.mse_loss(action, (anchor - radius * direction).clamp(-1, 1))

    def _minimise_loss(
        self, loss: Tensor, optimiser: AdamOptimiser, parameters: list[Tensor], batch: Batch
    ) -> Metrics:
        """Update `parameters`. Adam skips all other parameters, which have no gradient."""
        settings, metrics = self._settings, {}
        if self._auxiliary_loss:
            auxiliary_loss = self._auxiliary_loss.compute_loss(self.online, batch, ())
            loss, metrics = loss + auxiliary_loss, {"auxiliary_loss": auxiliary_loss.detach()}
        if settings.weight_l2:
            weights = [parameter for parameter in parameters if parameter in self._decayed_weights]
            loss = loss + settings.weight_l2 / 2 * sum(weight.square().sum() for weight in weights)
        if loss.requires_grad and parameters:
            gradients = list(torch.autograd.grad(loss, parameters, allow_unused=True))
            if max_norm := settings.max_gradient_norm:
                defined = [gradient for gradient in gradients if gradient is not None]
                scale = (max_norm / nn.utils.get_total_norm(defined)).clamp(max=1)
                gradients = [
                    gradient if gradient is None else scale * gradient for gradient in gradients
                ]
            optimiser.apply_gradients(parameters, gradients)
        self._set_train_mode(())
        return metrics

    def _select_min(self, values: Tensor, sample_pair: bool) -> Tensor:
        """Return the minimum of two critics: that of all would fall with their number."""
        if len(values) > 2 and sample_pair:
            scores = torch.rand(len(values), generator=self._generator, device=values.device)
            values = values.index_select(0, scores.topk(2).indices)
        pair = values[:2]
        if self._is_scalar_reward:
            return pair.amin(dim=0)
        # All components come from one critic, so that the vector is a value of that critic.
        lower = self.weight_rewards(pair).min(dim=0, keepdim=True).indices
        return pair.take_along_dim(lower.unsqueeze(-1), dim=0)[0]

    def weight_rewards(self, values: Tensor) -> Tensor:
        """Reduce the last dimension of `values`, the reward components, by their weights."""
        return values.squeeze(-1) if self._is_scalar_reward else values @ self._reward_weights

    @torch.no_grad()
    def initialise_critic_output(self, batch: Batch, value_scale: float) -> None:
        """Scale the built-in critics' last layer, and set its bias from `batch`.

        Mean Q then equals `mean(reward) / (1 - mean(discount))`, which would otherwise take
        thousands of updates.
        """
        critics = self.online.critics
        if isinstance(critics, MlpCritics):
            for parameter in critics.layers[-1].parameters():
                parameter.mul_(value_scale)
            mean_value = batch.reward.mean(dim=0) / (1 - batch.discount.mean()).clamp(min=1e-3)
            q = self.online.compute_q(batch.state, batch.action)
            critics.layers[-1].bias.add_(mean_value - q.mean(dim=1, keepdim=True))
            polyak_update(self._target_tensors, self._online_tensors, 1.0)

    def reset_actor_state(self) -> None:
        """After new weights are loaded, clear all state that refers to the previous ones."""
        polyak_update(self._target_tensors, self._online_tensors, 1.0)
        polyak_update(self._anchor_tensors, self._policy_tensors, 1.0)
        for tensor in self._actor_optimiser.get_tensors().values():
            tensor.zero_()

    def get_tensors(self) -> dict[str, Tensor]:
        """Return all trained state by checkpoint name. Writing to the tensors restores it."""
        groups: dict[str, dict[Any, Tensor]] = {
            "online": self.online.state_dict(),
            "targets": dict(enumerate(self._target_tensors)),
            "anchor": dict(enumerate(self._anchor_tensors)),
            "actor_optimiser": self._actor_optimiser.get_tensors(),
            "critic_optimiser": self._critic_optimiser.get_tensors(),
        }
        return {
            f"{group}/{name}": groups[group][name] for group in groups for name in groups[group]
        }

    def _set_train_mode(self, names: tuple[str, ...]) -> None:
        """Enable a user's dropout and batch statistics only in the modules in `names`."""
        if self._has_user_code:
            for name, module in self.online.named_children():
                module.train(name in names)

    def _list_averaged_tensors(self, networks: ActorCriticNetworks) -> list[Tensor]:
        """Return the tensors of the modules that have a target; a shared one is listed once."""
        module_count = {"none": 0, "critics": 2, "both": 3}[self._settings.target_networks]
        modules = nn.ModuleList([networks.encoder, networks.critics, networks.actor][:module_count])
        return [tensor.detach() for tensor in (*modules.parameters(), *modules.buffers())]


def polyak_update(targets: list[Tensor], sources: list[Tensor], tau: Tensor | float) -> None:
    """Set each target to `(1 - tau) * target + tau * source`. Integer tensors are copied."""
    for target, source in zip(targets, sources, strict=True):
        if target.is_floating_point():
            target.lerp_(source, tau)
        else:
            target.copy_(source)
