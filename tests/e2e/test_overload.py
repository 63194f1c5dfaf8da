"""A full disk, and a state file that is locked or damaged."""

import contextlib
import json
import random
import resource
import sqlite3
from pathlib import Path

import pytest

from support import STATELESS, decision, text, witgate
from support.approver import AT_ONCE, HOLD, ran
from support.crowd import THRONG, Crowd
from support.policies import budget
from support.team import Team

MEGABYTE = 1 << 20


@contextlib.contextmanager
def full_at(gateway, size):
    """Meanwhile the gateway can write no file past `size` bytes."""
    before = resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE, (size, before[1]))
    yield
    resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE, before)


def lengthen(path):
    """Makes a log the gateway's longest file, so that a limit on size stops it alone."""
    with path.open("ab") as log:
        log.write(b" " * (8 * MEGABYTE) + b"\n")
    return path.stat().st_size


def paid(client, tries):
    return sum(not decision(client.call("pay")) for _ in range(tries))


def allowed_in(log):
    """The tools of the allowed calls, from the lines that are whole."""
    tools = []
    for line in log.read_bytes().splitlines():
        with contextlib.suppress(ValueError):
            if (entry := json.loads(line)).get("verdict") == "allow":
                tools.append(entry["tool"])
    return tools


@pytest.fixture
def state(lab):
    return lab.folder / "state.db"


def test_with_no_room_for_the_ledger_only_counted_and_held_calls_are_denied(lab, state):
    policy = budget(3)
    policy["tools"]["wipe"] = HOLD
    rig = lab.rig(policy, flags=["--state", state, "--audit", "off", *AT_ONCE])
    text(rig.client.call("pay"))
    with full_at(rig.gateway, 0):
        assert rig.refused("pay")["rule"] == "(ledger)"
        assert rig.refused("wipe")["verdict"] == "deny"
        rig.gateway.wait_for("warning: .*the ledger is unavailable")
    assert paid(rig.client, 5) == 2 and len(ran(rig.mock)) == 3


@pytest.mark.parametrize("room", [0, 100], ids=["no room", "room for half a line"])
def test_with_no_room_for_the_audit_log_no_call_runs_or_is_charged(lab, room):
    rig = lab.rig(budget(3))
    text(rig.client.call("pay"))
    with full_at(rig.gateway, lengthen(lab.audit_file) + room):
        for tool in ["pay", "echo", "pay", "pay"]:
            assert decision(rig.client.call(tool))["rule"] == "(audit)"
        assert rig.client.tools() == ["echo", "pay", "wipe"]
        rig.gateway.wait_for("error: cannot write the audit log")
    assert paid(rig.client, 5) == 2
    assert allowed_in(lab.audit_file) == [call.params["name"] for call in rig.mock.calls]


def test_an_audit_log_on_a_full_device_denies_every_call(lab):
    rig = lab.rig(budget(3), flags=["--audit", Path("/dev/full")])
    refusal = decision(rig.client.call("echo"))
    assert refusal["rule"] == "(audit)" and "No space left" in refusal["message"]
    assert rig.mock.calls == []


def test_with_no_room_for_the_recording_calls_are_judged_and_the_gap_is_counted(lab):
    recording = lab.folder / "calls.jsonl"
    rig = lab.rig(budget(3), flags=["--record", recording])
    text(rig.client.call("pay"))
    with full_at(rig.gateway, lengthen(recording) + 50):
        assert paid(rig.client, 4) == 2
        rig.gateway.wait_for("error: cannot record to")
    rig.still_works()
    rig.gateway.wait_for("again; lines lost: 4")
    assert len(ran(rig.mock)) == 3


@contextlib.contextmanager
def locked(state):
    with contextlib.closing(sqlite3.connect(state, timeout=60, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        yield


def test_a_locked_state_file_denies_counted_calls_and_holds_up_no_others(lab):
    team = Team(lab, budget(3), "http")
    crowd, bob = lab.keep(Crowd(team.client("alice", STATELESS))), team.client("bob", STATELESS)

    def bob_comes_first():
        crowd.call("pay", count=THRONG)
        for _ in range(5):
            text(bob.call("echo"))
        waiting = THRONG - len(crowd.answered())
        for reply in crowd.replies():
            assert decision(reply)["rule"] == "(ledger)", reply
        return waiting > THRONG // 2

    with locked(team.state):
        # The lock is waited for a few seconds, which a busy machine may need for Bob alone.
        assert any(bob_comes_first() for _ in range(3))
    team.gateway.wait_for("stayed locked")
    assert ran(team.mock) == []
    assert paid(team.client("alice"), 5) == 3


DAMAGE = {
    "noise": lambda data: random.Random(1).randbytes(len(data)),
    "zeros after the first page": lambda data: data[:4096].ljust(len(data), b"\0"),
    "cut short": lambda data: data[:5000],
}


def damage(state, how):
    """Moves everything into the main file, and then spoils that in place."""
    with contextlib.closing(sqlite3.connect(state, timeout=60)) as other:
        assert other.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0] == 0
    state.write_bytes(DAMAGE[how](state.read_bytes()))


@pytest.mark.parametrize("how", DAMAGE)
def test_a_state_file_damaged_in_use_gives_no_budget_back(lab, how):
    team = Team(lab, budget(2), "http")
    alice, bob = team.client("alice"), team.client("bob")
    assert paid(alice, 3) == 2
    damage(team.state, how)
    for _ in range(3):
        assert decision(alice.call("pay"))["rule"] == "(ledger)"
        text(bob.call("echo"))
    team.gateway.wait_for("state.db.* is damaged")
    assert len(ran(team.mock)) == 2


@pytest.mark.parametrize("how", DAMAGE)
def test_a_damaged_state_file_stops_the_start_and_is_left_alone(lab, state, how):
    rig = lab.rig(budget(2), flags=["--state", state])
    text(rig.client.call("pay"))
    rig.gateway.stop()
    damage(state, how)
    spoiled, call = state.read_bytes(), json.dumps(rig.client.call_message("pay")) + "\n"
    done = witgate("run", "-p", rig.policy, "--state", state, *rig.mock.flags, input=call, status=1)
    assert "state.db" in done.stderr and "is damaged" in done.stderr
    assert state.read_bytes() == spoiled and len(ran(rig.mock)) == 1
