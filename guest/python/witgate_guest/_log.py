"""The operator's log."""

import sys


def log(message: object) -> None:
    """Writes a line to the operator's log, or to standard error in a native test."""
    print(message, file=sys.stderr)
