"""Plans the nodes of a task and their arguments, for both `ddpg-ros up` and `ros2 launch`."""

import json
import posixpath
import re
import secrets
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from ddpg_ros.bringup.dds_environment import create_dds_environment
from ddpg_ros.errors import InputError, RunError, suggest_name
from ddpg_ros.loader.load import check_runtime_requirements, load_task
from ddpg_ros.sim.in_process import has_built_in_simulator
from ddpg_ros.sim.registry import find_simulator, has_robot_interface, is_emulated_hardware
from ddpg_ros.storage.run_directory import RunDirectory
from ddpg_ros.task.schema.task import Task
from ddpg_ros.task.task_file import find_task, parse_assignments

ACTOR, LEARNER, GUARD = "ddpg_actor", "ddpg_learner", "ddpg_guard"
ROLES = ("all", "robot", "learner")

_NAMESPACE_PATTERN = re.compile(r"/|(/[A-Za-z_]\w*)+", re.ASCII)
_MAX_LOCALHOST_PROCESSES = 33
"""Localhost discovery probes 32 ports, so two processes beyond those never discover each other."""


class PlannedNode(NamedTuple):
    """The command line of one node process."""

    executable: str
    namespace: str
    ros_arguments: list[str]


@dataclass(frozen=True)
class LaunchPlan:
    """The nodes to start, with their environment. `isolated` means localhost-only discovery."""

    task: Task
    directory: RunDirectory
    nodes: list[PlannedNode]
    """In shutdown order: actors flush their transitions, the learner saves, then guards exit."""
    namespace: str
    environment: dict[str, str]
    isolated: bool

    @property
    def executables(self) -> list[str]:
        """The distinct executable names, in shutdown order."""
        return list(dict.fromkeys(node.executable for node in self.nodes))

    def select_nodes_to_stop(self, running_indices: Collection[int]) -> list[int]:
        """Return the indices of the running nodes whose executable is next in shutdown order."""
        indices = sorted(running_indices)
        executables = [self.nodes[index].executable for index in indices]
        return indices[: executables.count(executables[0])] if indices else []


def require_rclpy() -> None:
    """Raise RunError unless rclpy is installed."""
    if find_spec("rclpy") is None:
        raise RunError(
            "rclpy is not installed: source your ROS 2, or install this package's `ros` extra; "
            "`ddpg-ros train` runs without ROS"
        )


def create_launch_plan(
    task_file: str,
    assignments: Sequence[str] = (),
    run_dir: str | None = None,
    namespace: str | None = None,
    network: bool = False,
    role: str = "all",
    actors: int | None = None,
    parent_namespace: str = "/",
) -> LaunchPlan:
    """Validate the task and the options once, before any node starts, and plan the nodes.

    Args:
        task_file: A task file, or the name of a shipped task.
        assignments: Task overrides, as `key.path=value`.
        run_dir: The run directory. Default: a directory under `runs/`.
        namespace: The nodes' namespace. Default: a unique one for a simulated task.
        network: Allow DDS discovery beyond localhost for a simulated task.
        role: The nodes to start on this host; one of `ROLES`.
        actors: The number of simulated robots in a fleet, or None for a single robot.
        parent_namespace: The namespace of the including launch file.

    Raises:
        InputError: The task or an option is invalid.
    """
    task = load_task(task_file, parse_assignments(assignments))
    if role == "robot" and not run_dir:
        # A fixed path, so that a restarted actor finds the previous one's spooled transitions.
        run_dir = str(Path("runs", f"{Path(task_file).stem}-robot"))
    directory = RunDirectory.from_path_or_new(run_dir, task_file)
    directory.load_initial_weights(task)
    check_runtime_requirements(task)

    executables = _select_executables(task, role)
    if not namespace and parent_namespace != "/" and not has_built_in_simulator(task):
        namespace = parent_namespace
    if role != "all" and task.sim and not namespace:
        raise InputError(
            f"role={role} requires a namespace for a simulated task: "
            "the robot and learner roles must use the same namespace"
        )
    if namespace:
        namespace = "/" + posixpath.join(parent_namespace, namespace).strip("/")
        if not _NAMESPACE_PATTERN.fullmatch(namespace):
            raise InputError(f"'{namespace}' is not a ROS namespace: use letters, digits, _ and /")
    else:
        namespace = (
            posixpath.join(parent_namespace, f"sim_{secrets.token_hex(4)}") if task.sim else "/"
        )
    isolated = task.sim is not None and not network
    parameters = {"task": str(find_task(task_file)), "run_dir": str(directory.path.absolute())}
    ros_arguments = [
        token
        # ROS parses the value as YAML; JSON quoting preserves the string exactly.
        for name, value in (*parameters.items(), ("set", list(assignments)))
        if value
        for token in ("-p", f"{name}:={json.dumps(value, ensure_ascii=False)}")
    ]
    if GUARD in executables:
        ros_arguments += ["-p", "safety.needs_guard:=true"]
    robot_namespaces = [namespace]
    if actors is not None:
        _validate_fleet(task, actors, role, len(executables), isolated)
        # Fleets on several hosts may share one learner's namespace.
        stem = f"robot_{secrets.token_hex(2)}" if role == "robot" else "robot"
        robot_namespaces = [f"{namespace.rstrip('/')}/{stem}_{index}" for index in range(actors)]
        if not task.learner.namespace:
            ros_arguments += ["-p", f"learner.namespace:={json.dumps(namespace)}"]
    nodes = [
        PlannedNode(
            executable,
            node_namespace,
            ros_arguments + _build_isolation_remappings(task, node_namespace),
        )
        for executable in executables
        for node_namespace in ([namespace] if executable == LEARNER else robot_namespaces)
    ]
    environment = create_dds_environment(isolated, across_machines=role != "all")
    return LaunchPlan(task, directory, nodes, namespace, environment, isolated)


def _validate_fleet(
    task: Task, actors: int, role: str, executable_count: int, isolated: bool
) -> None:
    if not has_built_in_simulator(task) or not task.learns or role == "learner":
        raise InputError(
            f"actors={actors} requires a Gymnasium or MuJoCo task that trains, and a role other "
            "than `learner`; otherwise start each additional robot with the role `robot`"
        )
    learner_count = role == "all"
    max_actors = (_MAX_LOCALHOST_PROCESSES - 1) // (executable_count - learner_count)
    if isolated and actors > max_actors:
        raise InputError(
            f"actors={actors}: localhost discovery supports at most {max_actors} for this task"
        )


def _select_executables(task: Task, role: str) -> list[str]:
    if role not in ROLES:
        raise InputError(f"role: unknown value '{role}'; {suggest_name(role, ROLES)}")
    learner_executables = [LEARNER] if task.learns and role != "robot" else []
    if role != "learner":
        simulator = find_simulator(task)
        guard_executables = [GUARD] if has_robot_interface(task) else []
        bridge_executables = [simulator.bridge_executable] if simulator else []
        return [ACTOR, *learner_executables, *guard_executables, *bridge_executables]
    if not learner_executables:
        raise InputError("role=learner: a task with mode=deploy or dry_run=true has no learner")
    return learner_executables


def _build_isolation_remappings(task: Task, namespace: str) -> list[str]:
    """Remap a MuJoCo task into `namespace`, away from real robots and other simulators' clocks."""
    if not is_emulated_hardware(task) or namespace == "/":
        return []
    operator_sources = [task.deadman, *(action.takeover_source for action in task.actions.values())]
    topics = [source.topic for source in task.sources if source not in operator_sources]
    topics += ["/clock", *(action.topic for action in task.actions.values())]
    topics += [service for service, _ in task.services if not service.startswith("/")]
    # Relative names too: the first matching rule overrides those of an including launch file.
    remappings = {topic: f"{namespace}/{topic.lstrip('/')}" for topic in topics if topic[0] != "~"}
    return [token for topic, name in remappings.items() for token in ("-r", f"{topic}:={name}")]


def is_task_key(name: str) -> bool:
    """Return whether the launch argument `name` is a task override, even a misspelt one."""
    return name in Task.model_fields or "." in name


def plan_launch(
    mode: str, arguments: Mapping[str, str], fleet: bool = False, parent_namespace: str = "/"
) -> LaunchPlan:
    """Create the plan for a launch file's `arguments`, which may include any task key."""
    overrides = {name: value for name, value in arguments.items() if is_task_key(name)}
    assignments = [
        f"{name}={value}" for name, value in (overrides | {"mode": mode}).items() if value
    ]
    plan = create_launch_plan(
        arguments["task"],
        assignments,
        arguments.get("run_dir"),
        arguments.get("namespace"),
        _parse_boolean_argument(arguments, "network"),
        arguments.get("role", "all"),
        _parse_actor_count(arguments["actors"]) if fleet else None,
        parent_namespace,
    )
    if arguments.get("use_sim_time"):
        use_sim_time = json.dumps(_parse_boolean_argument(arguments, "use_sim_time"))
        for node in plan.nodes:
            node.ros_arguments.extend(["-p", f"use_sim_time:={use_sim_time}"])
    return plan


def _parse_actor_count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise InputError(f"actors: should be an integer of at least 1, not '{text}'")
    return int(text)


def _parse_boolean_argument(arguments: Mapping[str, str], name: str) -> bool:
    value = arguments.get(name, "false").lower()
    if value not in ("true", "false"):
        raise InputError(f"{name}: should be true or false, not '{value}'")
    return value == "true"
