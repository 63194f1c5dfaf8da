"""Clients that go away or come back, and servers that never answer."""

import json
import threading

import pytest

from support import ERAS, HANDSHAKE, STATELESS, decision, said, text, wait_until, witgate
from support.policies import ONLY_ECHO, allowing, budget


def replay_on_get(mock, name, result):
    """Answers `name` on a resumable stream, and sends that answer again on every GET."""
    sent = []

    def answer(request):
        sent.append(json.dumps(request.reply(result)).encode())
        request.channel.write(b"id: 1\ndata: \n\nid: 2\ndata: %s\n\n" % sent[0])

    mock.on[name] = answer
    mock.on["GET"] = lambda request: request.channel.write(b"id: 2\ndata: %s\n\n" % sent[0])


def test_a_list_replayed_under_the_id_of_a_later_call_is_still_filtered(lab):
    rig = lab.rig(allowing("pay") | {"hide": ["wipe"]}, "http", "http")
    replay_on_get(rig.mock, "tools/list", {"tools": rig.mock.tools})
    rig.mock.hold("pay")
    rig.client.request("tools/list", id=5)
    rig.client.begin("pay", id=5)
    rig.mock.wait_for("tools/call")
    (replayed,) = rig.client.get({"Last-Event-ID": "1"}).wait().messages
    assert [tool["name"] for tool in replayed["result"]["tools"]] == ["echo", "pay"]


def test_a_reviewed_reply_that_was_lost_on_the_way_can_be_resumed_and_is_charged_once(lab):
    policy = allowing(pay={"redact": ["gold"]}, wipe={"after": ["pay"]})
    rig = lab.rig(policy, "http", "http")
    replay_on_get(rig.mock, "pay", said("some gold"))
    rig.client.call("pay")
    (replayed,) = rig.client.get({"Last-Event-ID": "1"}).wait().messages
    assert text(replayed) == "some [REDACTED]"
    assert used() == [1]


def used():
    return [it["used"] for it in json.loads(witgate("status", "--json").stdout)["budgets"]]


@pytest.mark.parametrize(("server", "streams"), [("stdio", False), ("http", False), ("http", True)])
def test_a_reply_is_counted_although_its_client_has_gone(lab, server, streams):
    rig = lab.rig(allowing("pay", wipe={"after": ["pay"]}), "http", server)
    release = threading.Event()

    def slowly(call):
        if streams:
            call.notify("notifications/message", {"level": "info", "data": "begun"})
        release.wait()
        return said("paid")

    rig.mock.on["pay"] = slowly
    response = rig.client.send(rig.client.call_message("pay"))
    rig.mock.wait_for("tools/call")
    (response.started() if streams else response).close()
    rig.still_works()
    release.set()
    wait_until(lambda: not decision(rig.client.call("wipe")), "the success to be counted")


@pytest.mark.parametrize("era", ERAS)
def test_a_call_whose_client_leaves_at_once_is_audited_if_it_is_charged(lab, era):
    rig = lab.rig(budget(1000), "http", era=era)
    for _ in range(60):
        rig.client.send(rig.client.call_message("pay")).close()
    assert not decision(rig.client.call("pay"))
    wait_until(lambda: used() == [len(lab.audit("call"))], lambda: f"{used()} in the audit log")
    if era == HANDSHAKE:
        wait_until(lambda: used() == [len(rig.mock.calls)], "each charged call to be sent")


@pytest.mark.parametrize("server", ["stdio", "http"])
@pytest.mark.parametrize("client", ["stdio", "http"])
def test_a_server_that_only_pings_does_not_put_off_the_deadline(lab, client, server):
    rig = lab.rig(allowing("pay"), client, server, flags=["--limit", "call_seconds=3"])

    def ping(call):
        while not rig.mock.stopped.wait(0.2):
            call.send({"jsonrpc": "2.0", "id": "alive", "method": "ping"})

    rig.mock.on["pay"] = ping
    assert "call_seconds" in rig.client.call("pay")["error"]["message"]


def test_a_call_that_timed_out_gives_up_its_connection(lab):
    rig = lab.rig(allowing("pay"), "stdio", "http", flags=["--limit", "call_seconds=3"])
    rig.mock.on["pay"] = lambda call: call.channel.wait_closed()
    assert "call_seconds" in rig.client.call("pay")["error"]["message"]
    wait_until(rig.mock.calls[0].channel.closed.is_set, "the connection to close")


def test_calls_that_wait_for_one_listing_share_its_failure(lab):
    rig = lab.rig(ONLY_ECHO, "stdio", "http", STATELESS, flags=["--limit", "call_seconds=3"])
    rig.mock.on["tools/list"] = lambda request: request.channel.wait_closed()
    for request in [rig.client.begin("echo") for _ in range(5)]:
        assert text(rig.client.reply(request)) == "{}"
    assert len(rig.mock.got("tools/list")) == 1
