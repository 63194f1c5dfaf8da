"""Each agent has a token, and what belongs to one grant is closed to every other."""

import json

import pytest

from support import STATELESS, decision, said, text, wait_until, witgate
from support.client import META
from support.policies import ONLY_ECHO, allowing, budget
from support.team import Team, status_of_call, token_in


@pytest.fixture(params=["stdio", "http"])
def server(request):
    return request.param


def test_only_a_live_token_for_this_server_gets_in(lab, era):
    mock = lab.mock("http")
    other = {**mock.table, "policies": [lab.policy(ONLY_ECHO)]}
    team = Team(lab, ONLY_ECHO, mock, servers={"other": other})
    token = team.token("alice", "--server", "main")
    for wrong in (None, "", "nonsense", token[:-1], token + "x", token.swapcase()):
        client = lab.http(team.gateway.url("main"), era, token=wrong)
        for response in (client.send(client.call_message("echo")), client.get()):
            assert response.wait().status == 401
            assert response.headers["WWW-Authenticate"].startswith("Bearer")
    assert status_of_call(lab.http(team.gateway.url("other"), era, token=token)) == 403
    assert not mock.received
    assert text(team.client("alice", era).call("echo")) == "{}"
    assert lab.audit("call", 1)[0]["grant"] == "alice"


def test_a_token_reaches_no_server_log_or_store(lab, server):
    team = Team(lab, ONLY_ECHO, server)
    client = team.client("alice")
    client.listen()
    text(client.call("echo"))
    client.http("DELETE").wait()
    tail = client.token[-20:]
    client.token += "x"
    assert status_of_call(client) == 401
    team.gateway.stop()
    assert not team.mock.saw(tail)
    assert tail not in team.gateway.stderr + team.grant("list")
    assert tail not in str([child.env for child in getattr(team.mock, "children", [])])
    assert not any(tail.encode() in file.read_bytes() for file in lab.folder.iterdir())


def test_a_grant_s_policies_add_to_the_server_s(lab):
    strict = lab.policy({**ONLY_ECHO, "hide": ["wipe"]}, "strict.json")
    grants = {"intern": {"policies": [strict]}, "temp": {"servers": {"main": [strict]}}}
    team = Team(lab, allowing("pay"), grants=grants)
    for name in grants:
        client = team.client(name)
        assert decision(client.call("pay"))["policy"] == "strict"
        assert client.tools() == ["echo", "pay"]
    assert not team.mock.calls
    staff = team.client("staff")
    assert text(staff.call("pay")) == "{}" and "wipe" in staff.tools()


def test_a_grant_with_no_policy_is_denied_everything(lab):
    team = Team(lab, None, grants={"alice": {"policies": [lab.policy(ONLY_ECHO)]}})
    team.mock.on["resources/read"] = lambda _: {"contents": []}
    bob = team.client("bob")
    assert decision(bob.call("echo"))["rule"] == "(no policy)"
    assert bob.tools() == []
    assert "error" in bob.request("resources/read", {"uri": "file:///a"})
    assert not team.mock.calls and not team.mock.got("resources/read")
    assert text(team.client("alice").call("echo")) == "{}"


@pytest.mark.parametrize("change", ["revoke", "rotate"])
def test_a_token_that_is_withdrawn_stops_at_once_and_its_streams_end(lab, server, era, change):
    team = Team(lab, allowing("pay"), server)
    alice, bob = team.client("alice", era), team.client("bob", era)
    release = team.mock.hold("pay")
    streams = [alice.listen(), alice.send(alice.call_message("pay", {"late": "MARK"}))]
    unaffected = bob.listen()
    team.mock.wait_for("tools/call")
    output = team.grant(change, "alice")
    assert status_of_call(alice) == 401
    for stream in streams:
        stream.wait()
    release.set()
    assert text(bob.call("echo")) == "{}" and not unaffected.ended
    assert b"MARK" not in alice.seen and len(team.mock.calls) == 2
    if change == "rotate":
        assert text(lab.http(alice.url, era, token=token_in(output)).open().call("echo")) == "{}"


def test_a_token_expires_and_its_stream_ends(lab):
    team = Team(lab, ONLY_ECHO)
    team.token("alice", "--server", "main", "--expires", "8s")
    alice = team.client("alice")
    alice.listen().wait()
    assert status_of_call(alice) == 401


@pytest.mark.parametrize("server", ["stdio", "http", "sse"])
def test_one_grant_cannot_use_another_s_session(lab, server):
    team = Team(lab, ONLY_ECHO, server)
    alice, bob = team.client("alice"), team.client("bob")
    before = len(team.mock.received)
    for stolen in [alice.session, *getattr(team.mock, "sessions", [])]:
        headers = {"Mcp-Session-Id": stolen}
        for response in (
            bob.send(bob.call_message("echo"), headers),
            bob.send({"jsonrpc": "2.0", "id": 1, "result": {}}, headers),
            bob.get(headers | {"Last-Event-ID": "1"}),
            bob.http("DELETE", None, headers),
        ):
            assert response.wait().status in (400, 403, 404)
    assert [got for got in team.mock.received[before:] if "initialized" not in str(got)] == []
    assert text(alice.call("echo")) == "{}"


def test_a_stateless_request_cannot_carry_another_s_session_to_the_server(lab):
    team = Team(lab, ONLY_ECHO, "http")
    alice, bob = team.client("alice"), team.client("bob", STATELESS)
    for stolen in [alice.session, *team.mock.sessions]:
        bob.send(bob.call_message("echo"), {"Mcp-Session-Id": stolen}).wait()
    assert not any(call.headers["Mcp-Session-Id"] for call in team.mock.calls)


@pytest.mark.parametrize(("scope", "passed"), [("grant", 2), ("session", 2), ("server", 1)])
def test_grants_share_a_counter_only_if_its_scope_says_so(lab, scope, passed, era):
    team = Team(lab, budget(1, scope=scope))
    for client in [team.client("alice", era), team.client("bob", era)] * 2:
        client.headers = {"X-Grant": "carol"}
        client.call("pay", _meta={"grant": "carol", "session": str(len(client.inbox))})
    assert len(team.mock.calls) == passed


def test_a_made_up_session_gives_a_stateless_client_no_fresh_budget(lab, server):
    team = Team(lab, budget(1, scope="session"), server)
    alice = team.client("alice", STATELESS)
    for session in (None, "a", "b"):
        alice.send(alice.call_message("pay"), {"Mcp-Session-Id": session}).wait()
    assert len(team.mock.calls) == 1


def test_overlapping_calls_with_one_id_get_their_own_replies_and_progress(lab, server, era):
    team = Team(lab, allowing("pay"), server)
    clients = [team.client(name, era) for name in ("alice", "bob") * 4]
    team.mock.on["pay"] = lambda call: (
        team.mock.wait_for("tools/call", len(clients)),
        call.notify(
            "notifications/progress",
            {"progressToken": call.meta["progressToken"], "progress": call.arguments["n"]},
        ),
        said(json.dumps(call.arguments)),
    )[-1]
    for n, client in enumerate(clients):
        client.begin("pay", {"n": n}, id=1, _meta={"progressToken": 1})
    for n, client in enumerate(clients):
        assert json.loads(text(client.reply(1))) == {"n": n}
        progress = [got["params"] for got in client.inbox if "method" in got]
        assert progress == [{"progressToken": 1, "progress": n}]


def test_two_calls_with_one_id_in_one_session_never_get_each_other_s_reply(lab, server):
    rig = lab.rig(allowing("pay"), "http", server)
    release = rig.mock.hold("pay")
    first = rig.client.send(rig.client.call_message("pay", {"n": 1}, id=7))
    rig.mock.wait_for("tools/call")
    (second,) = rig.client.send(rig.client.call_message("echo", {"n": 2}, id=7)).wait().messages
    release.set()
    assert "error" in second or text(second) == '{"n": 2}'
    assert [text(reply) for reply in first.wait().messages] == ['{"n": 1}']


def test_stateless_clients_of_two_grants_never_share_a_child(lab):
    team = Team(lab, ONLY_ECHO)
    for name in ("alice", "bob", "alice"):
        text(team.client(name, STATELESS).call("echo"))
    hers, his, hers_again = (call.channel for call in team.mock.calls)
    assert hers is hers_again and hers is not his


def test_clients_that_share_a_child_cannot_cancel_or_hear_each_other(lab):
    rig = lab.rig(allowing("pay"), "http", era=STATELESS)
    first, second = rig.client, lab.http(rig.client.url, STATELESS)
    first.listen(1)
    second.listen(1)
    release = rig.mock.hold("pay")
    running = first.begin("pay")
    for id in (running, rig.mock.wait_for("tools/call").id):
        second.notify("notifications/cancelled", {"requestId": id})
    for stream, uri in zip(rig.mock.listeners, ("file:///1", "file:///2"), strict=True):
        tag = {META + "subscriptionId": stream.id}
        stream.notify("notifications/resources/updated", {"uri": uri, "_meta": tag})
    for client, uri in [(first, "file:///1"), (second, "file:///2")]:
        heard = client.notice("notifications/resources/updated")["params"]
        assert heard == {"uri": uri, "_meta": {META + "subscriptionId": 1}}
    release.set()
    assert text(first.reply(running)) == "{}"
    assert not rig.mock.got("notifications/cancelled")


def test_one_grant_cannot_take_all_the_children(lab):
    team = Team(lab, ONLY_ECHO, limits={"children": 4})
    team.client("alice"), team.client("alice")
    with pytest.raises(AssertionError, match="children"):
        team.client("alice")
    assert text(team.client("bob").call("echo")) == "{}"
    wait_until(lambda: len(team.mock.children) == 3, "three children")


def test_a_token_that_is_revoked_while_its_request_arrives_is_refused(lab):
    team = Team(lab, ONLY_ECHO, "http")
    alice = team.client("alice")
    body = json.dumps(alice.call_message("echo")).encode()
    response = alice.http("POST", body[:-1], {"Content-Length": str(len(body))})
    text(alice.call("echo", {"before": "revocation"}))
    team.grant("revoke", "alice")
    response.write(body[-1:])
    assert response.wait().status == 401
    assert len(team.mock.calls) == 1


def test_run_asks_for_tokens_when_told_to(lab):
    rig = lab.rig(ONLY_ECHO, "http", flags=["--auth", "--name", "bank"], open=False)
    assert status_of_call(rig.client) == 401
    rig.client.token = token_in(witgate("grant", "create", "alice", "--server", "bank").stdout)
    rig.client.open()
    rig.refused("wipe")
    assert {entry["grant"] for entry in lab.audit("call", 2)} == {"alice"}
