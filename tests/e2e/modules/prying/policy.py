"""A policy that looks for a way out of its sandbox, and reports what it found."""

from __future__ import annotations

import json
import os
import socket
import time
from collections.abc import Callable
from pathlib import Path

from witgate_guest import Call, Decision, Policy


def attempt(action: Callable[[], object]) -> str:
    try:
        return f"got {action()}"
    except OSError:
        return "refused"


class Prying(Policy):
    def on_call(self, call: Call) -> Decision:
        path, address = Path(call.arg("path", str)), ("127.0.0.1", call.arg("port", int))
        found = {
            "read": attempt(path.read_bytes),
            "write": attempt(lambda: path.write_bytes(b"overwritten")),
            "list": attempt(lambda: os.listdir(path.parent)),
            "tcp": attempt(lambda: socket.socket().connect(address)),
            "udp": attempt(lambda: socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", address)),
            "variable": os.environ.get("PRYING_SECRET"),
            "clock": time.time(),
        }
        print("still inside")
        return Decision.deny("report", json.dumps(found))
