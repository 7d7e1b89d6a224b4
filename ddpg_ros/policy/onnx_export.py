"""Exports a policy with its normaliser, action transforms and bounds through `torch.onnx`."""

import json
import logging
import warnings
from collections.abc import Mapping
from typing import Any

import onnx
import torch
from torch import Tensor, nn

from ddpg_ros.data.spec import ObservationSpec, TaskSpec, split_vector
from ddpg_ros.errors import InputError, describe_exception
from ddpg_ros.policy.action_transforms import ActionScaler
from ddpg_ros.policy.external.base_policy import get_base_input_sizes
from ddpg_ros.policy.external.sb3 import decode_sb3
from ddpg_ros.policy.networks import PolicyNetwork
from ddpg_ros.policy.onnx_compose import get_opset, insert_base_graph
from ddpg_ros.policy.weights import Weights
from ddpg_ros.task.schema.base import BASE_COMMAND, LAST_OUTPUT
from ddpg_ros.task.schema.task import Task

_MIN_OPSET = 18
_EXAMPLE_ROW_COUNT = 2
"""`torch.export` would treat a dimension of size 1 as constant."""

Tensors = Mapping[str, Tensor]


def _convert_to_tensor(values: Any) -> Tensor:
    return torch.tensor(values, dtype=torch.float32)


class _CommandLimits:
    """The action transforms and the bounds of a spec, on tensors shaped (rows, action_size)."""

    def __init__(self, spec: TaskSpec) -> None:
        self._scaler = ActionScaler(spec, _convert_to_tensor)
        self._low, self._high = map(_convert_to_tensor, (self._scaler.low, self._scaler.high))

    def compute_command(self, action: Tensor, observations: Tensors) -> Tensor:
        command: Tensor = self._scaler.apply_transforms(action, observations)
        return command.maximum(self._low).minimum(self._high)

    def limit_command(self, command: Tensor, observations: Tensors) -> Tensor:
        ones = torch.ones_like(command)
        low, high = (self.compute_command(sign * ones, observations) for sign in (-1, 1))
        return command.maximum(low).minimum(high)


class _ExportedPolicy(nn.Module):
    """Maps the concatenated `inputs` to the bounded command."""

    def __init__(self, weights: Weights, task: Task | None = None) -> None:
        super().__init__()
        self.network = PolicyNetwork.from_weights(weights, task.learner if task else None)
        self.inputs = _list_inputs(weights.spec)
        self.limits = _CommandLimits(weights.spec)

    def forward(self, obs: Tensor) -> Tensor:
        return self.compute_command(split_vector(self.inputs, obs))

    def compute_command(self, observations: Tensors) -> Tensor:
        return self.limits.compute_command(self.network(observations), observations)


class _ExportedResidual(nn.Module):
    """A base policy plus a residual.

    An ONNX base is inserted later, between the output `base_input` and the input `onnx_output`.
    """

    def __init__(self, weights: Weights, task: Task) -> None:
        super().__init__()
        assert task.base is not None
        self._base = base = task.base
        self._residual = _ExportedPolicy(weights, task)
        self.sb3_base = None
        if base.file.suffix == ".zip":
            self.sb3_base = _ExportedPolicy(decode_sb3(base.file.read_bytes()))
        robot_spec = TaskSpec.from_task(task.copy_without_base())
        self._robot_limits = _CommandLimits(robot_spec)
        self.inputs = [spec for spec in self._residual.inputs if spec.name != BASE_COMMAND]
        sizes, included = get_base_input_sizes(task), {spec.name for spec in self.inputs}
        self.inputs += [
            ObservationSpec(name=name, shape=(sizes[name],))
            for name in dict.fromkeys([*base.inputs, *sorted(ActionScaler(robot_spec).measured)])
            if name not in included
        ]

    def forward(self, obs: Tensor, onnx_output: Tensor | None = None) -> tuple[Tensor, ...]:
        base, observations = self._base, split_vector(self.inputs, obs)
        columns = []
        for name, term in base.inputs.items():
            offset, scale = map(_convert_to_tensor, (term.offset, term.scale))
            column = (observations[name].flatten(1) - offset) * scale
            columns.append(column.clamp(-term.clip, term.clip) if term.clip else column)
        base_input = torch.cat(columns, dim=1)
        base_output = self.sb3_base(base_input) if self.sb3_base else onnx_output
        assert base_output is not None
        command = _convert_to_tensor(base.offset) + base_output * _convert_to_tensor(base.scale)
        observations[BASE_COMMAND] = self._robot_limits.limit_command(command, observations)
        command = self._residual.compute_command(observations)
        outputs = [self._robot_limits.limit_command(command, observations)]
        outputs += [base_output.clone()] if LAST_OUTPUT in base.inputs else []
        return (*outputs, *([] if self.sb3_base else [base_input]))


def export_policy(weights: Weights, task: Task | None = None) -> onnx.ModelProto:
    """Return an ONNX model from `obs`, shaped (batch, width), to `command`, in command units.

    The metadata key `inputs` has the name and size of each part of `obs`, as JSON.

    Args:
        weights: The policy.
        task: Required for user networks. If it has a `base`, the model includes that policy;
            otherwise a residual policy takes the base's command as part of `obs`.
    """
    module: _ExportedPolicy | _ExportedResidual
    input_sizes, output_names, base_model = {}, ["command"], None
    if task and task.base:
        module = _ExportedResidual(weights, task)
        output_names += ["base_output"] if LAST_OUTPUT in task.base.inputs else []
        if module.sb3_base is None:
            base_model = onnx.load(task.base.file)
            input_sizes["onnx_output"] = weights.spec.action_size
            output_names.append("base_input")
    else:
        module = _ExportedPolicy(weights, task)
    part_sizes = {spec.name: spec.size for spec in module.inputs}
    input_sizes = {"obs": sum(part_sizes.values())} | input_sizes
    opset = max(_MIN_OPSET, get_opset(base_model) if base_model else 0)
    model = _export_module(module, input_sizes, output_names, opset)
    if base_model:
        model = insert_base_graph(model, base_model, "base_input", "onnx_output")
    metadata = {"inputs": json.dumps(part_sizes), "layout": weights.spec.model_dump_json()}
    onnx.helper.set_model_props(model, metadata)
    model.producer_name = "ddpg_ros"
    return model


def _export_module(
    module: nn.Module, input_sizes: dict[str, int], output_names: list[str], opset: int
) -> onnx.ModelProto:
    examples = tuple(torch.zeros(_EXAMPLE_ROW_COUNT, size) for size in input_sizes.values())
    batch = torch.export.Dim("batch")
    # The exporter's warnings concern its own internals and optional packages.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            program = torch.onnx.export(
                module.eval(),
                examples,
                input_names=list(input_sizes),
                output_names=output_names,
                dynamic_shapes=tuple({0: batch} for _ in examples),
                opset_version=opset,
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = describe_exception(error.__cause__ or error)
        raise InputError(f"torch.onnx cannot export the network: {cause:.300}") from error
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    # The exporter's annotations contain stack traces with the paths of local files.
    graph = model.graph
    for item in graph, *graph.node, *graph.input, *graph.output, *graph.value_info:
        item.ClearField("metadata_props")
    return model


def _list_inputs(spec: TaskSpec) -> list[ObservationSpec]:
    """Return the network's inputs, then the hidden observations that commands are relative to."""
    measured = ActionScaler(spec).measured
    hidden = [observation for observation in spec.observations if not observation.policy]
    return [*spec.inputs, *(observation for observation in hidden if observation.name in measured)]
