"""`ddpg-ros export`."""

import json
from argparse import Namespace
from importlib.util import find_spec
from pathlib import Path

from ddpg_ros.data.spec import TaskSpec
from ddpg_ros.errors import InputError, RunError, prefix_errors
from ddpg_ros.loader.load import check_runtime_requirements, load_task
from ddpg_ros.storage.files import write_atomically
from ddpg_ros.storage.policy_file import read_weights
from ddpg_ros.task.task_file import parse_assignments


def run_command(arguments: Namespace) -> None:
    """Write the policy as ONNX, and print what the model reads and what it omits."""
    weights, output_path = read_weights(arguments.policy), Path(arguments.output).expanduser()
    if output_path.suffix != ".onnx":
        raise InputError(f"{output_path}: the file name must end in .onnx")
    task = None
    if arguments.task:
        task = load_task(arguments.task, parse_assignments(arguments.set) | {"device": "cpu"})
        with prefix_errors(str(arguments.policy)):
            weights.check_compatibility(TaskSpec.from_task(task))
        check_runtime_requirements(task)
    elif arguments.set:
        raise InputError("--set requires --task")
    elif not weights.architecture.is_built_in:
        raise InputError("the policy has user networks: pass --task with the task that names them")
    if find_spec("onnxscript") is None:
        raise RunError("onnxscript is not installed; it is in the extra `onnx`")
    from ddpg_ros.policy.onnx_export import export_policy

    model = export_policy(weights, task)
    write_atomically(output_path, model.SerializeToString())
    sizes = json.loads({entry.key: entry.value for entry in model.metadata_props}["inputs"])
    parts = ", ".join(f"{name}[{size}]" for name, size in sizes.items())
    print(
        f"Wrote {output_path}. Its input `obs` joins {parts}; its output is the bounded `command`."
    )
    if weights.spec.base and task is None:
        print(
            "This is a residual policy, and its base policy is NOT included: `base_command` must "
            "be the base's command. Pass --task to include the base."
        )
    elif weights.spec.base:
        print("It includes the base policy.")
        inputs = ["last_output"] * ("last_output" in sizes)
        inputs += [value.name for value in model.graph.input[1:]]
        for name, output in zip(inputs, model.graph.output[1:], strict=True):
            print(f"Set `{name}` to zero in an episode's first step, then to `{output.name}`.")
    if weights.spec.sees_last_command:
        print("It was trained under a rate limit, which the model does not apply.")
