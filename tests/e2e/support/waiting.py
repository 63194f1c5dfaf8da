"""Waiting for conditions, with a deadline that a heavily loaded machine still meets."""

import os
import socket
import subprocess
import time

DEADLINE = float(os.environ.get("WITGATE_TEST_DEADLINE", "60"))


def wait_until(condition, what, seconds=DEADLINE):
    """Returns the condition's first true value. `what` may be a function, called on failure."""
    __tracebackhide__ = True
    end = time.monotonic() + seconds
    pause = 0.001
    while not (value := condition()):
        if time.monotonic() > end:
            raise AssertionError(f"gave up waiting for {what() if callable(what) else what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.05)
    return value


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def alive(pid):
    """A zombie counts as ended, since a container may have no init to reap orphans."""
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1] not in ("", "Z")
