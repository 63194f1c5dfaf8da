"""A clock that steps back. libfaketime sets the gateway's, and leaves its timers alone."""

import time

import pytest

from support import STATELESS, TOOLS, decision, need, save, text, wait_until
from support.approver import AT_ONCE, HELD, Approver, held, ran
from support.issuer import Issuer
from support.policies import ONLY_ECHO, allowing, budget
from support.team import Team, status_of_call

HOUR, DAY = 3600, 86400


class Clock:
    def __init__(self, folder):
        self._file = folder / "offset"
        self.set(0)
        self.env = {
            "LD_PRELOAD": need(TOOLS / "faketime/libfaketimeMT.so.1"),
            "FAKETIME_TIMESTAMP_FILE": str(self._file),
            "FAKETIME_NO_CACHE": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "FAKETIME_DISABLE_SHM": "1",
            "NO_FAKE_STAT": "1",
        }

    def set(self, offset):
        """Puts it this many seconds ahead of the true time."""
        save(self._file, f"{offset:+d}\n")


@pytest.fixture
def clock(lab):
    return Clock(lab.folder)


@pytest.mark.parametrize("ledger", ["sqlite", "redis", "memory"])
def test_a_spent_budget_does_not_come_back(lab, clock, ledger):
    limit = {"window": "day", "max": 2}
    policy = allowing(
        pay={"limits": [{"counter": "sliding", "sliding": True, **limit}]},
        wipe={"limits": [{"counter": "fixed", **limit}]},
    )
    state = lab.redis().url if ledger == "redis" else {"sqlite": "state.db"}.get(ledger, ledger)
    noon = DAY // 2 - int(time.time()) % DAY
    clock.set(noon)
    rig = lab.rig(policy, server="http", flags=["--state", state], env=clock.env)
    for back in [0, 0, 60, DAY, 400 * DAY, 0]:
        clock.set(noon - back)
        rig.client.call("pay"), rig.client.call("wipe")
    assert len(ran(rig.mock, "pay")) == len(ran(rig.mock, "wipe")) == 2
    assert len({entry["time"][:10] for entry in lab.audit("call")}) == 3


def test_a_saved_policy_still_comes_into_force(lab, clock):
    rig = lab.rig(budget(9), server="http", env=clock.env)
    clock.set(-DAY)
    rig.swap(ONLY_ECHO)
    assert rig.refused("pay")["rule"] == "(default deny)"


def test_an_expired_approval_does_not_come_back(lab, clock):
    rig = lab.rig(HELD, server="http", flags=AT_ONCE, env=clock.env)
    Approver().approve(held(rig.client.call("pay")))
    clock.set(HOUR)
    outcomes = ["approved", "expired"]
    wait_until(lambda: [it["outcome"] for it in lab.audit("approval")] == outcomes, "the expiry")
    clock.set(0)
    assert rig.refused("pay")["verdict"] == "hold"


def test_an_expired_grant_does_not_come_back(lab, clock):
    team = Team(lab, ONLY_ECHO, "http", env=clock.env)
    team.token("alice", "--server", "main", "--expires", "1h")
    alice, bob = team.client("alice", STATELESS), team.client("bob", STATELESS)
    text(alice.call("echo"))
    clock.set(2 * HOUR)
    assert status_of_call(alice) == 401
    clock.set(0)
    assert status_of_call(alice) == 401
    text(bob.call("echo"))

    replica = lab.serve()
    assert status_of_call(team.client("alice", STATELESS, gateway=replica)) == 401
    assert not team.mock.saw("MARK")
    renewed = team.grant("rotate", "alice", "--expires", "1h").strip()
    text(lab.http(replica.url("main"), STATELESS, token=renewed).call("echo"))


def test_an_expired_jwt_does_not_come_back_and_a_later_one_works(lab, clock):
    issuer = Issuer(lab)
    team = Team(lab, ONLY_ECHO, "http", env=clock.env, oidc=issuer.table)
    ann = lab.http(team.gateway.url("main"), STATELESS, token=issuer.token())
    text(ann.call("echo"))
    clock.set(400 * DAY)
    assert status_of_call(ann) == 401
    clock.set(0)
    assert status_of_call(ann) == 401 and not team.mock.saw("MARK")
    ann.token = issuer.token(exp=time.time() + HOUR + 1)
    assert decision(ann.call("echo")) is None
