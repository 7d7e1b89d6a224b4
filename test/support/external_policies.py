"""Writers of policy files in external formats: Stable-Baselines3 and ONNX."""

import io
import json
import zipfile

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import nn


def write_sb3_zip(path, family="td3", activation=nn.ReLU, low=(-2.0,), high=(2.0,), **data):
    """Write a Stable-Baselines3 2.x archive; return a reference implementation of `predict`."""
    torch.manual_seed(0)
    hidden_layers = [nn.Linear(3, 8), activation(), nn.Linear(8, 6), activation()]
    output_layer, actor = nn.Linear(6, len(low)), nn.Module()
    if family == "sac":
        actor.latent_pi = nn.Sequential(*hidden_layers)
        actor.mu = output_layer
        actor.log_std = nn.Linear(6, 1)
    else:
        actor.mu = nn.Sequential(*hidden_layers, output_layer, nn.Tanh())
    state = io.BytesIO()
    torch.save(nn.ModuleDict({"actor": actor, "critic": nn.Linear(1, 1)}).state_dict(), state)
    box = {":type:": "<class 'gymnasium.spaces.box.Box'>", ":serialized:": "never read"}
    metadata = {
        "policy_class": {"__module__": f"stable_baselines3.{family}.policies"},
        "policy_kwargs": {"activation_fn": str(activation)},
        "observation_space": box,
        "action_space": box | {"low": str(np.float32(low)), "high": str(np.float32(high))},
    }
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("data", json.dumps(metadata | data))
        archive.writestr("policy.pth", state.getvalue())

    def predict_action(obs):
        network = nn.Sequential(*hidden_layers, output_layer, nn.Tanh())
        squashed = network(torch.tensor(obs).float()).detach().numpy()
        return low + (squashed + 1) / 2 * np.subtract(high, low)

    return predict_action


def write_onnx_policy(path, weight, recurrent=False):
    """Write a model of `obs @ weight`; if `recurrent`, it adds half of its previous output."""
    input_size, output_size = weight.shape

    def make_value_info(name, *shape):
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)

    nodes = [helper.make_node("MatMul", ["obs", "w"], ["y" if recurrent else "actions"])]
    graph_inputs = [make_value_info("obs", "batch", input_size)]
    graph_outputs = [make_value_info("actions", "batch", output_size)]
    constants = {"w": weight}
    if recurrent:
        nodes += [
            helper.make_node("Mul", ["h_in", "half"], ["decayed_state"]),
            helper.make_node("Add", ["y", "decayed_state"], ["actions"]),
            helper.make_node("Identity", ["actions"], ["h_out"]),
        ]
        graph_inputs.append(make_value_info("h_in", 1, output_size))
        graph_outputs.append(make_value_info("h_out", 1, output_size))
        constants["half"] = 0.5
    tensors = [
        numpy_helper.from_array(np.array(constant, np.float32), name)
        for name, constant in constants.items()
    ]
    graph = helper.make_graph(nodes, "policy", graph_inputs, graph_outputs, tensors)
    onnx.save(
        helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]), path
    )
