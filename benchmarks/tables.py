"""Format benchmark results as Markdown tables."""


def format_row(*cells):
    """Return one table row."""
    return f"| {' | '.join(map(str, cells))} |"


def format_header(*columns):
    """Return the header row and the delimiter row."""
    return f"{format_row(*columns)}\n{'|---' * len(columns)}|"


def print_row(*cells):
    """Print one table row and flush it, since the next row may take minutes."""
    print(format_row(*cells), flush=True)
