"""The argument parser and entry point of `ddpg-ros`. Each command has a module in this package."""

import argparse
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from ddpg_ros import __version__
from ddpg_ros.errors import run_program
from ddpg_ros.startup import prepare_process, prepare_short_lived_process

EVALUATION_EPISODES = 10
EVALUATION_SEED = 1000
OFFLINE_UPDATES = 5000


def _create_integer_parser(minimum: int) -> Callable[[str], int]:
    def parse_integer(text: str) -> int:
        with suppress(ValueError):
            if int(text) >= minimum:
                return int(text)
        raise argparse.ArgumentTypeError(f"should be an integer of at least {minimum}, not {text}")

    return parse_integer


def _parse_positive_float(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) < 1e30:
            return float(text)
    raise argparse.ArgumentTypeError(f"should be a number above 0 and below 1e30, not {text}")


def _add_set_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="override a task key, such as learner.tau; may be repeated",
    )


def _create_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="ddpg-ros",
        description="Learn a robot's controller on its own ROS 2 topics.",
        epilog="Try: ddpg-ros up pendulum. Exit status: 0 success, 1 failure, 2 invalid input.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add_command(
        name: str, description: str, *, takes_task: bool = True
    ) -> argparse.ArgumentParser:
        subparser = subparsers.add_parser(name, help=description, description=description)
        subparser.set_defaults(module=name)
        if takes_task:
            subparser.add_argument(
                "task", metavar="TASK", help="a task file, or a shipped task's name"
            )
            _add_set_option(subparser)
        return subparser

    up_parser = add_command("up", "Start every node that a task needs, and show its progress.")
    train_parser = add_command(
        "train", "Train a Gymnasium or MuJoCo task in one process, without ROS."
    )
    train_parser.add_argument(
        "--offline", action="store_true", help="train any task from stored transitions only"
    )
    train_parser.add_argument(
        "--updates",
        type=_create_integer_parser(1),
        help=f"number of gradient updates with --offline; default: {OFFLINE_UPDATES}",
    )
    import_parser = add_command("import", "Store rosbag2 recordings in a run, as demonstrations.")
    import_parser.set_defaults(module="import_bags")
    import_parser.add_argument(
        "bags", nargs="+", metavar="BAG", help="a bag directory, or an .mcap or .db3 file"
    )
    import_parser.add_argument(
        "--max-gap",
        type=_parse_positive_float,
        default=0.5,
        metavar="S",
        help="a longer gap between commands, in seconds, ends an episode (default: %(default)s)",
    )
    import_parser.add_argument(
        "--episode-topic", metavar="TOPIC", help="a topic on which each message ends an episode"
    )
    import_parser.add_argument(
        "--successful",
        type=_parse_positive_float,
        metavar="REWARD",
        help="mark each --episode-topic message, or else the end of each bag, as terminal "
        "and add REWARD to its reward",
    )
    for subparser in up_parser, train_parser, import_parser:
        subparser.add_argument(
            "--run-dir",
            metavar="DIR",
            help="run directory; an existing run is resumed (default: new, under runs/)",
        )
    up_parser.add_argument(
        "--namespace", help="namespace of the nodes (default: unique if simulated, else /)"
    )
    up_parser.add_argument(
        "--role", default="all", help="nodes to start on this host: all, robot or learner"
    )
    up_parser.add_argument(
        "--actors",
        type=_create_integer_parser(1),
        metavar="N",
        help="number of simulated robots that send transitions to one learner",
    )
    up_parser.add_argument(
        "--network",
        action="store_true",
        help="allow DDS discovery beyond localhost for a simulated task",
    )

    eval_parser = add_command("eval", "Measure a policy's return, without exploration.")
    eval_parser.add_argument("--policy", metavar="FILE", help="a policy file or a run directory")
    eval_parser.add_argument(
        "--episodes",
        type=_create_integer_parser(1),
        default=EVALUATION_EPISODES,
        help="default: %(default)s",
    )
    eval_parser.add_argument(
        "--seed",
        type=_create_integer_parser(0),
        default=EVALUATION_SEED,
        help="episode k resets with SEED + k (default: %(default)s)",
    )
    eval_parser.add_argument("--video", type=Path, metavar="FILE", help=".gif, or .mp4 with FFmpeg")
    export_parser = add_command(
        "export", "Write a policy as ONNX, with its normaliser and bounds.", takes_task=False
    )
    export_parser.add_argument("policy", metavar="POLICY", help="a policy file or a run directory")
    export_parser.add_argument("output", metavar="FILE.onnx")
    export_parser.add_argument(
        "--task",
        metavar="TASK",
        help="the policy's task: required for user networks, and includes a base policy "
        "in the model",
    )
    _add_set_option(export_parser)
    plot_parser = add_command("plot", "Plot the learning curves of runs.", takes_task=False)
    plot_parser.add_argument("run_dirs", nargs="+", metavar="RUN_DIR")
    plot_parser.add_argument(
        "--output", default="curves.png", metavar="FILE", help="default: %(default)s"
    )
    check_parser = add_command(
        "check", "Validate a task, and the files and message types that it names."
    )
    check_parser.add_argument(
        "--live", action="store_true", help="also check the running ROS graph"
    )
    init_parser = add_command(
        "init", "Write a commented task file from the running graph.", takes_task=False
    )
    init_parser.add_argument("file", nargs="?", default="task.yaml", help="default: %(default)s")
    for subparser in check_parser, init_parser:
        subparser.add_argument(
            "--seconds",
            type=_create_integer_parser(1),
            default=5,
            help="how long to sample the topics (default: 5)",
        )
    graph_parsers = [check_parser, init_parser]
    for name, description in (
        ("activate", "Activate the actor, including after an e-stop or a fault."),
        ("deactivate", "Stop the robot and deactivate the actor."),
        ("clear-estop", "Confirm that the e-stop is released, without activating the actor."),
        ("freeze", "Pause policy updates. Transitions are still stored."),
        ("resume", "Resume training after `freeze`."),
        ("roll-back", "Restore the best evaluated policy, or else the initial policy."),
    ):
        graph_parsers.append(add_command(name, description, takes_task=False))
        graph_parsers[-1].set_defaults(module="operate")
    for subparser in graph_parsers:
        subparser.add_argument(
            "--namespace", default="/", help="namespace of the nodes (default: /)"
        )
    info_parser = add_command("info", "Summarise a run directory.", takes_task=False)
    info_parser.add_argument("run_dir", metavar="RUN_DIR")
    for subparser in eval_parser, info_parser:
        subparser.add_argument("--json", action="store_true", help="print one JSON object")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv` (default: `sys.argv[1:]`) and return its exit status."""
    arguments = _create_parser().parse_args(argv)
    prepare_process()
    # If `argv` is given, the caller owns the process: keep its garbage collector enabled.
    if arguments.module == "check" and not arguments.live and argv is None:
        prepare_short_lived_process()
    try:
        module = import_module(f"ddpg_ros.cli.{arguments.module}")
        return run_program("ddpg-ros", lambda: module.run_command(arguments))
    except KeyboardInterrupt:
        print("ddpg-ros: interrupted", file=sys.stderr)
        return 1
