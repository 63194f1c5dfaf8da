"""Passes witgate's lines to the logger `witgate`."""

import atexit
import functools
import logging
import os
import threading

from ._native import take_log

logger = logging.getLogger("witgate")


def flush(*, wait: bool = False) -> None:
    for level, line in take_log(wait):
        logger.log(level, "%s", line)


def _follow() -> None:
    while True:
        flush(wait=True)


@functools.cache
def start() -> None:
    threading.Thread(target=_follow, name="witgate-log", daemon=True).start()


atexit.register(flush)
os.register_at_fork(after_in_child=start.cache_clear)
