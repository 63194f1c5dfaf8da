"""Modules that misbehave, in a running gateway."""

import json
import socket

import pytest
from test_authoring import MODULES, copied, toolchains  # noqa: F401
from test_shadow import unruly  # noqa: F401

from support import ALLOW_ALL, decision, need, save, text, witgate

pytestmark = pytest.mark.xdist_group("authoring")


def test_a_wasi_guest_reaches_no_file_socket_variable_or_clock(lab):
    need("componentize-py")
    module = lab.folder / "prying.wasm"
    witgate("build", copied(MODULES / "prying", lab.folder / "prying"), "-o", module)
    assert b"wasi:sockets/tcp" in module.read_bytes()
    secret = save(lab.folder / "secret", "gold")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        rig = lab.rig(module, env={"PRYING_SECRET": "gold"})
        reply = rig.client.call("pay", {"path": str(secret), "port": listener.getsockname()[1]})
        with pytest.raises(BlockingIOError):
            listener.accept()
    refused = dict.fromkeys(["read", "write", "list", "tcp", "udp"], "refused")
    assert json.loads(decision(reply)["message"]) == refused | {"variable": None, "clock": 0}
    assert secret.read_text() == "gold"
    assert rig.mock.calls == []
    rig.gateway.wait_for("says: still inside")


def test_calls_in_a_looping_policy_stall_nothing_else(lab, unruly):  # noqa: F811
    settings = {"on_call": "loop", "on_reply": ""}
    stuck, fine = lab.mock(), lab.mock()
    servers = {
        "stuck": {**stuck.table, "policies": [{"path": unruly, "settings": settings}]},
        "fine": {**fine.table, "policies": [lab.policy(ALLOW_ALL)]},
    }
    limits = {"policy_ms": 5000}
    gateway = lab.serve({"allow_unauthenticated": True, "servers": servers, "limits": limits})
    looping, other = lab.http(gateway.url("stuck")).open(), lab.http(gateway.url("fine")).open()
    # More than the gateway has threads for its sockets.
    waiting = [looping.begin("pay") for _ in range(6)]
    assert text(other.call("echo", {"n": 1})) == '{"n": 1}'
    assert lab.audit("call", 1)[0]["server"] == "fine"
    for request in waiting:
        assert "time limit of 5s" in decision(looping.reply(request))["message"]
    assert stuck.calls == []
