"""User-facing exception types, and their mapping to exit statuses."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(ValueError):
    """A task, file, message or argument is invalid. The message gives the cause in one line."""


class RunError(RuntimeError):
    """The input was valid, but the run failed."""


class OperatorRequiredError(RunError):
    """The task is valid, but the robot must not continue until an operator activates it."""


def run_program(program_name: str, main: Callable[[], None]) -> int:
    """Call `main`, and print an expected error as one line on stderr, after `program_name`.

    Returns:
        The exit status: 0 on success, 1 for RunError or OSError, 2 for InputError.
    """
    try:
        main()
    except (InputError, RunError, OSError) as error:
        print(f"{program_name}: {' '.join(str(error).splitlines())}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    return 0


@contextmanager
def prefix_errors(key_path: str) -> Iterator[None]:
    """Prefix the message of an InputError raised in this context with `key_path`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{key_path}: {error}") from error


def suggest_name(name: str, valid_names: Iterable[str]) -> str:
    """Return an error hint: the closest match to `name`, or else all of `valid_names`."""
    choices = list(valid_names)
    matches = get_close_matches(name, choices, n=1, cutoff=0.5)
    return f"did you mean '{matches[0]}'?" if matches else f"choose from: {', '.join(choices)}"


def describe_exception(error: BaseException) -> str:
    """Format an exception from user code as `Type: message`."""
    return f"{type(error).__name__}: {error}"
