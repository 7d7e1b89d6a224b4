"""Parses field paths such as `twist.linear.x` or `data[2:5]`."""

import re
from typing import NamedTuple

from ddpg_ros.errors import InputError

_SEGMENT_PATTERN = re.compile(r"([A-Za-z]\w*)(?:\[(?:(\d+)|(\d*):(\d*))\])?", re.ASCII)


class PathSegment(NamedTuple):
    """A field name, with the index or slice that follows it."""

    name: str
    subscript: int | slice | None


def parse_path(path: str) -> list[PathSegment]:
    """Split `path` at its dots. Raise `InputError` for bad syntax, or a slice before the end."""
    segments: list[PathSegment] = []
    for text in path.split("."):
        match = _SEGMENT_PATTERN.fullmatch(text)
        if match is None or (segments and isinstance(segments[-1].subscript, slice)):
            raise InputError(f"'{path}' is not a field path like pose.x, data[0] or data[2:5]")
        name, index, start, stop = match.groups()
        subscript: int | slice | None = None
        if index is not None:
            subscript = int(index)
        elif start is not None:
            subscript = slice(int(start or 0), int(stop) if stop else None)
        segments.append(PathSegment(name, subscript))
    return segments
