"""Inserts a base policy's ONNX graph into an exported residual policy."""

import numpy as np
import onnx
import onnx_ir
from onnx import compose, helper, numpy_helper, version_converter

from ddpg_ros.errors import InputError


def get_opset(model: onnx.ModelProto) -> int:
    """Return the version of the default operator set that `model` imports."""
    return max(
        int(entry.version) for entry in model.opset_import if entry.domain in ("", "ai.onnx")
    )


def insert_base_graph(
    model: onnx.ModelProto, base: onnx.ModelProto, output_name: str, input_name: str
) -> onnx.ModelProto:
    """Return `model` with `base` connected from its output `output_name` to its input `input_name`.

    The recurrent states of `base` become further inputs and outputs, with the prefix `base/`.
    """
    try:
        base = version_converter.convert_version(base, get_opset(model))
    except (RuntimeError, version_converter.ConvertError) as error:
        raise InputError(
            f"base.file: cannot convert it to ONNX opset {get_opset(model)}: {error!s:.200}"
        ) from None
    base, graph = compose.add_prefix(base, "base/"), model.graph
    constants = {tensor.name for tensor in base.graph.initializer}
    base_input, *state_inputs = (value for value in base.graph.input if value.name not in constants)
    base_output, *state_outputs = base.graph.output
    inputs, outputs = (
        {value.name: value for value in value_infos} for value_infos in (graph.input, graph.output)
    )
    del outputs[output_name]
    action_size = inputs.pop(input_name).type.tensor_type.shape.dim[1].dim_value

    # The first dynamic dimension is the batch. A base without one supports a batch of 1 only.
    input_shape = [dim.dim_value or 1 for dim in base_input.type.tensor_type.shape.dim]
    dims = enumerate(base_input.type.tensor_type.shape.dim)
    if (batch_axis := next((axis for axis, dim in dims if not dim.dim_value), None)) is not None:
        input_shape[batch_axis] = -1
    for source, target, shape in (
        (output_name, base_input.name, input_shape),
        (base_output.name, input_name, [-1, action_size]),
    ):
        graph.initializer.append(numpy_helper.from_array(np.int64(shape), f"{target}.shape"))
        graph.node.append(helper.make_node("Reshape", [source, f"{target}.shape"], [target]))
    graph.node.extend(base.graph.node)
    graph.initializer.extend(base.graph.initializer)
    model.functions.extend(base.functions)
    model.opset_import.extend(op for op in base.opset_import if op.domain not in ("", "ai.onnx"))
    composed = helper.make_graph(
        graph.node,
        graph.name,
        [*inputs.values(), *state_inputs],
        [*outputs.values(), *state_outputs[: len(state_inputs)]],
        graph.initializer,
    )
    graph.CopyFrom(composed)
    sorted_model = onnx_ir.from_proto(model)
    sorted_model.graph.sort()
    return onnx_ir.to_proto(sorted_model)
