"""A server's connection is shared between callers, so the end of each response must be clear."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import DEADLINE, STATELESS, said, text
from support.policies import ONLY_ECHO

OK = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\n"


def sized(body, head=OK):
    return b"%sContent-Length: %d\r\n\r\n%s" % (head, len(body), body)


def chunked(body, size=b"%x", end=b"\r\n", head=OK):
    pieces = [body[:9], body[9:]]
    chunks = b"".join(size % len(piece) + b"\r\n" + piece + end for piece in pieces)
    return head + b"Transfer-Encoding: chunked\r\n\r\n" + chunks + b"0\r\n\r\n"


# Each with whether its connection may be used again.
CLEAR = {
    "a length": (sized, True),
    "the same length twice": (lambda it: sized(it, OK + b"content-length: %d\r\n" % len(it)), True),
    "chunks": (chunked, True),
    "chunk extensions": (lambda it: chunked(it, b"%X;a=b"), True),
    "trailers": (lambda it: chunked(it)[:-2] + b"X-Sum: 1\r\n\r\n", True),
    "interim responses": (lambda it: b"HTTP/1.1 103 Hints\r\n\r\n" * 2 + sized(it), True),
    "Connection: close": (lambda it: sized(it, OK + b"Connection: TE, Close\r\n"), False),
    "HTTP/1.0": (lambda it: sized(it).replace(b"1.1", b"1.0", 1), False),
    "chunks and a length": (lambda it: chunked(it, head=OK + b"Content-Length: 3\r\n"), False),
}
UNCLEAR = {
    "two lengths": lambda it: sized(it, OK + b"Content-Length: 3\r\n"),
    "a signed length": lambda it: sized(it).replace(b"Length: ", b"Length: +"),
    "another coding": lambda it: chunked(it).replace(b"chunked", b"gzip, chunked"),
    "a chunk that runs over": lambda it: chunked(it, end=b" \r\n"),
    "a bare line feed": lambda it: chunked(it, end=b"\n"),
    "a size past 64 bits": lambda it: chunked(it, b"1%016x"),
    "an upgrade": lambda it: b"HTTP/1.1 101 Switching\r\n\r\n" + it,
    "no HTTP": lambda it: it + b"\r\n\r\n",
    "an endless head": lambda it: sized(it, OK + b"X: %s\r\n" % (b"a" * 300_000)),
}


def reply(request_id, words):
    return json.dumps({"jsonrpc": "2.0", "id": request_id, "result": said(words)}).encode()


def answering(rig, frame, piece=1 << 20, then_close=False):
    """The client's reply when the server writes these bytes, and if the connection was kept."""

    def script(call):
        call.channel.started = call.channel.ended = True
        data = frame(reply(call.id, "first"))
        for start in range(0, len(data), piece):
            call.channel._put(data[start : start + piece])
        if then_close:
            call.channel.drop()

    rig.mock.on["echo"] = script
    answer = rig.client.call("echo")
    del rig.mock.on["echo"]
    rig.still_works()
    first, second = (call.channel.connection for call in rig.mock.calls[-2:])
    return answer, first is second


@pytest.fixture
def rig(lab):
    return lab.rig(ONLY_ECHO, "stdio", "http", STATELESS)


@pytest.mark.parametrize("piece", [1, 1 << 20])
def test_every_clear_framing_is_read_however_it_is_split(rig, piece, subtests):
    for name, (frame, reusable) in CLEAR.items():
        with subtests.test(name):
            answer, reused = answering(rig, frame, piece)
            assert (text(answer), reused) == ("first", reusable)


def test_an_unclear_framing_fails_its_call_and_ends_its_connection(rig, subtests):
    for name, frame in UNCLEAR.items():
        with subtests.test(name):
            answer, reused = answering(rig, frame)
            assert "the tool may have run" in answer["error"]["message"]
            assert not reused


def test_a_body_ends_at_a_close_only_if_it_has_no_length(rig):
    assert text(answering(rig, lambda it: OK + b"\r\n" + it, then_close=True)[0]) == "first"
    assert "error" in answering(rig, lambda it: sized(it + b" ")[:-1], then_close=True)[0]
    assert "error" in answering(rig, lambda it: chunked(it)[:-5], then_close=True)[0]


def test_a_second_response_is_not_taken_for_the_next_call_s(rig):
    answer, reused = answering(rig, lambda it: sized(it) + sized(it))
    assert (text(answer), reused) == ("first", False)


@pytest.mark.parametrize("status", [307, 308])
def test_a_redirect_on_the_same_origin_is_followed_with_the_call(rig, status):
    def move(request):
        if request.path == "/mcp":
            request.channel.respond(status, headers={"Location": "/mcp/?v=2"})

    rig.mock.guard = move
    rig.still_works()
    assert [call.path for call in rig.mock.calls] == ["/mcp", "/mcp/?v=2"]


def test_a_server_that_refuses_a_large_call_without_reading_it_is_heard(lab):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(DEADLINE)
        url = f"http://localhost:{listener.getsockname()[1]}/mcp"
        gateway = lab.run(lab.policy(ONLY_ECHO), "--listen", "0", "--upstream", url)
        client = lab.http(gateway.url(), STATELESS)
        with ThreadPoolExecutor() as pool:
            answer = pool.submit(client.call, "echo", {"text": "x" * 15_000_000})
            with listener.accept()[0] as connection:
                connection.sendall(sized(b"", b"HTTP/1.1 413 Too Large\r\n"))
                assert "HTTP 413" in answer.result(DEADLINE)["error"]["message"]
