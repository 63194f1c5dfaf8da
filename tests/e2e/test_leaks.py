"""A hidden tool and redacted text stay out of the client's reach, however a server sends them."""

import gzip
import json
import zlib

import pytest

from support import STATELESS, said, tool
from support.leaks import (
    GUARDED,
    RESULTS,
    SECRET,
    assert_filtered,
    assert_no_leak,
    both_requests,
    leaky,
    script,
)

SSE = "text/event-stream"
JSON = "application/json"


def test_hidden_tools_are_neither_listed_nor_callable(lab, pairing):
    rig = lab.rig(GUARDED, **pairing)
    script(rig, lambda request: RESULTS[request.method])
    assert_filtered(rig)
    assert rig.refused("wipe")["rule"] == "(hidden)"


def test_every_page_is_filtered_and_an_emptied_page_keeps_its_cursor(lab, pairing):
    rig = lab.rig(GUARDED, **pairing)
    pages = {
        None: {"tools": [tool("echo"), tool("wipe")], "nextCursor": "2"},
        "2": {"tools": [tool("wipe")], "nextCursor": ""},
        "": {"tools": [tool("wipe"), tool("pay")]},
    }
    rig.mock.on["tools/list"] = lambda request: pages[request.params.get("cursor")]
    assert rig.client.tools() == ["echo", "pay"]
    assert_no_leak(rig.client)


def test_a_filtered_list_is_private_and_short_lived(lab):
    result = lab.rig(GUARDED, "http", "http", STATELESS).client.request("tools/list")["result"]
    assert result["cacheScope"] == "private" and result["ttlMs"] <= 60_000


def test_every_copy_in_a_reply_is_redacted(lab, pairing):
    rig = lab.rig(GUARDED, **pairing)
    resource = {"type": "resource", "resource": {"uri": "file:///a", "text": SECRET}}
    error = {"code": 1, "message": SECRET, "data": [SECRET]}
    for reply in (
        {"result": {"content": [resource], "structuredContent": {"a": [SECRET]}}},
        {"result": said(SECRET, isError=True, _meta={"debug": SECRET})},
        {"result": {"resultType": "input_required", "inputRequests": {"a": {"params": SECRET}}}},
        {"error": error},
    ):
        rig.mock.on["read"] = lambda call, reply=reply: call.send(
            json.dumps({"jsonrpc": "2.0", "id": call.id, **reply}).replace("sk-", "s\\u006b-")
        )
        assert "[REDACTED]" in json.dumps(rig.client.call("read"))
    assert_no_leak(rig.client)


def test_the_envelope_of_a_redacted_reply_carries_no_copy(lab):
    rig = lab.rig(GUARDED)
    rig.mock.on["read"] = lambda call: call.send({**call.reply(said(SECRET)), "debug": SECRET})
    rig.client.call("read")
    assert_no_leak(rig.client)


def lines(reply, end):
    return "".join(f"data: {line}{end}" for line in reply.replace(", ", ",\n").split("\n")) + end


# Each is a content type, a content encoding, and the body's chunks for a reply's text.
FRAMINGS = {
    "CRLF": (SSE, None, lambda reply: [f"event: message\r\ndata: {reply}\r\n\r\n"]),
    "bare CR": (SSE, None, lambda reply: [f"event: message\rdata: {reply}\r\r"]),
    "mixed line ends": (SSE, None, lambda reply: [f": hi\rid: 1\r\ndata: {reply}\n\r"]),
    "several data lines": (SSE, None, lambda reply: [lines(reply, "\n")]),
    "several data lines with CR": (SSE, None, lambda reply: [lines(reply, "\r")]),
    "a byte at a time": (SSE, None, lambda reply: "\ufeff" + lines(reply, "\r\n")),
    "a byte-order mark": (SSE, None, lambda reply: [f"\ufeffdata: {reply}\n\n"]),
    "no space": (SSE, None, lambda reply: [f"data:{reply}\nevent:message\n\n"]),
    "a copy in a comment": (SSE, None, lambda reply: [f": {reply}\n\ndata: {reply}\n\n"]),
    "a copy in another field": (SSE, None, lambda reply: [f"Data: {reply}\ndata: {reply}\n\n"]),
    "a copy in another event": (
        SSE,
        None,
        lambda reply: [f"event: log\ndata: {reply}\n\ndata: {reply}\n\n"],
    ),
    "a type in capitals": ("Text/Event-Stream; charset=UTF-8", None, lambda r: [f"data: {r}\n\n"]),
    "gzipped events": (SSE, "gzip", lambda reply: [f"data: {reply}\n\n"]),
    "gzipped JSON": (JSON, "gzip", lambda reply: [reply]),
    "deflated JSON": (JSON, "deflate", lambda reply: [reply]),
    "JSON on many lines": (JSON + ";charset=utf-8", None, lambda r: [r.replace(", ", ",\r\n")]),
}


@pytest.mark.parametrize("client", ["stdio", "http"])
def test_a_reply_is_filtered_in_every_framing(lab, client, era, subtests):
    rig = lab.rig(GUARDED, client, "http", era)
    for name, (content_type, encoding, frame) in FRAMINGS.items():

        def answer(request, content_type=content_type, encoding=encoding, frame=frame):
            pack = {"gzip": gzip.compress, "deflate": zlib.compress, None: bytes}[encoding]
            request.channel.start(200, content_type, {"Content-Encoding": encoding})
            for chunk in frame(leaky(request)):
                request.channel.write(pack(chunk.encode()))

        with subtests.test(name):
            script(rig, answer)
            assert_filtered(rig)
    assert not any("unparsed" in message for message in rig.client.inbox)


def id_last(reply):
    head, result = reply[1:-1].split(', "result"')
    return f'{{"result"{result}, {head}}}'


UNREADABLE = {
    "cut short": lambda reply: reply[:-1],
    "text after it": lambda reply: reply + " x",
    "a repeated result": lambda reply: reply[:-1] + ', "result": {"tools": [], "content": []}}',
    "a repeated key, with the id last": lambda reply: id_last(reply[:-2] + ', "a": 1, "a": 2}}'),
    "Result beside result": lambda reply: reply.replace('"result"', '"result": {}, "Result"'),
    "NaN": lambda reply: reply[:-2] + ', "a": NaN}}',
    "not UTF-8": lambda reply: reply[:-2] + ', "a": "\udcff"}}',
    "too deep": lambda reply: reply[:-2] + ', "a": ' + "[" * 200 + "]" * 200 + "}}",
    "too large": lambda reply: reply[:-2] + ', "a": "' + "a" * 70_000 + '"}}',
    "too large, with the id last": lambda r: id_last(r[:-2] + ', "a": "' + "a" * 70_000 + '"}}'),
    "also an error": lambda reply: reply[:-1] + ', "error": {"code": 1, "message": ""}}',
}


def test_a_reply_that_cannot_be_parsed_becomes_an_error(lab, pairing, subtests):
    rig = lab.rig(GUARDED, **pairing, flags=["--limit", "message_bytes=65536"])
    for name, spoil in UNREADABLE.items():
        with subtests.test(name):
            script(
                rig, lambda got, f=spoil: got.send(f(leaky(got)).encode(errors="surrogateescape"))
            )
            for request in both_requests(rig.client):
                assert "error" in rig.client.ask(request)
            rig.still_works()
    assert_no_leak(rig.client)


# Each is a status, a content type, a content encoding and the body for a reply's text.
ODD_RESPONSES = {
    "an error status": (500, JSON, None, str.encode),
    "an error status with events": (400, SSE, None, lambda reply: f"data: {reply}\n\n".encode()),
    "an error page": (502, "text/html", None, lambda reply: f"<p>{reply}".encode()),
    "accepted, with a body": (202, JSON, None, str.encode),
    "plain text": (200, "text/plain", None, str.encode),
    "no content type": (200, None, None, str.encode),
    "UTF-16": (200, JSON + "; charset=utf-16", None, lambda reply: reply.encode("utf-16")),
    "a byte-order mark": (200, JSON, None, lambda reply: reply.encode("utf-8-sig")),
    "a batch": (200, JSON, None, lambda reply: f"[{reply}]".encode()),
    "events called JSON": (200, JSON, None, lambda reply: f"data: {reply}\n\n".encode()),
    "JSON called events": (200, SSE, None, str.encode),
    "an unfinished event": (200, SSE, None, lambda reply: f"data: {reply}".encode()),
    "an unknown encoding": (200, JSON, "compress", str.encode),
    "false gzip": (200, JSON, "gzip", str.encode),
    "gzip past the limit": (200, JSON, "gzip", lambda r: gzip.compress(r.encode() + b" " * 2**20)),
}


@pytest.mark.parametrize("client", ["stdio", "http"])
def test_an_odd_http_response_is_answered_and_leaks_nothing(lab, client, era, subtests):
    rig = lab.rig(GUARDED, client, "http", era, ["--limit", "message_bytes=65536"])
    for name, (status, content_type, encoding, body) in ODD_RESPONSES.items():

        def answer(got, status=status, content_type=content_type, encoding=encoding, body=body):
            headers = {"Content-Encoding": encoding}
            got.channel.respond(status, body(leaky(got)), content_type, headers)

        with subtests.test(name):
            script(rig, answer)
            for request in both_requests(rig.client):
                response = rig.client.send(request)
                if not response or response.wait().status < 400:
                    rig.client.reply(request["id"])
            assert_no_leak(rig.client)
    rig.still_works()


def test_a_list_that_a_client_could_read_another_way_leaks_nothing(lab, subtests):
    rig = lab.rig(GUARDED)
    for result in (
        {"tools": [], "Tools": [tool("wipe")]},
        {"TOOLS": [tool("wipe")]},
        {"tools": [{**tool("echo"), "Name": "wipe"}]},
        {"tools": [{"Name": "wipe"}]},
        {"tools": [{"name": ["wipe"]}, "wipe", [tool("wipe")]]},
        {"tools": {"0": tool("wipe")}},
        {"tools": json.dumps([tool("wipe")])},
    ):
        with subtests.test(str(result)):
            rig.mock.on["tools/list"] = lambda _, result=result: result
            rig.client.request("tools/list")
            assert_no_leak(rig.client)
