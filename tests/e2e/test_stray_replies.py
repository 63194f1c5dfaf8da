"""A reply that comes twice, late, on another stream or under another id is still filtered."""

import json
import threading

import pytest

from support import STATELESS, decision, text, wait_until
from support.leaks import (
    GUARDED,
    SECRET,
    assert_filtered,
    assert_no_leak,
    both_requests,
    leaky,
    script,
)


def with_id(reply, id):
    return {**json.loads(reply), "id": id}


# What a server sends for a reply's text and the id it was given.
STRAYS = {
    "twice": lambda reply, id: [reply, reply],
    "with a null id": lambda reply, id: [with_id(reply, None)],
    "with the id as text": lambda reply, id: [with_id(reply, f"{id}")],
    "with the id as a fraction": lambda reply, id: [reply.replace(f": {id},", f": {id}.0,", 1)],
    "with a method": lambda reply, id: [{**json.loads(reply), "method": "ping"}],
    "with a null error": lambda reply, id: [{**json.loads(reply), "error": None}],
    "with a null method": lambda reply, id: [{**json.loads(reply), "method": None}],
    "with half a surrogate pair": lambda reply, id: [
        reply.replace('"result": {', '"result": {"\\ud800": "\\udc00", ')
    ],
    "in a batch": lambda reply, id: [f"[{reply}]"],
    "after a byte-order mark": lambda reply, id: ["\ufeff" + reply],
    "after a log line's start": lambda reply, id: ["log: " + reply],
}


def test_a_stray_copy_of_a_reply_leaks_nothing(lab, pairing, subtests):
    rig = lab.rig(GUARDED, **pairing)
    for name, strays in STRAYS.items():

        def answer(request, strays=strays):
            for message in [*strays(leaky(request), request.id), leaky(request)]:
                request.send(message)

        with subtests.test(name):
            script(rig, answer)
            for request in both_requests(rig.client):
                rig.client.ask(request)
            rig.still_works()
            assert_no_leak(rig.client)


@pytest.mark.parametrize(
    ("sent", "read_as"),
    [
        ("5", "5"),
        ("5.0", "5"),
        ("5e0", "5"),
        ('"5"', "5"),
        ("-0", "0"),
        ('"\\u0061"', '"a"'),
        (str(2**53 + 1), str(2**53)),
    ],
)
@pytest.mark.parametrize("client", ["stdio", "http"])
def test_a_reply_cannot_pass_as_that_of_a_harmless_request(lab, client, sent, read_as):
    """A client picks two ids that the server takes for one, hoping for the wrong filter."""
    rig = lab.rig(GUARDED, client)
    rig.mock.on["ping"] = lambda _: None

    def normalising(request):
        try:
            id = int(float(request.id))
        except ValueError:
            id = request.id
        request.send(with_id(leaky(request), id))

    script(rig, normalising)
    for count, request in enumerate(both_requests(rig.client), 1):
        rig.client.send(f'{{"jsonrpc":"2.0","id":{read_as},"method":"ping"}}')
        rig.mock.wait_for("ping")
        answered = len(rig.client.inbox)
        rig.client.send(json.dumps({**request, "id": "ID"}).replace('"ID"', sent))
        wait_until(
            lambda method=request["method"], answered=answered: (
                rig.mock.got(method) or len(rig.client.inbox) > answered
            ),
            f"request {count} to be sent or refused",
        )
        rig.still_works()
        rig.still_works()
    assert_no_leak(rig.client)


def test_a_reply_after_a_cancellation_is_not_taken_for_a_new_request_s(lab, pairing):
    rig = lab.rig(GUARDED, **pairing)
    late, sent = threading.Event(), threading.Event()
    rig.mock.on["read"] = lambda call: (late.wait(), call.send(leaky(call)), sent.set())[1]
    rig.mock.on["ping"] = lambda _: (late.set(), sent.wait(), {})[2]
    stream = rig.client.send(rig.client.call_message("read", id=7))
    rig.mock.wait_for("tools/call")
    if stream and pairing["era"] == STATELESS:
        stream.close()
    else:
        rig.client.notify("notifications/cancelled", {"requestId": 7})
    rig.client.request("ping", id=7)
    late.set()
    wait_until(sent.is_set, "the late reply")
    rig.still_works()
    assert_no_leak(rig.client)


@pytest.mark.parametrize("client", ["stdio", "http"])
def test_a_reply_on_the_stream_of_another_request_leaks_nothing(lab, client):
    rig = lab.rig(GUARDED, client, "http")
    rig.client.listen()
    rig.mock.on["read"] = lambda call: call.channel.wait_closed()
    rig.client.begin("read")
    reply = leaky(rig.mock.wait_for("tools/call"))
    rig.mock.guard = lambda got: got.method == "notifications/x" and got.send(reply)
    rig.mock.on["ping"] = lambda ping: ping.send(reply) or {}
    if response := rig.client.send({"jsonrpc": "2.0", "method": "notifications/x"}):
        response.wait()
    rig.client.request("ping")
    wait_until(lambda: rig.mock.listeners, "the standing stream")[0].send(reply)
    rig.mock.listeners[0].notify("notifications/last", {})
    rig.client.notice("notifications/last")
    assert_no_leak(rig.client)


def test_a_reply_is_reviewed_by_the_policy_that_allowed_its_call(lab, pairing):
    rig = lab.rig(GUARDED, **pairing)
    release = rig.mock.hold("read")
    id = rig.client.begin("read", {"key": SECRET})
    rig.mock.wait_for("tools/call")
    rig.swap({"version": "1", "default": "deny", "tools": {}})
    release.set()
    assert text(rig.client.reply(id)) == '{"key": "[REDACTED]"}'
    assert decision(rig.client.call("read"))


def cut_off(mock):
    """Has the mock end each stream early, and give the reply to whoever resumes it."""
    waiting = {}

    def prime(request):
        event = f"event-{len(waiting)}"
        waiting[event] = leaky(request)
        request.channel.write(f"id: {event}\nretry: 10\ndata:\n\n".encode())

    def resume(request):
        request.channel.start()
        if reply := waiting.get(request.headers["Last-Event-ID"]):
            request.channel.write(f"id: last\ndata: {reply}\n\n".encode())
            request.notify("notifications/last", {})
        request.channel.wait_closed()

    mock.on |= {"read": prime, "tools/list": prime, "GET": resume}


def test_the_gateway_resumes_a_stream_for_a_stdio_client(lab):
    rig = lab.rig(GUARDED, "stdio", "http")
    cut_off(rig.mock)
    assert_filtered(rig)
    assert len(rig.mock.calls) == 1


@pytest.mark.parametrize("replica", ["the same", "another"])
def test_a_reply_on_a_resumed_stream_is_filtered_each_time_it_is_replayed(lab, replica):
    state = lab.redis().url if replica == "another" else "memory"
    rig = lab.rig(GUARDED, "http", "http", flags=["--state", state])
    cut_off(rig.mock)
    first = second = rig.client.url
    if replica == "another":
        second = lab.run(
            rig.policy, "--listen", "127.0.0.1:0", "--state", state, *rig.mock.flags
        ).url()
    for request, kept in zip(both_requests(rig.client), ["echo", "key [REDACTED]."], strict=True):
        rig.client.url = first
        (priming,) = rig.client.send(request).wait().events
        assert (priming["retry"], priming["data"]) == ("10", "")
        rig.client.url = second
        stream = rig.client.get({"Last-Event-ID": priming["id"]})
        assert kept in json.dumps(rig.client.reply(request["id"]))
        stream.close()
        again = rig.client.get({"Last-Event-ID": priming["id"]})
        wait_until(lambda again=again: again.ended or b"/last" in again.body, "the replay")
        again.close()
    assert_no_leak(rig.client)
