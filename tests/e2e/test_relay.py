"""Every pairing of transports and eras carries the whole protocol."""

import json
import threading

import pytest

from support import ALLOW_ALL, HANDSHAKE, STATELESS, decision, said, text, tool, wait_until
from support.client import META
from support.leaks import GUARDED
from support.policies import ONLY_ECHO, allowing, budget


def test_an_allowed_call_arrives_and_a_denied_one_does_not(lab, pairing):
    rig = lab.rig(ONLY_ECHO, **pairing)
    assert rig.client.tools() == ["echo", "pay", "wipe"]
    refusal = rig.refused("wipe")
    assert (refusal["verdict"], refusal["rule"]) == ("deny", "(default deny)")
    assert {got.stateless for got in rig.mock.calls} == {pairing["era"] == STATELESS}
    assert bool(rig.mock.got("initialize")) == (pairing["era"] == HANDSHAKE)


@pytest.mark.parametrize("client", ["stdio", "http"])
def test_a_refusal_is_an_ordinary_result_that_says_when_to_retry(lab, client, era):
    rig = lab.rig(budget(10, increment_from="args.amount"), client, era=era)
    text(rig.client.call("pay", {"amount": 7}))
    reply = rig.client.call("pay", {"amount": 4})
    result, refusal = reply["result"], decision(reply)
    assert (result["isError"], result["resultType"]) == (True, "complete")
    assert "structuredContent" not in result
    assert refusal["rule"] == "/tools/pay/limits/payments"
    assert refusal["rule"] in result["content"][0]["text"]
    assert float(refusal["remaining"]) == 3 and refusal["retry_after_ms"] > 0
    text(rig.client.call("pay", {"amount": 3}))
    assert [call.arguments["amount"] for call in rig.mock.calls] == [7, 3]


def test_a_held_call_is_refused_as_needing_approval(lab):
    policy = allowing(pay={"action": "require_approval"})
    refusal = lab.rig(policy, flags=["--limit", "hold_seconds=0"]).refused("pay")
    assert refusal["verdict"] == "hold"


def test_the_server_gets_the_rewritten_arguments(lab, pairing):
    rig = lab.rig(allowing(pay={"set": {"args.dry_run": True}}), **pairing)
    text(rig.client.call("pay", {"dry_run": False, "amount": 2**70}))
    assert rig.mock.calls[0].arguments == {"dry_run": True, "amount": 2**70}
    bare = rig.client.request("tools/call", {"name": "pay"})
    assert text(bare) == '{"dry_run": true}'


def test_ids_keep_their_type_and_digits(lab, pairing):
    rig = lab.rig(ONLY_ECHO, **pairing)
    release = rig.mock.hold("echo")
    ids = [0, "0", "", -1, 2**53, 2**53 + 1, 'a "b"\n\u00e9']
    for id in ids:
        rig.client.begin("echo", {"id": id}, id)
    rig.mock.wait_for("tools/call", len(ids))
    release.set()
    for id in ids:
        assert text(rig.client.reply(id)) == json.dumps({"id": id})
        assert decision(rig.client.call("wipe", id=id))


def test_unknown_methods_fields_and_errors_pass_unchanged(lab, pairing):
    rig = lab.rig(GUARDED, **pairing)
    error = {"code": 4711, "message": "no", "data": {"why": [1]}}
    rig.mock.on["vendor/run"] = lambda got: {"got": got.params["x"]}
    rig.mock.on["read"] = lambda got: got.send({**got.reply(said("a", later=1)), "outer": 2})
    rig.mock.on["pay"] = lambda got: got.send({"jsonrpc": "2.0", "id": got.id, "error": error})
    assert rig.client.request("vendor/run", {"x": 2**70})["result"]["got"] == 2**70
    reply = rig.client.call("read", future={"a": 1}, _meta={"vendor/key": 3})
    assert (reply["result"]["later"], reply["outer"]) == (1, 2)
    assert rig.mock.calls[0].params["future"] == {"a": 1}
    assert rig.mock.calls[0].meta["vendor/key"] == 3
    assert rig.client.call("pay")["error"] == error


def test_a_slow_call_delays_no_other(lab, pairing):
    rig = lab.rig(allowing("pay"), **pairing)
    release = rig.mock.hold("pay")
    slow = rig.client.begin("pay")
    rig.mock.wait_for("tools/call")
    quick = {rig.client.begin("echo", {"n": n}): n for n in range(50)}
    for id, n in quick.items():
        assert text(rig.client.reply(id)) == json.dumps({"n": n})
    release.set()
    assert text(rig.client.reply(slow)) == "{}"


def test_progress_arrives_event_by_event_while_the_call_runs(lab, pairing):
    rig = lab.rig(GUARDED, **pairing)
    heard = threading.Semaphore(0)

    def report(call):
        for step in (1, 2, 3):
            progress = {"progressToken": call.meta["progressToken"], "progress": step}
            call.notify("notifications/progress", progress)
            heard.acquire()
        return said("done")

    rig.mock.on["read"] = report
    id = rig.client.begin("read", _meta={"progressToken": "mine"})
    for step in (1, 2, 3):
        progress = rig.client.notice("notifications/progress")["params"]
        assert progress == {"progressToken": "mine", "progress": step}
        heard.release()
    assert text(rig.client.reply(id)) == "done"


def test_a_cancellation_reaches_the_call_that_it_names(lab, pairing):
    rig = lab.rig(allowing("pay"), **pairing)
    release = rig.mock.hold("echo")
    kept = rig.client.begin("echo", id="7")
    rig.mock.wait_for("tools/call")
    rig.mock.on["pay"] = lambda call: call.channel.wait_closed()
    stream = rig.client.send(rig.client.call_message("pay", id=7))
    call = rig.mock.wait_for("tools/call", 2)
    stateless = pairing["era"] == STATELESS
    if stateless and stream:
        stream.close()
    else:
        rig.client.notify("notifications/cancelled", {"requestId": 7})
    if stateless and pairing["server"] == "http":
        wait_until(call.channel.closed.is_set, "the call's stream to close")
    else:
        assert repr(rig.mock.wait_for("notifications/cancelled").params["requestId"]) == repr(
            call.id
        )
    release.set()
    assert text(rig.client.reply(kept)) == "{}"


@pytest.mark.parametrize("server", ["stdio", "http"])
def test_a_dropped_connection_cancels_nothing_in_the_handshake_era(lab, server):
    rig = lab.rig(allowing("pay"), "http", server)
    rig.mock.hold("pay")
    stream = rig.client.send(rig.client.call_message("pay"))
    rig.mock.wait_for("tools/call")
    stream.close()
    rig.still_works()
    rig.still_works()
    assert not rig.mock.got("notifications/cancelled")


@pytest.mark.parametrize("server", ["stdio", "http", "sse"])
@pytest.mark.parametrize("client", ["stdio", "http"])
def test_a_server_may_ask_the_client_with_the_id_of_the_running_call(lab, client, server):
    rig = lab.rig(GUARDED, client, server)

    def ask(call):
        call.send({"jsonrpc": "2.0", "id": call.id, "method": "roots/list"})
        answers = lambda: [got for got in rig.mock.received if "result" in got.message]  # noqa: E731
        (answer,) = wait_until(answers, "the client's answer")
        return said(f"{answer.id == call.id} {answer.message['result']['roots'][0]['uri']}")

    rig.mock.on["read"] = ask
    id = rig.client.begin("read")
    asked = rig.client.notice("roots/list")
    rig.client.send(
        {"jsonrpc": "2.0", "id": asked["id"], "result": {"roots": [{"uri": "file:///"}]}}
    )
    assert text(rig.client.reply(id)) == "True file:///"


def test_a_notification_outside_any_call_reaches_a_listening_client(lab, pairing):
    rig = lab.rig(ALLOW_ALL, **pairing)
    rig.client.listen("mine")
    stateless = pairing["era"] == STATELESS
    if pairing["server"] == "stdio" and not stateless:
        stream = rig.mock.wait_for("initialize")
    else:
        stream = wait_until(lambda: rig.mock.listeners, "a stream to the server")[0]
    tag = {"_meta": {META + "subscriptionId": stream.id}} if stateless else {}
    stream.notify("notifications/tools/list_changed", tag)
    params = rig.client.notice("notifications/tools/list_changed")["params"]
    assert params == ({"_meta": {META + "subscriptionId": "mine"}} if stateless else {})


def test_the_gateway_advertises_that_the_tool_list_changes(lab, pairing):
    rig = lab.rig(ALLOW_ALL, **pairing)
    stateless = pairing["era"] == STATELESS
    hello = rig.client.request("server/discover") if stateless else rig.client.hello
    assert hello["result"]["capabilities"]["tools"]["listChanged"] is True


@pytest.mark.parametrize("server", ["stdio", "http"])
def test_every_round_of_a_call_that_needs_input_is_judged(lab, server):
    capped = {"conditions": [{"path": "args.amount", "op": "gt", "value": 5}]}
    policy = budget(2)
    policy["tools"]["pay"]["deny_if"] = [capped]
    rig = lab.rig(policy, "http", server, STATELESS)
    rig.mock.on["pay"] = lambda call: (
        said(call.params["requestState"])
        if "requestState" in call.params
        else {"resultType": "input_required", "requestState": "theirs"}
    )
    state = rig.client.call("pay", {"amount": 1})["result"]["requestState"]
    assert decision(rig.client.call("pay", {"amount": 9}, requestState=state))
    assert text(rig.client.call("pay", {"amount": 1}, requestState=state)) == "theirs"
    repeats = [rig.client.call("pay", {"amount": 1}, requestState=state) for _ in range(3)]
    assert all(map(decision, repeats[1:]))


def test_a_session_bounds_its_unanswered_requests(lab):
    rig = lab.rig(allowing("pay"), flags=["--limit", "requests=3"])
    release = rig.mock.hold("pay")
    ids = [rig.client.begin("pay") for _ in range(3)]
    rig.mock.wait_for("tools/call", 3)
    assert "requests" in rig.client.call("pay")["error"]["message"]
    release.set()
    assert [text(rig.client.reply(id)) for id in ids] == ["{}"] * 3
    rig.still_works()
    assert len(rig.mock.calls) == 4


@pytest.mark.parametrize("client", ["stdio", "http"])
def test_mirrored_headers_agree_with_the_body_that_is_sent(lab, client):
    rig = lab.rig(allowing(**{"p\u00e4y": {"set": {"args.to": " eu "}}}), client, "http", STATELESS)
    mirrored = {"to": {"type": "string", "x-mcp-header": "To"}}
    rig.mock.tools = [tool("p\u00e4y", inputSchema={"type": "object", "properties": mirrored})]
    rig.client.tools()
    rig.client.headers = {"Mcp-Param-To": "us"}
    text(rig.client.call("p\u00e4y", {"to": "us"}))
    headers = rig.mock.calls[0].headers
    assert (headers["MCP-Protocol-Version"], headers["Mcp-Method"]) == (STATELESS, "tools/call")
    assert headers.get_all("Mcp-Name") == ["=?base64?cMOkeQ==?="]
    assert headers.get_all("Mcp-Param-To") == ["=?base64?IGV1IA==?="]
