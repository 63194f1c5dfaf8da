"""A caller who provokes a looping policy over and over."""

import shutil
from pathlib import Path

import pytest
from test_authoring import MODULES, started, toolchains  # noqa: F401

from support import STATELESS, decision, text, witgate
from support.approver import ran
from support.crowd import THRONG, Crowd
from support.team import Team

# The module is built in the folder that those tests use.
pytestmark = pytest.mark.xdist_group("authoring")


@pytest.fixture(scope="module")
def provoked(tmp_path_factory):
    folder = started(tmp_path_factory.mktemp("loops") / "provoked", "rust")
    shutil.copy(MODULES / "provoked/lib.rs", folder / "src")
    witgate("build", folder, "-o", folder / "provoked.wasm")
    return folder / "provoked.wasm"


def threads(gateway):
    return len(list(Path(f"/proc/{gateway.process.pid}/task").iterdir()))


def test_one_caller_s_loops_take_few_threads_and_others_are_judged_meanwhile(lab, provoked):
    team = Team(lab, provoked, "http", limits={"policy_ms": 1000})
    mallory, bob = team.client("mallory", STATELESS), team.client("bob", STATELESS)
    crowd, most = lab.keep(Crowd(mallory)).call("pay", count=THRONG), 0
    while len(crowd.answered()) < 8:
        text(bob.call("echo"))
        most = max(most, threads(team.gateway))
    for reply in crowd.replies(crowd.answered()):
        assert decision(reply)["rule"] == "(fault)", reply
    assert most < THRONG // 3
    assert ran(team.mock) == []
    assert sum(line["verdict"] == "deny" for line in lab.audit("call")) >= 8


def test_a_caller_whose_calls_looped_is_judged_as_before_afterwards(lab, provoked):
    rig = lab.rig(provoked, flags=["--limit", "policy_ms=250"])
    for call in [rig.client.begin("pay") for _ in range(24)]:
        assert decision(rig.client.reply(call))["rule"] == "(fault)"
    rig.still_works()
    assert ran(rig.mock) == []
