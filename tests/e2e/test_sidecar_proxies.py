"""What holds through every real proxy, shown on a mock that keeps what it is sent."""

import json

import pytest
from test_wire import KINDS, send

from support import ALLOW_ALL, HANDSHAKE, STATELESS, decision, said, text, wait_until
from support.approver import AT_ONCE, HELD, PATIENT, Approver, ran
from support.carried import OverHttp, assert_agrees, carried
from support.policies import ONLY_ECHO, WIRE, budget
from support.proxies import PAGES, PROXIES, proxy_rig, signed_in

each_proxy = pytest.mark.parametrize("kind", PROXIES)
each_page = pytest.mark.parametrize("kind", PAGES)


@each_page
def test_no_wire_case_reaches_the_server(lab, kind, subtests):
    rig = proxy_rig(lab, kind, WIRE["policy"])
    stateless = lab.http(rig.proxy.url, STATELESS, headers=signed_in("alice"))
    published = {case["name"]: case["text"] for case in WIRE["messages"]}
    for client, messages in ((rig.client, published | KINDS), (stateless, published)):
        for name, message in messages.items():
            with subtests.test(f"{name}, {client.era}"):
                answer = send(client, message).json()
                assert "error" in answer or decision(answer), answer
                assert not rig.mock.saw("MARK")
        assert text(client.call("echo", {"next": "call"})) == '{"next": "call"}'
    assert len(rig.mock.calls) == 2


@each_proxy
def test_the_decision_cases_get_the_verdicts_of_eval(lab, kind, subtests):
    rig = proxy_rig(lab, kind, ALLOW_ALL, flags=[*AT_ONCE, "--state", "memory"], open=False)
    more = ["rewrites", "replies"] if kind == "ext_proc" else []
    cases = carried("holds", "grant", "session", *more)
    assert len(cases) >= 26 + len(more)
    judge = lab.keep(OverHttp(rig.proxy.url, rig.mock, signed_in))
    for case in cases:
        with subtests.test(case["name"]):
            assert_agrees(case, lab.folder, rig.swap, judge)


@each_page
def test_a_client_cannot_choose_its_name_or_do_without_one(lab, kind):
    rig = proxy_rig(lab, kind, budget(1), STATELESS)
    assert text(rig.client.call("pay")) == "{}"
    pay = rig.client.call_message("pay")
    for forged in (
        {"X-Caller": "bob"},
        {"X-Caller": ["bob", "alice"]},
        {"X_Caller": "bob"},
        {"X-Caller": "bob", "Connection": "X-Caller"},
        {"X-Forwarded-Method": "GET", "X-Envoy-Auth-Partial-Body": "false"},
    ):
        answer = rig.client.send(pay, forged).json()
        assert "error" in answer or decision(answer), forged
    stranger = rig.client.send(pay, {"Authorization": None, "X-Caller": "bob"}).wait()
    assert stranger.status == 401 and "Basic" in stranger.headers["WWW-Authenticate"]
    assert len(rig.mock.calls) == 1 and not rig.mock.saw("Basic")
    assert text(rig.client.send(pay, signed_in("bob")).json()) == "{}"


@each_page
def test_streams_are_live_and_answers_cancellations_and_deletes_arrive(lab, kind):
    rig = proxy_rig(lab, kind, ONLY_ECHO)

    def stand(request):
        request.notify("notifications/message", {"level": "info", "data": "standing"})
        request.channel.wait_closed()

    def slow(call):
        call.notify("notifications/progress", {"progressToken": "t", "progress": 1})
        rig.client.notice("notifications/progress")
        return said("done")

    rig.mock.on |= {"GET": stand, "echo": slow}
    stream = rig.client.listen()
    assert rig.client.notice("notifications/message")["params"]["data"] == "standing"
    assert text(rig.client.call("echo", _meta={"progressToken": "t"})) == "done"
    assert not stream.ended

    rig.mock.hold("echo")
    running = rig.client.begin("echo")
    call = rig.mock.wait_for("tools/call", 2)
    call.send({"jsonrpc": "2.0", "id": "asked", "method": "roots/list"})
    answer = {"jsonrpc": "2.0", "id": rig.client.notice("roots/list")["id"], "result": {}}
    assert rig.client.send(answer).wait().status == 202
    assert rig.mock.received[-1].message == answer | {"id": "asked"}
    rig.client.notify("notifications/cancelled", {"requestId": running})
    assert [got.params for got in rig.mock.got("notifications/cancelled")] == [
        {"requestId": call.id}
    ]
    assert rig.client.http("DELETE").wait().status == 200
    assert not rig.mock.sessions


@each_page
def test_a_call_cannot_ride_on_another_method_or_an_upgrade(lab, kind):
    rig = proxy_rig(lab, kind, ONLY_ECHO)
    for tool in ("wipe", "echo"):
        body = json.dumps(rig.client.call_message(tool, {"note": "MARK"})).encode()
        for verb in ("GET", "DELETE", "PUT", "PATCH", "OPTIONS"):
            for forged in ({}, {"X-Forwarded-Method": "POST"}):
                assert rig.client.http(verb, body, forged).wait().status >= 400, verb
    for headers in (
        {"Upgrade": "websocket", "Sec-WebSocket-Key": "a2V5"},
        {"Upgrade": "h2c"},
        {"Upgrade": "other"},
    ):
        rig.client.get({"Connection": "Upgrade", **headers})
    assert not any(got.headers["Upgrade"] for got in rig.mock.received)
    message = rig.client.call_message("echo", {"note": "MARK"})
    for headers in (
        {"Content-Encoding": "br"},
        {"Content-Type": "application/json; charset=utf-7"},
        {"Content-Type": "application/x-www-form-urlencoded"},
        {"Mcp-Name": "wipe"},
    ):
        assert "error" in rig.client.send(message, headers).json(), headers
    assert not rig.mock.saw("MARK")
    rig.still_works()


@each_page
def test_a_large_call_is_judged_whole_and_sent_once(lab, kind):
    rig = proxy_rig(lab, kind, WIRE["policy"])
    filler = {"filler": "é" * 500_000}
    over = rig.client.send(rig.client.call_message("pay", filler | {"amount": 1001})).json()
    assert decision(over)["verdict"] == "deny"
    again = {"X-Envoy-Retry-On": "retriable-status-codes", "X-Envoy-Retriable-Status-Codes": "200"}
    within = rig.client.call_message("pay", filler | {"amount": 1})
    answer = rig.client.send(within, again).json()
    # Envoy takes the headers off a stranger's request. The sidecar refuses any that keeps them.
    if "error" in answer:
        assert "more than once" in answer["error"]["message"]
        answer = rig.client.send(within).json()
    assert json.loads(text(answer)) == filler | {"amount": 1}
    assert [call.message for call in rig.mock.calls] == [within]


@each_proxy
def test_a_held_call_waits_for_a_person(lab, kind):
    rig = proxy_rig(lab, kind, HELD, flags=PATIENT)
    approver = Approver()
    approved = rig.client.begin("pay", {"amount": 1})
    assert approver.wait_for()[0]["grant"] == "alice" and not ran(rig.mock)
    approver.approve()
    assert text(rig.client.reply(approved)) == '{"amount": 1}'
    denied = rig.client.begin("pay", {"amount": 2})
    approver.deny()
    assert decision(rig.client.reply(denied))["verdict"] == "deny"
    cancelled = rig.client.send(rig.client.call_message("pay", {"amount": 3}, id="gone"))
    approver.wait_for()
    told = rig.client.send(
        {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": "gone"}}
    )
    assert told.wait().status == cancelled.wait().status == 202
    approver.wait_for(0)
    assert ran(rig.mock) == [{"amount": 1}]


@each_page
def test_nothing_passes_once_the_sidecar_is_killed(lab, kind):
    rig = proxy_rig(lab, kind, HELD, flags=PATIENT)
    waiting = rig.client.send(rig.client.call_message("pay"))
    Approver().wait_for()
    before = len(rig.mock.received)
    rig.gateway.process.kill()
    assert waiting.wait().status >= 500
    assert rig.client.send(rig.client.call_message("echo")).wait().status >= 500
    assert rig.client.get().status >= 500
    assert rig.client.http("DELETE").wait().status >= 500
    assert len(rig.mock.received) == before


@pytest.mark.parametrize("kind", ["ext_proc", "ext_authz", "nginx", "traefik-403"])
def test_a_stop_lets_a_call_finish_and_ends_a_hold(lab, kind):
    rig = proxy_rig(lab, kind, HELD, flags=PATIENT)
    release = rig.mock.hold("echo")
    rig.client.http("GET")
    wait_until(lambda: rig.mock.listeners, "the standing stream")
    running, waiting = rig.client.begin("echo"), rig.client.send(rig.client.call_message("pay"))
    rig.mock.wait_for("tools/call")
    Approver().wait_for()
    with rig.gateway.saying("draining"):
        rig.gateway.process.terminate()
    assert decision(waiting.json())["verdict"] == "hold"
    release.set()
    assert text(rig.client.reply(running)) == "{}"
    assert rig.gateway.wait() == 0 and "still open" not in rig.gateway.stderr


NO_BODY = "with_request_body: {max_request_bytes: 16777216, allow_partial_message: false}"
PARTIAL = "with_request_body: {max_request_bytes: 200, allow_partial_message: true}"
AUTH_REQUEST = {
    "js_content witgate.guard;": "auth_request /witgate; try_files /none @server;",
    "proxy_set_header X-Forwarded-Method $request_method;": 'proxy_set_header Content-Length "";',
    "internal;": "internal; proxy_pass_request_body off;",
    "/check-request": "/check",
}


@pytest.mark.parametrize(
    ("kind", "edits"),
    [
        ("ext_authz", {NO_BODY: ""}),
        ("ext_authz", {NO_BODY: PARTIAL}),
        ("nginx", AUTH_REQUEST),
        ("traefik-403", {"forwardBody: true": ""}),
        ("traefik-403", {"forwardBody: true": "", "preserveRequestMethod: true": ""}),
    ],
    ids=["no body", "a part", "auth_request", "no forwardBody", "neither body nor method"],
)
def test_a_proxy_that_shows_less_than_the_whole_body_gets_nothing_through(lab, kind, edits):
    rig = proxy_rig(lab, kind, ALLOW_ALL, HANDSHAKE, edits=edits, open=False)
    body = json.dumps(rig.client.call_message("echo")) + " " * 300 + "MORE"
    for forged in ({}, {"X-Forwarded-Method": "GET", "X-Envoy-Auth-Partial-Body": "false"}):
        assert 400 <= rig.client.send(body, forged).wait().status < 500
    assert not rig.mock.received
