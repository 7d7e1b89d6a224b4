"""`ddpg-ros plot`: plots the learning curves of run directories."""

from argparse import Namespace
from pathlib import Path

from ddpg_ros.cli.curve import draw_curves
from ddpg_ros.errors import InputError
from ddpg_ros.storage.files import write_atomically
from ddpg_ros.storage.run_directory import RunDirectory
from ddpg_ros.storage.run_summary import summarise_run


def run_command(arguments: Namespace) -> None:
    """Write the learning curves of `arguments.run_dirs` to `arguments.output`."""
    output_path = Path(arguments.output).expanduser()
    if output_path.suffix != ".png":
        raise InputError(f"--output should end in .png, not {output_path}")
    runs = {name: summarise_run(RunDirectory(name)).episodes for name in arguments.run_dirs}
    write_atomically(output_path, draw_curves("", runs))
    print(f"Wrote {output_path}")
