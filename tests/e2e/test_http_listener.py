"""What the HTTP listener accepts from agents."""

import contextlib
import gzip
import json
import socket
import threading
import zlib
from urllib.parse import urlsplit

import pytest

from support import DEADLINE, STATELESS, decision, fetch, said, text, tool, wait_until, witgate
from support.policies import ONLY_ECHO, allowing


def marked(rig, tool="echo"):
    return rig.client.call_message(tool, {"note": "MARK"})


def assert_turned_away(rig, response, *statuses):
    assert response.wait().status in statuses, response.error or response.body
    rig.still_works()
    assert not rig.mock.saw("MARK")


def connect(rig):
    address = urlsplit(rig.client.url)
    return socket.create_connection((address.hostname, address.port), DEADLINE)


def read_to_end(connection):
    data = b""
    with connection, contextlib.suppress(ConnectionResetError):
        while chunk := connection.recv(65536):
            data += chunk
    return data


def head(rig, *fields):
    lines = ["POST /mcp HTTP/1.1", "Host: 127.0.0.1", "Content-Type: application/json"]
    lines += ["Accept: application/json, text/event-stream", "Connection: close"]
    lines += [f"Mcp-Session-Id: {rig.client.session}"] if rig.client.session else []
    return "\r\n".join([*lines, *fields, "", ""]).encode()


@pytest.fixture(params=["stdio", "http"])
def server(request):
    return request.param


def test_a_wrong_or_missing_content_type_is_refused(lab, server, era, subtests):
    rig = lab.rig(ONLY_ECHO, "http", server, era)
    for content_type in (
        None,
        "",
        "text/plain",
        "text/plain; application/json",
        "application/x-www-form-urlencoded",
        "application/json-seq",
        "application/json; charset=utf-7",
        "application/json; charset=utf-16",
        ["application/json", "text/plain"],
    ):
        with subtests.test(repr(content_type)):
            response = rig.client.send(marked(rig), {"Content-Type": content_type})
            assert_turned_away(rig, response, 400, 415)
    rig.client.headers = {"Content-Type": 'Application/JSON; charset="UTF-8"'}
    rig.still_works()


def test_a_header_that_disagrees_with_the_body_is_refused(lab, server, subtests):
    rig = lab.rig(allowing("pay"), "http", server, STATELESS)
    for headers in (
        {"Mcp-Name": "pay"},
        {"Mcp-Name": "ECHO"},
        {"Mcp-Name": "=?base64?d2lwZQ==?="},
        {"Mcp-Name": "=?base64?!?="},
        {"Mcp-Name": ["echo", "wipe"]},
        {"Mcp-Name": None},
        {"Mcp-Method": "tools/list"},
        {"Mcp-Method": ["tools/call", "ping"]},
        {"Mcp-Method": None},
        {"MCP-Protocol-Version": "2025-11-25"},
    ):
        with subtests.test(str(headers)):
            response = rig.client.send(marked(rig), headers)
            assert_turned_away(rig, response, 400)
            assert response.json()["error"]["code"] == -32020
    assert_turned_away(rig, rig.client.send(marked(rig, "wipe"), {"Mcp-Name": "echo"}), 400)
    rig.client.headers = {"Mcp-Name": "=?base64?ZWNobw==?="}
    rig.still_works()


def test_a_header_cannot_carry_another_argument_than_the_one_judged(lab):
    rig = lab.rig(ONLY_ECHO, "http", "http", STATELESS)
    mirrored = {"region": {"type": "string", "x-mcp-header": "Where"}}
    rig.mock.tools = [tool("echo", inputSchema={"type": "object", "properties": mirrored})]
    # The client has not listed the tools, so nothing it did has shown the gateway that schema.
    for arguments in ({"region": "eu"}, {}):
        message = rig.client.call_message("echo", arguments)
        assert_turned_away(rig, rig.client.send(message, {"Mcp-Param-Where": "MARK"}), 200, 400)


def test_a_header_cannot_name_another_tool_in_the_handshake_era(lab):
    rig = lab.rig(ONLY_ECHO, "http", "http")
    for message in (marked(rig), rig.client.message("ping")):
        rig.client.send(message, {"Mcp-Method": "tools/call", "Mcp-Name": "wipe"}).wait()
    rig.still_works()
    assert not rig.mock.saw("wipe")


def test_a_foreign_origin_or_host_is_refused(lab, era, subtests):
    rig = lab.rig(ONLY_ECHO, "http", "http", era, ["--allow-origin", "https://app.example.com"])
    origins = ["https://evil.example", "null", "", "http://localhost.evil.example"]
    origins += ["http://127.0.0.1@evil.example", "http://app.example.com"]
    origins += ["https://app.example.com:8443", "https://app.example.com.evil.example"]
    origins += [["http://localhost", "https://evil.example"]]
    hosts = ["evil.example", "127.0.0.1.evil.example", "localhost.evil.example:80"]
    for headers in [{"Origin": name} for name in origins] + [{"Host": name} for name in hosts]:
        with subtests.test(str(headers)):
            assert_turned_away(rig, rig.client.send(marked(rig), headers), 403)
            assert_turned_away(rig, rig.client.http("GET", None, headers), 403)
            assert_turned_away(rig, rig.client.http("DELETE", None, headers), 403)
    for origin in ("https://app.example.com", "http://localhost:6274", "http://[::1]:1"):
        rig.client.headers = {"Origin": origin, "Host": "localhost"}
        rig.still_works()


def test_a_compressed_body_is_refused(lab, server):
    rig = lab.rig(ONLY_ECHO, "http", server)
    body = json.dumps(marked(rig)).encode()
    for encoding, data in [
        ("gzip", gzip.compress(body)),
        ("deflate", zlib.compress(body)),
        ("gzip", body),
        ("identity, br", body),
        (None, gzip.compress(body)),
    ]:
        assert_turned_away(rig, rig.client.send(data, {"Content-Encoding": encoding}), 400, 415)
    assert len(rig.mock.calls) == 5


def test_an_oversize_body_is_refused_whether_or_not_its_size_is_declared(lab):
    rig = lab.rig(ONLY_ECHO, "http", flags=["--limit", "message_bytes=4096"])
    body = json.dumps(marked(rig)).encode().ljust(4097)
    for request in (
        head(rig, "Content-Length: 4097") + body,
        head(rig, "Transfer-Encoding: chunked") + b"1001\r\n" + body + b"\r\n0\r\n\r\n",
    ):
        connection = connect(rig)
        connection.sendall(request)
        answer = read_to_end(connection)
        assert answer.startswith(b"HTTP/1.1 413") and b"message_bytes" in answer
    rig.client.send(json.dumps(rig.client.call_message("echo", id=7)).ljust(4096))
    assert text(rig.client.reply(7)) == "{}"
    assert not rig.mock.saw("MARK")


def test_a_client_that_never_finishes_sending_is_dropped_and_stalls_no_one(lab):
    rig = lab.rig(ONLY_ECHO, "http", flags=["--limit", "read_seconds=2"])
    body = json.dumps(marked(rig)).encode()
    beginnings = [
        b"",
        head(rig)[:-2],
        head(rig, f"Content-Length: {len(body) + 1}") + body,
        head(rig, "Transfer-Encoding: chunked") + b"%x\r\n%s\r\n" % (len(body), body),
    ]
    connections = [connect(rig) for _ in beginnings]
    for connection, beginning in zip(connections, beginnings, strict=True):
        connection.sendall(beginning)
    rig.still_works()
    for connection in connections:
        assert read_to_end(connection)[9:12] in (b"", b"408")

    with connect(rig) as dripping:
        dripping.sendall(head(rig, "Content-Length: 1000000") + body)

        def is_dropped():
            try:
                dripping.sendall(b" ")
            except OSError:
                return True

        wait_until(is_dropped, "a client that keeps dripping bytes to be dropped")
    rig.still_works()
    assert not rig.mock.saw("MARK")


def test_a_body_that_is_cut_off_is_not_forwarded(lab):
    rig = lab.rig(ONLY_ECHO, "http")
    body = json.dumps(marked(rig)).encode()
    connection = connect(rig)
    connection.sendall(head(rig, f"Content-Length: {len(body) + 1}") + body)
    connection.shutdown(socket.SHUT_WR)
    assert b" 200 " not in read_to_end(connection)
    rig.still_works()
    assert not rig.mock.saw("MARK")


def test_no_other_verb_or_path_carries_a_call(lab):
    rig = lab.rig(ONLY_ECHO, "http", "http")
    body = json.dumps(marked(rig, "wipe")).encode()
    for verb in ("PUT", "PATCH"):
        assert_turned_away(rig, rig.client.http(verb, body), 405)
    for path in ("/", "/mcp/other", "/mcp/../admin", "/messages", "/metrics"):
        response = fetch(
            rig.gateway.origin + path, "POST", {"Content-Type": "application/json"}, body
        )
        assert_turned_away(rig, response, 404)
    rig.client.url += "?method=tools/call&name=MARK"
    rig.client.http("GET", body).started()
    rig.client.http("DELETE", body).wait()
    assert not rig.mock.saw("MARK")
    assert {got.path for got in rig.mock.received} == {"/mcp"}


def test_a_denial_has_status_200(lab, era):
    rig = lab.rig(ONLY_ECHO, "http", era=era)
    response = rig.client.send(marked(rig, "wipe")).wait()
    assert response.status == 200 and decision(response.messages[0])


@pytest.mark.parametrize("server", ["stdio", "http", "sse"])
def test_a_session_must_be_named_and_ends_on_delete(lab, server):
    rig = lab.rig(ONLY_ECHO, "http", server)
    assert_turned_away(rig, rig.client.send(marked(rig), {"Mcp-Session-Id": "made-up"}), 404)
    if server != "http":
        assert_turned_away(rig, rig.client.send(marked(rig), {"Mcp-Session-Id": None}), 400)
    stream = rig.client.listen()
    assert rig.client.http("DELETE").wait().status in (200, 204)
    stream.wait()
    assert rig.client.send(marked(rig)).wait().status == 404
    # An HTTP server keeps its own sessions, so that one 404 is the server's.
    assert not rig.mock.sessions if server == "http" else not rig.mock.saw("MARK")


@pytest.mark.parametrize("server", ["stdio", "sse"])
def test_sessions_are_bounded_and_one_that_ends_frees_its_place(lab, server):
    rig = lab.rig(ONLY_ECHO, "http", server, flags=["--limit", "sessions=2"])
    with pytest.raises(AssertionError, match="sessions"):
        for _ in range(2):
            lab.http(rig.client.url).open()
    rig.still_works()
    rig.client.http("DELETE").wait()
    assert text(lab.http(rig.client.url).open().call("echo")) == "{}"


def test_listening_beyond_loopback_without_authentication_takes_a_flag(lab):
    flags = ["-p", lab.policy(ONLY_ECHO), "--listen", "0.0.0.0:0", *lab.mock().flags]
    refused = witgate("run", *flags, status=None, timeout=DEADLINE)
    assert refused.returncode in (1, 2)
    assert "--allow-unauthenticated" in refused.stderr and "listening on" not in refused.stderr


@pytest.mark.parametrize("version", ["2024-11-05", "2025-03-26", "2025-06-18"])
def test_an_older_client_needs_no_version_header(lab, server, version):
    rig = lab.rig(ONLY_ECHO, "http", server, version, open=False)
    rig.client.headers = {"MCP-Protocol-Version": None}
    assert rig.client.open().hello["result"]["protocolVersion"] == version
    assert_turned_away(rig, rig.client.send([marked(rig)]), 400)
    assert rig.refused("wipe")["rule"] == "(default deny)"


def test_connections_are_bounded_and_one_that_closes_frees_its_place(lab):
    rig = lab.rig(ONLY_ECHO, "http", era=STATELESS, flags=["--limit", "connections=4"])
    idle = [connect(rig) for _ in range(4)]
    response = rig.client.send(marked(rig)).wait()
    assert response.status == 503 and b"connections" in response.body
    for connection in idle:
        connection.close()
    wait_until(lambda: rig.client.send(marked(rig)).wait().status == 200, "a free place")
    assert len(rig.mock.calls) == 1


def test_a_client_that_reads_nothing_does_not_stall_those_who_share_its_child(lab):
    rig = lab.rig(allowing("pay"), "http", era=STATELESS)
    flooding = threading.Event()

    def flood(call):
        for step in range(1000):
            progress = {"progressToken": call.meta["progressToken"], "progress": step}
            call.notify("notifications/progress", progress | {"message": "a" * 30_000})
            if step == 100:
                flooding.set()
        return said("done")

    rig.mock.on["pay"] = flood
    body = json.dumps(rig.client.call_message("pay", _meta={"progressToken": 1})).encode()
    fields = [f"MCP-Protocol-Version: {STATELESS}", "Mcp-Method: tools/call", "Mcp-Name: pay"]
    with connect(rig) as deaf:
        deaf.sendall(head(rig, *fields, f"Content-Length: {len(body)}") + body)
        wait_until(flooding.is_set, "the flood")
        for _ in range(200):
            rig.still_works()
