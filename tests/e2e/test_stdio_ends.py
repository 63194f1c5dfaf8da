"""Clients give a stdio server pipes, socket pairs or files."""

import json
import os
import socket
import subprocess

import pytest

from support import ALLOW_ALL, BINARY, DEADLINE, wait_until

PING = b'{"jsonrpc":"2.0","id":1,"method":"ping"}\n'


def gateway(lab, stdin, stdout, audit="off", *more):
    flags = ["-p", lab.policy(ALLOW_ALL), "--state", "memory", "--audit", audit, *more]
    command = [BINARY, "run", *flags, "--", BINARY, "demo", "--server"]
    return subprocess.Popen(command, stdin=stdin, stdout=stdout)


def test_one_socket_serves_as_both_ends_and_is_left_blocking(lab):
    ours, theirs = socket.socketpair()
    with ours, theirs, gateway(lab, theirs, theirs) as process:
        ours.settimeout(DEADLINE)
        ours.sendall(PING)
        assert json.loads(ours.makefile().readline())["id"] == 1
        ours.shutdown(socket.SHUT_WR)
        assert process.wait(DEADLINE) == 0
        assert os.get_blocking(theirs.fileno())


@pytest.mark.parametrize("piped", ["neither", "input", "output"])
def test_a_file_serves_as_either_end(lab, piped):
    (lab.folder / "in").write_bytes(PING)
    with (lab.folder / "in").open("rb") as source, (lab.folder / "out").open("w+b") as sink:
        stdin = subprocess.PIPE if piped == "input" else source
        process = gateway(lab, stdin, subprocess.PIPE if piped == "output" else sink)
        output, _ = process.communicate(PING if piped == "input" else None, DEADLINE)
    assert json.loads(output or (lab.folder / "out").read_bytes())["id"] == 1


def test_a_second_signal_ends_a_gateway_that_is_stuck_on_its_audit_log(lab):
    os.mkfifo(audit := lab.folder / "audit")
    unread, (ours, theirs) = os.open(audit, os.O_RDWR | os.O_NONBLOCK), socket.socketpair()
    with ours, theirs, gateway(lab, theirs, theirs, audit) as process:
        ours.sendall(PING)
        assert ours.recv(4096)
        with pytest.raises(BlockingIOError):
            while True:
                os.write(unread, b"x")
        ours.sendall(b"not JSON\n")
        wait_until(lambda: process.terminate() or process.poll() is not None, "the gateway ends")
        assert os.get_blocking(theirs.fileno())
    os.close(unread)


def test_a_burst_past_the_limit_on_requests_is_slowed_and_not_refused(lab):
    pings = b"".join(PING.replace(b":1,", b":%d," % number) for number in range(500))
    process = gateway(lab, subprocess.PIPE, subprocess.PIPE, "off", "--limit", "requests=4")
    answers = map(json.loads, process.communicate(pings, DEADLINE)[0].splitlines())
    assert [answer["id"] for answer in answers if "result" in answer] == list(range(500))
