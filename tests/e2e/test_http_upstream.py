"""How the gateway treats an HTTP server, and TLS on both sides."""

import json
import ssl

import pytest

from support import HANDSHAKE, STATELESS, decision, free_port, save, text, wait_until
from support.policies import ONLY_ECHO, allowing, budget
from support.tls import Certificate


def failure(client, tool="echo"):
    """The error for a call that the server cannot answer. Over HTTP it may have any status."""
    reply = client.call(tool)
    assert "error" in reply, reply
    return reply["error"]


@pytest.mark.parametrize("server", ["http", "sse"])
def test_the_server_gets_its_own_credentials_and_none_of_the_client_s(lab, server):
    flags = ["--header", "X-Api-Key: upstream-secret"]
    rig = lab.rig(ONLY_ECHO, "http", server, flags=flags, open=False)
    rig.client.headers = {
        name: "Bearer MARK"
        for name in ("Authorization", "Cookie", "Proxy-Authorization", "X-Api-Key")
    }
    rig.client.open().listen()
    rig.still_works()
    rig.client.http("DELETE").wait()
    assert not rig.mock.saw("MARK")
    assert {got.headers["X-Api-Key"] for got in rig.mock.received} == {"upstream-secret"}


def test_the_server_s_cookies_and_sign_in_challenge_stay_with_the_gateway(lab, era):
    rig = lab.rig(ONLY_ECHO, "http", "http", era)
    headers = {"Set-Cookie": "a=MARK", "WWW-Authenticate": 'Bearer realm="MARK"'}
    rig.mock.guard = lambda request: request.channel.headers.update(headers)
    rig.still_works()
    rig.mock.on["echo"] = lambda call: call.channel.respond(401)
    rig.client.send(rig.client.call_message("echo")).wait()
    assert b"MARK" not in rig.client.seen


def test_connections_are_reused(lab, era):
    rig = lab.rig(ONLY_ECHO, "http", "http", era)
    for _ in range(30):
        rig.still_works()
    assert len(rig.mock.connections) < 10


@pytest.mark.parametrize("status", [400, 404, 429, 503])
def test_an_error_status_and_its_error_pass_through(lab, status, era):
    rig = lab.rig(ONLY_ECHO, "http", "http", era)
    error = {"code": -32022, "message": "no", "data": {"supported": ["2030-01-01"]}}
    rig.mock.on["echo"] = lambda call: call.channel.respond(
        status, json.dumps({"jsonrpc": "2.0", "id": call.id, "error": error}).encode()
    )
    response = rig.client.send(rig.client.call_message("echo", id="mine"))
    assert response.json() == {"jsonrpc": "2.0", "id": "mine", "error": error}
    assert response.status == status


def test_a_stdio_client_gets_every_http_failure_as_an_error_with_its_id(lab, era, subtests):
    rig = lab.rig(allowing("pay"), "stdio", "http", era)
    anonymous = b'{"jsonrpc":"2.0","id":null,"error":{"code":-32000,"message":"no"}}'
    for name, answer in {
        "a page": lambda channel: channel.respond(502, b"<html>", "text/html"),
        "no body": lambda channel: channel.respond(500),
        "a sign-in": lambda channel: channel.respond(401),
        "an error without an id": lambda channel: channel.respond(400, anonymous),
        "accepted and never answered": lambda channel: channel.respond(202),
        "an empty stream": lambda channel: channel.start(),
        "a dropped connection": lambda channel: channel.drop(),
        "a stream dropped part-way": lambda channel: (channel.write(b"data: {"), channel.drop())[1],
    }.items():
        with subtests.test(name):
            rig.mock.received.clear()
            rig.mock.on["pay"] = lambda call, answer=answer: answer(call.channel)
            failure(rig.client, "pay")
            rig.still_works()
            assert [call.params["name"] for call in rig.mock.calls] == ["pay", "echo"]


@pytest.mark.parametrize("client", ["stdio", "http"])
def test_a_redirect_takes_neither_the_call_nor_the_client_elsewhere(lab, client):
    rig, elsewhere = lab.rig(ONLY_ECHO, client, "http"), lab.mock("http")
    moved = {"Location": elsewhere.url}
    rig.mock.on["echo"] = lambda call: call.channel.respond(307, headers=moved)
    failure(rig.client)
    assert not elsewhere.received and b"location:" not in rig.client.seen.lower()


def test_an_old_sse_server_cannot_point_the_gateway_at_another_origin(lab):
    mock, elsewhere = lab.mock("sse"), lab.mock("http")
    mock.endpoint = elsewhere.url
    rig = lab.rig(ONLY_ECHO, "http", mock, open=False)
    assert "error" in rig.client.request("initialize", {"protocolVersion": HANDSHAKE})
    assert not elsewhere.received


def test_an_old_sse_stream_that_drops_fails_the_running_call(lab):
    rig = lab.rig(ONLY_ECHO, server="sse", era="2024-11-05")
    rig.mock.on["echo"] = lambda call: call.channel.drop()
    failure(rig.client)


@pytest.mark.parametrize("client", ["stdio", "http"])
def test_only_a_call_that_was_never_sent_is_refunded(lab, client):
    gone = lab.mock("http", port=free_port())
    gone.stop()
    rig = lab.rig(budget(2), client, gone, STATELESS)
    for _ in range(3):
        failure(rig.client, "pay")
    mock = lab.mock("http", port=gone.port)
    text(rig.client.call("pay"))
    mock.on["pay"] = lambda call: call.channel.drop()
    failure(rig.client, "pay")
    assert decision(rig.client.call("pay"))
    assert len(mock.calls) == 2


@pytest.mark.parametrize("server", ["stdio", "sse"])
def test_a_stdio_client_s_end_closes_what_it_had_open(lab, server):
    rig = lab.rig(ONLY_ECHO, server=server)
    rig.still_works()
    rig.gateway.process.stdin.close()
    assert rig.gateway.wait() == 0


def test_a_stdio_client_s_end_deletes_its_http_session(lab):
    rig = lab.rig(ONLY_ECHO, server="http")
    rig.still_works()
    assert rig.mock.calls[0].headers["Mcp-Session-Id"] in rig.mock.sessions
    assert rig.mock.calls[0].headers["MCP-Protocol-Version"] == HANDSHAKE
    rig.gateway.process.stdin.close()
    assert rig.gateway.wait() == 0
    wait_until(lambda: not rig.mock.sessions, "the session to be deleted")


@pytest.mark.parametrize("server", ["http", "sse"])
def test_tls_works_on_both_sides_with_private_authorities(lab, server):
    front, back = Certificate(lab.folder / "front"), Certificate(lab.folder / "back")
    flags = ["--tls-cert", front.cert, "--tls-key", front.key, "--ca", back.ca]
    rig = lab.rig(ONLY_ECHO, "http", lab.mock(server, certificate=back), flags=flags, open=False)
    assert rig.client.url.startswith("https://")
    with pytest.raises(ssl.SSLCertVerificationError):
        rig.client.open()
    plain = lab.http(rig.client.url.replace("https", "http"))
    assert plain.send(plain.call_message("echo")).wait().status != 200
    rig.client.ca = front.ca
    rig.client.open()
    assert rig.refused("wipe")["rule"] == "(default deny)"


@pytest.mark.parametrize("fault", ["no authority", "another authority", "another name"])
def test_a_server_whose_certificate_is_not_trusted_gets_nothing(lab, fault):
    served = Certificate(lab.folder / "served", "127.0.0.2" if "name" in fault else "127.0.0.1")
    trusted = Certificate(lab.folder / "other") if fault == "another authority" else served
    flags = [] if fault == "no authority" else ["--ca", trusted.ca]
    rig = lab.rig(ONLY_ECHO, "stdio", lab.mock("http", certificate=served), STATELESS, flags)
    message = failure(rig.client)["message"]
    assert "certificate" in (message + rig.gateway.stderr).lower()
    assert not rig.mock.received


def test_a_renewed_certificate_is_served_without_a_restart(lab):
    old, new = Certificate(lab.folder / "old"), Certificate(lab.folder / "new")
    flags = ["--tls-cert", old.cert, "--tls-key", old.key]
    rig = lab.rig(ONLY_ECHO, "http", flags=flags, open=False)
    rig.client.ca = old.ca
    rig.client.open()
    with rig.gateway.saying("reload failed"):
        save(old.cert, new.cert.read_bytes())
    rig.still_works()
    with rig.gateway.reloading():
        save(old.key, new.key.read_bytes())
    rig.client.ca = new.ca
    rig.still_works()


def test_a_stdio_client_goes_on_after_the_server_forgets_its_session(lab):
    rig = lab.rig(ONLY_ECHO, server="http")
    rig.still_works()
    rig.mock.sessions.clear()
    failure(rig.client)
    rig.still_works()
    assert len(rig.mock.got("initialize")) == 2
