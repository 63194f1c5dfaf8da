"""A client that stops reading."""

import json
import os
import threading

from support import DEADLINE, STATELESS, Client, decision, said, wait_until
from support.approver import ran
from support.crowd import Crowd
from support.policies import allowing

CALLS = 6000
MEGABYTE = 1 << 20


def test_a_stdio_client_that_stops_reading_is_not_read_from_and_loses_no_answer(lab):
    mock = lab.mock()
    process = lab.run(allowing("pay"), *mock.flags).process
    client, sent = Client(STATELESS), []

    def write():
        for number in range(CALLS):
            tool = "wipe" if number % 4 else "pay"
            # An id is the one thing that a client can make a denial long with.
            message = client.call_message(tool, id=f"{number:0900}")
            os.write(process.stdin.fileno(), json.dumps(message).encode() + b"\n")
            sent.append(message["id"])

    def stuck():
        """Nothing more is taken for a second, or all was."""
        before = len(sent)
        writer.join(1)
        return len(sent) == before and mock.calls

    writer = threading.Thread(target=write, daemon=True)
    writer.start()
    wait_until(stuck, "the gateway to stop reading")
    assert len(sent) < CALLS // 2

    replies = [json.loads(process.stdout.readline()) for _ in range(CALLS)]
    writer.join(DEADLINE)
    assert sorted(reply["id"] for reply in replies) == sent
    assert not [reply["error"] for reply in replies if "error" in reply]
    assert sum(bool(decision(reply)) for reply in replies) == CALLS * 3 // 4
    assert len(mock.calls) == len(ran(mock)) == CALLS // 4


def test_an_http_client_that_stops_reading_slows_its_own_stream_and_no_other(lab):
    rig = lab.rig(allowing("pay"), "http", "http", STATELESS)
    steps, last = [], 2000

    def flood(call):
        for step in range(last):
            progress = {"progressToken": call.meta["progressToken"], "progress": step}
            call.notify("notifications/progress", progress | {"message": "a" * 100_000})
            steps.append(step)

    def stuck():
        before = len(steps)
        for _ in range(100):
            rig.still_works()
        return 0 < before == len(steps)

    rig.mock.on["pay"] = flood
    lab.keep(Crowd(rig.client)).call("pay", _meta={"progressToken": 1})
    wait_until(stuck, "the gateway to stop reading from the server")
    assert len(steps) < last // 2


def test_an_http_client_that_stops_reading_loses_its_connection(lab):
    limits = ["--limit", "connections=2", "--limit", "read_seconds=1"]
    rig = lab.rig(allowing("pay"), "http", "http", STATELESS, limits)
    rig.mock.on["pay"] = lambda call: said("a" * (12 * MEGABYTE))
    deaf = lab.keep(Crowd(rig.client)).call("pay", count=2)
    wait_until(lambda: len(deaf.answered()) == 2, "the replies to begin")

    def served():
        return rig.client.send(rig.client.call_message("echo")).wait().status == 200

    wait_until(served, "a free place")
    assert len(ran(rig.mock)) == 2
