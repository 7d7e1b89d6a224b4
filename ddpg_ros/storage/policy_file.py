"""The policy format: `policy.safetensors`, and each message on `ddpg/weights`."""

from pathlib import Path

from ddpg_ros.arrays import ArrayDict
from ddpg_ros.data.record import Record
from ddpg_ros.data.spec import TaskSpec
from ddpg_ros.errors import InputError, prefix_errors
from ddpg_ros.policy.backends.device import select_device
from ddpg_ros.policy.external.sb3 import decode_sb3
from ddpg_ros.policy.policy import Policy
from ddpg_ros.policy.weights import Architecture, Origin, Weights
from ddpg_ros.storage.files import decode_file, write_atomically
from ddpg_ros.storage.migrations.policy import migrate_policy_v1
from ddpg_ros.storage.payload import Format
from ddpg_ros.task.schema.task import Task
from ddpg_ros.task.size_limits import MAX_WEIGHTS_BYTES

POLICY_NAME = "policy.safetensors"


class PolicyHeader(Record):
    layout: TaskSpec
    architecture: Architecture
    layers: int
    origin: Origin


_FORMAT = Format(
    "ddpg_ros.policy",
    2,
    PolicyHeader,
    MAX_WEIGHTS_BYTES,
    checksummed=True,
    migrations={1: migrate_policy_v1},
)


def _get_stored_layer_names(architecture: Architecture) -> dict[str, str]:
    """A file has the built-in actor's layers without the prefix that marks a user's module."""
    return {name: name.removeprefix("actor.") for name in architecture.layer_tensor_names}


def split_weights(weights: Weights) -> tuple[PolicyHeader, ArrayDict]:
    """Return the header and the tensors that represent `weights` in a file."""
    header = PolicyHeader(
        layout=weights.spec,
        architecture=weights.architecture,
        layers=weights.architecture.layer_count,
        origin=weights.origin,
    )
    stored_names = _get_stored_layer_names(weights.architecture)
    arrays = {stored_names.get(name, name): values for name, values in weights.tensors.items()}
    return header, {"input.mean": weights.mean, "input.scale": weights.scale} | arrays


def join_weights(header: PolicyHeader, arrays: ArrayDict) -> Weights:
    """The inverse of `split_weights`. Tensors of a checkpoint's other parts are ignored."""
    architecture = header.architecture
    if header.layers != architecture.layer_count:
        raise InputError(
            f"layers is {header.layers}, but the architecture has {architecture.layer_count}"
        )
    tensors = {name: arrays[name] for name in arrays if name.startswith(("encoder.", "actor."))}
    try:
        stored_names = _get_stored_layer_names(architecture)
        tensors |= {name: arrays[stored_name] for name, stored_name in stored_names.items()}
        mean, scale = arrays["input.mean"], arrays["input.scale"]
    except KeyError as name:
        raise InputError(f"the tensor {name} is missing") from None
    return Weights(header.layout, architecture, tensors, mean, scale, header.origin)


def encode_weights(weights: Weights) -> bytes:
    """Serialise `weights` in the current format version."""
    return _FORMAT.encode(*split_weights(weights))


def decode_weights(payload: bytes | memoryview) -> Weights:
    """Parse a policy of any released version. Raise InputError if it is invalid."""
    return join_weights(*_FORMAT.decode(payload))


def read_weights(path: str | Path) -> Weights:
    """Read a policy file, the policy of a run directory, or a Stable-Baselines3 zip."""
    path = Path(path).expanduser()
    decode = decode_sb3 if path.suffix == ".zip" else decode_weights
    return decode_file(decode, path / POLICY_NAME if path.is_dir() else path)


def load_task_weights(task: Task) -> Weights | None:
    """Return the weights in `task.policy`, or None. Raise InputError if they are incompatible."""
    if task.policy is None:
        return None
    if task.policy.suffix == ".zip" and task.sim_kind != "gym":
        raise InputError(
            f"{task.policy}: on a robot, specify an external policy as `base.file`; the `base` "
            "section defines its inputs and the scale of its outputs"
        )
    weights = read_weights(task.policy)
    with prefix_errors(str(task.policy)):
        weights.check_compatibility(TaskSpec.from_task(task))
        weights.architecture.check_user_networks(task.learner)
    return weights


def load_acting_weights(task: Task) -> Weights | None:
    """Return the weights in `task.policy`; a zero residual if only `task.base` is set; or None."""
    if task.policy or task.base is None:
        return load_task_weights(task)
    return Weights.create_zeros(TaskSpec.from_task(task), Architecture(activation="relu"))


def save_policy(weights: Weights, path: str | Path) -> None:
    """Write `weights` to the policy file `path`, atomically."""
    write_atomically(Path(path), encode_weights(weights))


def load_policy(path: str | Path, device: str = "cpu", task: Task | None = None) -> Policy:
    """Load a policy for inference.

    Args:
        path: A policy file, a run directory or a Stable-Baselines3 zip.
        device: `cpu`, `cuda` or `auto`.
        task: Required if the policy has user networks, which are created from the task.
    """
    return Policy(read_weights(path), select_device(device), task.learner if task else None)
