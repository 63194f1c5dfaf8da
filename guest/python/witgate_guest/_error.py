"""Errors, and how an exception is put into words."""

import os

_LIBRARIES = (os.path.dirname(__file__) + os.sep, os.path.dirname(os.__file__) + os.sep, "<")


class PolicyError(Exception):
    """The input cannot be judged. Raised in a hook, it denies the call with its message."""


def explain(error: BaseException) -> str:
    """A `PolicyError`'s message; for anything else, also its type and the author's last line."""
    if isinstance(error, PolicyError):
        return str(error)
    place = ""
    # Walked by hand, since the `traceback` module imports and reads files as it goes.
    frame = error.__traceback__
    while frame is not None:
        path = frame.tb_frame.f_code.co_filename
        if not path.startswith(_LIBRARIES):
            place = f" at {os.path.basename(path)}:{frame.tb_lineno}"
        frame = frame.tb_next
    return f"{type(error).__name__}{place}: {error}"
