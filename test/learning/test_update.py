"""Compares the gradient step with an independent calculation in float64."""

import numpy as np
import pytest
import torch

from ddpg_ros.data.spec import ObservationSpec, TaskSpec
from ddpg_ros.learning.networks import ActorCriticNetworks
from ddpg_ros.learning.td3.schedule import Coefficients, UpdatePlan
from ddpg_ros.learning.td3.update import Batch, Td3
from ddpg_ros.policy.weights import Architecture
from ddpg_ros.task.schema.learner import LearnerSettings

from support.tasks import write_function

ROW_COUNT = 6
MEAN_PLAN = UpdatePlan()
MIN_PLAN = UpdatePlan(use_min_target=True)
ACTIVATIONS = {"elu": lambda x: torch.where(x > 0, x, x.exp() - 1), "tanh": torch.tanh}
SQUASHES = {
    "tanh": (torch.tanh, 2),
    "softsign": (lambda x: x / (1 + x.abs()), 24),
    "clip": (lambda x: x.clamp(-1, 1), 1),
}
SHARED_SETTINGS = [
    {},
    {"critics": 1},
    {"critics": 5},
    {"reward_weights": (1.0, 0.0, -2.0)},
    {"layer_norm": False, "critic_activation": "tanh"},
    {"squash": "softsign"},
    {"squash": "clip"},
    {"weight_l2": 0.3},
    {"max_gradient_norm": 0.01},
]


class ReferenceModel:
    """A `Td3` with random weights, and float64 copies of its networks and of a batch."""

    def __init__(self, reward_weights=(1.0,), **keys):
        torch.set_num_threads(1)
        defaults = {"actor_hidden": [8], "critic_hidden": [8], "activation": "elu"}
        self.settings = settings = LearnerSettings(**defaults | keys)
        self.generator = generator = torch.Generator().manual_seed(0)
        spec = TaskSpec(
            observations=[ObservationSpec(name="state", shape=(3,))],
            low=[-1, -1],
            high=[1, 1],
            reward_weights=reward_weights,
        )
        architecture = Architecture.from_settings(settings)
        networks = ActorCriticNetworks(spec, architecture, settings, generator)
        self.td3 = td3 = Td3(settings, networks, list(reward_weights), generator)
        self.coefficients = Coefficients(
            1e-3, 1e-3, 1e-3, 0.25, 0, 0.7, saturation_penalty=settings.saturation_penalty
        )
        td3.set_coefficients(self.coefficients)
        for parameter in [*td3.online.parameters(), *td3.targets.parameters()]:
            parameter.detach().add_(0.4 * torch.randn(parameter.shape, generator=generator))
        state, action, reward, next_state = (
            torch.randn(ROW_COUNT, width, generator=generator)
            for width in (3, 2, len(reward_weights), 3)
        )
        discount = torch.tensor([[0.9], [0], [0.81], [0.9], [0], [0.9]])
        self.batch = Batch(state, action.clamp(-1, 1), reward, next_state, discount)
        self.state, self.action, self.reward, self.next_state, self.discount = (
            tensor.double() for tensor in self.batch
        )
        self.reward_weights = torch.tensor(reward_weights).double()
        self.actor, self.critics, self.target_actor, self.target_critics = (
            [parameter.detach().double().requires_grad_() for parameter in module.parameters()]
            for copy in (td3.online, td3.targets)
            for module in (copy.actor, copy.critics)
        )

    def run_mlp(self, parameters, x, activation):
        hidden_weight, hidden_bias, output_weight, output_bias = parameters
        x = x @ hidden_weight + hidden_bias
        if self.settings.layer_norm:
            x = x - x.mean(-1, keepdim=True)
            x = x / ((x**2).mean(-1, keepdim=True) + 1e-5).sqrt()
        return ACTIVATIONS[activation](x) @ output_weight + output_bias

    def compute_action(self, actor, state):
        return SQUASHES[self.settings.squash][0](self.run_mlp(actor, state, "elu"))

    def compute_q(self, critics, state, action):
        inputs, activation = torch.cat([state, action], 1), self.settings.critic_activation or "elu"
        members = zip(*critics, strict=True)
        return torch.stack([self.run_mlp(member, inputs, activation) for member in members])

    def compute_target(self, reduce_critics):
        actor = self.target_actor if self.settings.target_networks == "both" else self.actor
        next_action = self.compute_action(actor, self.next_state)
        values = self.compute_q(self.target_critics, self.next_state, next_action).detach()
        return self.reward + self.discount * reduce_critics(values)

    def compute_policy_q(self):
        return self.compute_q(self.critics, self.state, self.compute_action(self.actor, self.state))

    def select_min(self, pair):
        rows = pair.unbind(dim=1)
        return torch.stack([min(row, key=lambda q: float(q @ self.reward_weights)) for row in rows])

    def assert_gradients(self, name, loss):
        """After one step, Adam's first moment is a tenth of the gradient."""
        parameters, settings = self.actor if name == "actor" else self.critics, self.settings
        squared_weights = sum((weight**2).sum() for weight in parameters[::2])
        gradients = torch.autograd.grad(loss + settings.weight_l2 / 2 * squared_weights, parameters)
        if limit := settings.max_gradient_norm:
            norm = sum((gradient**2).sum() for gradient in gradients).sqrt()
            assert norm > limit
            gradients = [gradient * limit / norm for gradient in gradients]
        for index, gradient in enumerate(gradients):
            moment = self.td3.get_tensors()[f"{name}_optimiser/{index}.exp_avg"]
            np.testing.assert_allclose(10 * moment, gradient, atol=2e-5, rtol=1e-4)


def compute_huber_loss(error):
    return torch.where(error.abs() < 0.5, error**2 / 2, 0.5 * (error.abs() - 0.25))


def assert_parameters_equal(module, expected):
    for parameter, expected_values in zip(module.parameters(), expected, strict=True):
        assert torch.equal(parameter.double(), expected_values)


@pytest.mark.parametrize(
    "keys",
    [
        *SHARED_SETTINGS,
        {"target_networks": "both"},
        {"target_networks": "none"},
        {"critic_loss": "huber", "huber_threshold": 0.5},
        {"algorithm": "bires_ddpg"},
        {"residual_weight": 0.7, "reward_weights": (2.0, -1.0), "target_networks": "both"},
    ],
    ids=str,
)
@pytest.mark.parametrize("prioritised", [False, True])
def test_critic_gradients_match_reference_and_actor_is_unchanged(keys, prioritised):
    model = ReferenceModel(**keys)
    residual_weight = model.settings.residual_weight
    target = model.compute_target(lambda values: values.mean(0))
    error = target - model.compute_q(model.critics, model.state, model.action)
    next_action = model.compute_action(model.actor, model.next_state).detach()
    next_q = model.compute_q(model.critics, model.next_state, next_action)
    target_q = model.compute_q(model.target_critics, model.state, model.action).detach()
    residual_error = model.reward + model.discount * next_q - target_q
    compute_loss = compute_huber_loss if "critic_loss" in keys else torch.square
    importance = torch.linspace(0.1, 1, ROW_COUNT)[:, None] if prioritised else None
    losses = compute_loss(error) + residual_weight * compute_loss(residual_error)
    loss = (importance * losses if prioritised else losses).mean()

    metrics = model.td3.update_critics(model.batch, MEAN_PLAN, importance)
    assert metrics["critic_loss"] == pytest.approx(loss.item(), rel=1e-4)
    model.assert_gradients("critic", loss)
    if prioritised:
        errors = error.abs() + bool(residual_weight) * residual_error.abs()
        expected = (errors @ model.reward_weights.abs()).detach().amax(0)
        np.testing.assert_allclose(metrics["td_error"], expected, rtol=1e-4)
    assert_parameters_equal(model.td3.online.actor, model.actor)


def test_opposite_critic_errors_do_not_cancel_in_loss_or_priority():
    model = ReferenceModel()
    weight, bias = model.td3.online.critics.layers[-1].parameters()
    weight.detach().zero_()
    bias.detach().copy_(torch.tensor([[[3.0]], [[-3.0]]]))
    batch = model.batch._replace(reward=0 * model.batch.reward, discount=0 * model.batch.discount)
    metrics = model.td3.update_critics(batch, MIN_PLAN, torch.ones(ROW_COUNT, 1))
    assert metrics["td_error"].tolist() == [3] * ROW_COUNT
    assert metrics["critic_loss"] == 9


@pytest.mark.parametrize("reward_weights", [(1.0,), (1.0, 0.0, -2.0)])
def test_min_target_selects_one_critic_by_weighted_sum(reward_weights):
    model = ReferenceModel(reward_weights)
    actual = model.td3.compute_target(model.batch, MIN_PLAN)
    np.testing.assert_allclose(actual, model.compute_target(model.select_min), atol=1e-5)


def test_min_target_of_many_critics_uses_random_pair():
    model = ReferenceModel(critics=4)
    pairs = [[first, second] for first in range(4) for second in range(first)]
    candidates = [
        model.compute_target(lambda values, pair=pair: model.select_min(values[pair]))
        for pair in pairs
    ]
    targets = [model.td3.compute_target(model.batch, MIN_PLAN).double() for _ in range(60)]
    matches = np.array(
        [[torch.allclose(target, other, atol=1e-5) for other in candidates] for target in targets]
    )
    assert matches.any(axis=1).all() and matches.any(axis=0).all()


def test_target_noise_and_noisy_action_are_clipped():
    model = ReferenceModel(target_noise_clip=0.5)
    generator = torch.Generator().set_state(model.generator.get_state())
    noise = (0.8 * torch.empty(ROW_COUNT, 2).normal_(generator=generator)).clamp(-0.5, 0.5)
    action = (model.compute_action(model.actor, model.next_state) + noise).clamp(-1, 1)
    assert (noise.abs() == 0.5).any() and (action.abs() == 1).any()
    next_q = model.compute_q(model.target_critics, model.next_state, action).mean(0)
    actual = model.td3.compute_target(model.batch, UpdatePlan(target_noise_std=0.8))
    np.testing.assert_allclose(actual, (model.reward + model.discount * next_q).detach(), atol=1e-5)


def test_user_critic_loss_and_auxiliary_loss_contribute_gradients():
    quartic = write_function("quartic", "lambda q, target: (q - target) ** 4")
    extra = write_function("extra", "lambda networks, batch: networks.actor(batch.state).sum() / 9")
    model = ReferenceModel(critic_loss=quartic, auxiliary_loss=extra, saturation_penalty=0)
    q = model.compute_q(model.critics, model.state, model.action)
    loss = ((model.compute_target(model.select_min) - q) ** 4).mean()
    metrics = model.td3.update_critics(model.batch, MIN_PLAN)
    assert metrics["critic_loss"] == pytest.approx(loss.item(), rel=1e-4)
    model.assert_gradients("critic", loss)

    model = ReferenceModel(auxiliary_loss=extra, saturation_penalty=0)
    auxiliary_loss = model.run_mlp(model.actor, model.state, "elu").sum() / 9
    value = model.compute_policy_q().mean()
    metrics = model.td3.update_actor(model.batch, MEAN_PLAN)
    assert metrics["actor_loss"] == pytest.approx(-value.item(), rel=1e-4)
    assert metrics["auxiliary_loss"] == pytest.approx(auxiliary_loss.item(), rel=1e-4)
    model.assert_gradients("actor", auxiliary_loss - value)


@pytest.mark.parametrize("keys", [*SHARED_SETTINGS, {"action_l2": 0.4}], ids=str)
def test_actor_gradients_match_reference_and_critics_are_unchanged(keys):
    model = ReferenceModel(saturation_penalty=0.3, **keys)
    threshold = SQUASHES[model.settings.squash][1]
    for bias in model.actor[-1], model.td3.online.actor.layers[-1].bias:
        bias.detach()[0] = -threshold
    output = model.run_mlp(model.actor, model.state, "elu")
    action = model.compute_action(model.actor, model.state)
    loss = 0.3 * ((output - output.clamp(-threshold, threshold)) ** 2).mean()
    loss = loss + model.settings.action_l2 * (action**2).sum(1).mean()
    batch = model.batch._replace(action=torch.full((ROW_COUNT, 2), torch.nan))
    model.td3.update_actor(batch, MEAN_PLAN)
    model.assert_gradients("actor", loss - (model.compute_policy_q() @ model.reward_weights).mean())
    assert_parameters_equal(model.td3.online.critics, model.critics)


def test_actor_value_first_uses_only_first_critic():
    model = ReferenceModel(actor_value="first", saturation_penalty=0)
    model.td3.update_actor(model.batch, MEAN_PLAN)
    model.assert_gradients("actor", -model.compute_policy_q()[0].mean())


def test_behaviour_cloning_is_scaled_by_q_and_applies_only_to_demonstration_rows():
    model = ReferenceModel(saturation_penalty=0)
    q = model.compute_policy_q()
    cloning_loss = ((model.compute_action(model.actor, model.state) - model.action)[4:] ** 2).mean()
    model.td3.update_actor(model.batch, UpdatePlan(first_cloned_row=4))
    model.assert_gradients("actor", 0.7 * q.detach().abs().mean() / 2.5 * cloning_loss - q.mean())


def test_action_gradient_is_clipped_elementwise():
    model = ReferenceModel(action_gradient_clip=0.3, saturation_penalty=0)
    action = model.compute_action(model.actor, model.state)
    leaf = action.detach().requires_grad_()
    q = model.compute_q(model.critics, model.state, leaf).mean(0)
    (gradient,) = torch.autograd.grad(q.sum(), leaf)
    assert (gradient.abs() > 0.3).any() and (gradient.abs() < 0.3).any()
    model.td3.update_actor(model.batch, MEAN_PLAN)
    model.assert_gradients("actor", -(gradient.clamp(-0.3, 0.3) * action).sum(1).mean())


@pytest.mark.parametrize(("target_networks", "actor_tau"), [("critics", 0), ("both", 0.25)])
def test_polyak_update_moves_targets_by_tau(target_networks, actor_tau):
    model = ReferenceModel(target_networks=target_networks)
    model.td3.set_coefficients(Coefficients(tau=0.25))
    model.td3.run_step(model.batch, UpdatePlan(update_targets=True))
    for module, previous, online, tau in (
        (model.td3.targets.critics, model.target_critics, model.critics, 0.25),
        (model.td3.targets.actor, model.target_actor, model.actor, actor_tau),
    ):
        for actual, old, source in zip(module.parameters(), previous, online, strict=True):
            assert torch.allclose(actual.double(), old + tau * (source - old), atol=1e-6)


def test_critic_output_layer_has_its_own_learning_rate():
    model = ReferenceModel()
    model.td3.set_coefficients(Coefficients(0.01, 0.03))
    model.td3.update_critics(model.batch, MEAN_PLAN)
    pairs = zip(model.td3.online.critics.parameters(), model.critics, strict=True)
    steps = [(new - old).abs().max().item() for new, old in pairs]
    assert steps == pytest.approx([0.01, 0.01, 0.03, 0.03], rel=1e-3)


ENCODER_WITH_NORM = """
def create_encoder(input_size):
    from torch import nn
    norm = [nn.Unflatten(1, (2, 2)), nn.LayerNorm((2, 2)), nn.Flatten()]
    return nn.Sequential(nn.Linear(input_size, 4), *norm)
""".strip()


def test_weight_l2_excludes_biases_and_normalisation_layers():
    encoder, moments = write_function("create_encoder", ENCODER_WITH_NORM), []
    for weight_l2 in 0, 5:
        torch.manual_seed(0)
        model = ReferenceModel(encoder=encoder, weight_l2=weight_l2)
        model.td3.update_critics(model.batch, MEAN_PLAN)
        tensors = model.td3.get_tensors()
        moments.append([tensors[f"critic_optimiser/{index}.exp_avg"] for index in range(4)])
    assert [*map(torch.allclose, *moments)] == [False, True, True, True]


def test_frozen_encoder_takes_steps_of_its_learning_rate_once_unfrozen():
    model = ReferenceModel(encoder=write_function("create_encoder", ENCODER_WITH_NORM))
    weight = model.td3.online.encoder[0].weight
    initial = weight.detach().clone()
    for _ in range(200):
        model.td3.update_critics(model.batch, UpdatePlan(freeze_encoder=True))
    assert torch.equal(weight, initial)
    model.td3.update_critics(model.batch, MEAN_PLAN)
    assert (weight - initial).abs().max().item() == pytest.approx(1e-3, rel=0.01)
