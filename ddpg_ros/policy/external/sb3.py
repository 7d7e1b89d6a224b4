"""The actor of a Stable-Baselines3 zip, read without that library or its pickled objects."""

import io
import json
import re
import zipfile
from typing import Any

import numpy as np

from ddpg_ros.arrays import Array
from ddpg_ros.data.spec import ObservationSpec, TaskSpec
from ddpg_ros.errors import InputError, describe_exception
from ddpg_ros.policy.external.torch_file import check_unpacked_size, read_tensors
from ddpg_ros.policy.weights import Architecture, Weights
from ddpg_ros.task.schema.learner import Activation

_ACTIVATIONS: dict[str, Activation] = {"ReLU": "relu", "Tanh": "tanh", "ELU": "elu", "SiLU": "silu"}
_LAYER = re.compile(r"actor\.(latent_pi\.\d+|mu|mu\.\d+)\.(weight|bias)")


def decode_sb3(payload: bytes) -> Weights:
    """Return the actor of a TD3 or DDPG zip, or the mean action of a SAC zip."""
    try:
        with zipfile.ZipFile(io.BytesIO(payload)) as archive:
            check_unpacked_size(archive)
            data = json.loads(archive.read("data"))
            arrays = read_tensors(archive.read("policy.pth"), "actor.")
        return _convert_actor(data, arrays)
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"not a readable Stable-Baselines3 zip: {describe_exception(error):.200}"
        ) from None


def _convert_actor(data: dict[str, Any], arrays: dict[str, Array]) -> Weights:
    module = data["policy_class"]["__module__"]
    if module not in ("stable_baselines3.td3.policies", "stable_baselines3.sac.policies"):
        raise InputError(f"policy_class is from {module}; TD3, DDPG and SAC are supported")
    settings = data.get("policy_kwargs", {})
    unknown = [name for name in arrays if not _LAYER.fullmatch(name) and "log_std" not in name]
    is_box = "Box" in data["observation_space"][":type:"]
    if unknown or not is_box or data.get("use_sde") or "features_extractor_class" in settings:
        raise InputError("only an MlpPolicy on a Box observation space, without gSDE, is supported")
    activation = str(settings.get("activation_fn", "ReLU")).strip("'>").rpartition(".")[2]
    if activation not in _ACTIVATIONS:
        raise InputError(f"activation_fn is {activation}; supported: {', '.join(_ACTIVATIONS)}")
    layers = [np.ascontiguousarray(arrays[name].T) for name in arrays if _LAYER.fullmatch(name)]
    spec = TaskSpec(
        observations=[ObservationSpec(name="state", shape=(len(layers[0]),))],
        low=_parse_bounds(data["action_space"]["low"]),
        high=_parse_bounds(data["action_space"]["high"]),
    )
    architecture = Architecture(
        hidden_sizes=tuple(bias.size for bias in layers[1:-1:2]),
        activation=_ACTIVATIONS[activation],
        layer_norm=False,
        input_limit=None,
    )
    tensors = dict(zip(architecture.layer_tensor_names, layers, strict=True))
    return Weights.from_tensors(spec, architecture, tensors)


def _parse_bounds(text: str) -> list[float]:
    """Parse NumPy's printed form of the bounds; the zip's only other copy is a pickle."""
    return [float(token) for token in re.sub(r"[\[\]]", " ", text).split()]
