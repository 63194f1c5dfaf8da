"""Policy documents that several files of tests use. Each lets `echo` through."""

import json

from .programs import ROOT

WIRE = json.loads((ROOT / "tests/cases/wire.json").read_text())
ONLY_ECHO = {"version": "1", "default": "deny", "tools": {"echo": {}}}


def allowing(*tools, **rules):
    listed = {name: {} for name in ("echo", *tools)}
    return {"version": "1", "default": "deny", "tools": listed | rules}


def budget(most, **limit):
    """Limits `pay`. The window slides, so that a test may run across midnight."""
    counted = {"counter": "payments", "window": "day", "sliding": True, "max": most, **limit}
    return allowing(pay={"limits": [counted]})
