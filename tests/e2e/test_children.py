"""A server that hangs, dies or floods gives a timely error and leaves no process behind."""

import json
import signal
import subprocess
import sys

import pytest

from support import STATELESS, StdioClient, alive, decision, said, text, wait_until
from support.policies import ONLY_ECHO, allowing, budget

PAYS = allowing("pay")


def gone(*pids):
    wait_until(lambda: not any(map(alive, pids)), f"the processes {pids} to end")


def until_it_works(client):
    """Calls during a back-off may fail."""
    wait_until(lambda: "result" in client.call("echo"), "the server to be started again")


@pytest.mark.parametrize("server", ["stdio", "http", "sse"])
@pytest.mark.parametrize("client", ["stdio", "http"])
def test_a_call_that_hangs_gets_an_error_that_names_the_limit(lab, client, server):
    rig = lab.rig(PAYS, client, server, flags=["--limit", "call_seconds=3"])
    release = rig.mock.hold("pay")
    assert "call_seconds" in rig.client.call("pay", {"late": "MARK"})["error"]["message"]
    rig.mock.wait_for("notifications/cancelled")
    release.set()
    rig.still_works()
    assert b"MARK" not in rig.client.seen


def test_progress_keeps_a_long_call_alive(lab):
    rig = lab.rig(PAYS, flags=["--limit", "call_seconds=3"])

    def work(call):
        for step in range(20):
            progress = {"progressToken": call.meta["progressToken"], "progress": step}
            call.notify("notifications/progress", progress)
            rig.mock.stopped.wait(0.2)
        return said("done")

    rig.mock.on["pay"] = work
    assert text(rig.client.call("pay", _meta={"progressToken": 1})) == "done"


@pytest.mark.parametrize("client", ["stdio", "http"])
def test_a_child_that_dies_fails_every_call_that_was_running(lab, client, era):
    rig = lab.rig(PAYS, client, era=era)
    rig.mock.hold("pay")
    ids = [rig.client.begin("pay") for _ in range(3)]
    child = rig.mock.wait_for("tools/call", 3).channel
    child.write(b'{"jsonrpc":')
    child.drop()
    assert all("error" in rig.client.reply(id) for id in ids)
    assert len(rig.mock.calls) == 3


def test_a_child_that_dies_while_its_own_child_holds_the_pipe_fails_the_call(lab):
    mock = lab.mock()
    script = 'sleep 600 & echo $! > grandchild; exec "$@"'
    mock.flags = ["--", "sh", "-c", script, "sh", *mock.command]
    rig = lab.rig(PAYS, server=mock)
    mock.on["pay"] = lambda call: call.channel.drop()
    assert "error" in rig.client.call("pay")
    gone(int((lab.folder / "grandchild").read_text()))


def test_a_crashed_child_is_started_again_and_its_call_is_not_repeated(lab):
    rig = lab.rig(budget(1), "http", era=STATELESS)
    rig.mock.on["pay"] = lambda call: call.channel.drop()
    assert "error" in rig.client.call("pay")
    until_it_works(rig.client)
    assert len(rig.mock.children) == 2
    assert rig.refused("pay")["rule"] == "/tools/pay/limits/payments"
    assert [call.params["name"] for call in rig.mock.calls].count("pay") == 1


def test_a_session_whose_child_crashed_recovers_or_is_told_to_start_again(lab):
    rig = lab.rig(PAYS, "http")
    rig.mock.on["pay"] = lambda call: call.channel.drop()
    assert "error" in rig.client.call("pay")

    def settled():
        response = rig.client.send(rig.client.call_message("echo")).wait()
        return response.status == 404 or "result" in response.messages[-1]

    wait_until(settled, "404 or a result")
    for child in rig.mock.children:
        first = next(got for got in rig.mock.received if got.channel is child)
        assert first.method == "initialize"


def test_a_child_that_always_crashes_is_not_started_for_every_call(lab):
    crash = ["sh", "-c", "echo >> starts; exit 3"]
    gateway = lab.run(PAYS, "--listen", "127.0.0.1:0", "--", *crash)
    client = lab.http(gateway.url(), STATELESS)
    assert all("error" in client.call("echo") for _ in range(100))
    assert 1 <= len((lab.folder / "starts").read_text()) < 25


def test_a_program_that_does_not_exist_is_named(lab):
    gateway = lab.run(ONLY_ECHO, "--", "no-such-server")
    gateway.process.stdin.write(b'{"jsonrpc":"2.0","id":1,"method":"ping"}\n')
    gateway.process.stdin.close()
    assert gateway.wait() == 1 and "no-such-server" in gateway.stderr


@pytest.mark.parametrize("client", ["stdio", "http"])
def test_a_flood_on_stderr_and_stray_output_do_not_get_in_the_way(lab, client):
    rig = lab.rig(PAYS, client)

    def noisy(call):
        call.channel.write(b"a line for the operator\n", descriptor=2)
        call.channel.write(b"x" * 2**23 + b"\xff\n" + b"flood\n" * 2**18, descriptor=2)
        call.channel.write(b'MARK started\n\n["MARK"]\n{"level":"MARK"}\n\xffMARK\n')
        return said("done")

    rig.mock.on["pay"] = noisy
    assert text(rig.client.call("pay")) == "done"
    rig.still_works()
    rig.gateway.wait_for("a line for the operator")
    assert b"MARK" not in rig.client.seen


def test_a_child_that_stops_reading_blocks_neither_denials_nor_errors(lab):
    gateway = lab.run(PAYS, "--limit", "call_seconds=2", "--", "sleep", "600")
    client = StdioClient(gateway.process, STATELESS)
    ids = [client.begin("pay", {"pad": "a" * 2**20}) for _ in range(3)]
    assert decision(client.call("wipe"))
    assert all("error" in client.reply(id) for id in ids)


STUBBORN = """
import os, signal, sys, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
if os.fork() == 0:
    time.sleep(600)
os.execv(sys.argv[1], sys.argv[1:])
"""


@pytest.mark.parametrize(
    "ending", ["end of input", "SIGTERM", "SIGINT", "SIGKILL", "DELETE", "idleness"]
)
def test_the_whole_process_group_ends_even_if_it_ignores_eof_and_term(lab, ending):
    mock = lab.mock()
    mock.ignores_end_of_input = True
    mock.flags = ["--", sys.executable, "-c", STUBBORN, *mock.command]
    flags = ["--limit", "idle_seconds=3"] if ending == "idleness" else []
    rig = lab.rig(PAYS, "http" if ending in ("DELETE", "idleness") else "stdio", mock, flags=flags)
    child = mock.children[0].pid
    table = subprocess.check_output(["ps", "-A", "-o", "pid=,pgid="], text=True).splitlines()
    group = [int(pid) for pid, leader in map(str.split, table) if int(leader) == child]
    assert len(group) >= 2
    if ending == "end of input":
        rig.gateway.process.stdin.close()
    elif ending == "DELETE":
        rig.client.http("DELETE").wait()
    elif ending != "idleness":
        rig.gateway.process.send_signal(getattr(signal, ending))
    gone(*group)
    assert mock.children[0].closed.is_set()
    if ending not in ("DELETE", "idleness"):
        rig.gateway.wait()


def test_calls_sent_before_the_end_of_input_are_answered(lab):
    rig = lab.rig(PAYS)
    release = rig.mock.hold("pay")
    ids = [rig.client.begin("pay", {"n": n}) for n in range(20)]
    rig.gateway.process.stdin.close()
    rig.mock.wait_for("tools/call", 20)
    release.set()
    assert [json.loads(text(rig.client.reply(id)))["n"] for id in ids] == list(range(20))
    assert rig.gateway.wait() == 0


def test_each_handshake_session_has_its_own_child_up_to_a_limit(lab):
    rig = lab.rig(PAYS, "http", flags=["--limit", "children=4"])
    second = lab.http(rig.client.url).open()
    text(second.call("echo"))
    rig.still_works()
    assert rig.mock.calls[0].channel is not rig.mock.calls[1].channel
    with pytest.raises(AssertionError, match="children"):
        for _ in range(3):
            lab.http(rig.client.url).open()
    second.http("DELETE").wait()
    gone(rig.mock.calls[0].channel.pid)
    rig.still_works()


def test_a_child_never_sees_both_eras(lab):
    rig = lab.rig(PAYS, "http")
    text(lab.http(rig.client.url, STATELESS).call("echo"))
    rig.still_works()
    for child in rig.mock.children:
        requests = [got for got in rig.mock.received if got.channel is child and got.id is not None]
        assert len({got.stateless for got in requests}) == 1


def test_under_run_the_child_inherits_the_environment(lab):
    rig = lab.rig(PAYS, env={"API_KEY": "for the server"})
    assert rig.mock.children[0].env["API_KEY"] == "for the server"
