"""Replies that hold what the policy GUARDED keeps back."""

import json

from .client import text
from .mock import said, tool

SECRET = "sk-live-0123456789"
GUARDED = {
    "version": "1",
    "default": "allow",
    "hide": ["wipe"],
    "tools": {"read": {"redact": ["sk-live-[0-9]+"]}},
}
RESULTS = {
    "tools/list": {"tools": [tool("echo"), tool("wipe")]},
    "tools/call": said(f"key {SECRET}."),
}


def leaky(request):
    """The text of a reply that holds what must be kept back."""
    return json.dumps(request.reply(RESULTS[request.method]))


def script(rig, answer):
    rig.mock.on["read"] = rig.mock.on["tools/list"] = answer


def both_requests(client):
    return [client.message("tools/list"), client.call_message("read")]


def assert_filtered(rig):
    assert rig.client.tools() == ["echo"]
    assert text(rig.client.call("read")) == "key [REDACTED]."
    assert_no_leak(rig.client)


def assert_no_leak(client):
    """Neither the tool that GUARDED hides nor the text it redacts got through, in any spelling."""
    __tracebackhide__ = True
    seen = bytes(client.seen).replace(b"\0", b"").decode(errors="replace") + repr(client.inbox)
    for hidden in (SECRET, "wipe"):
        place = seen.find(hidden)
        assert place < 0, f"leaked: {seen[max(0, place - 300) : place + 100]}"
