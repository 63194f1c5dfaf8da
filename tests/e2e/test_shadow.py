"""Whatever a shadow policy does, it changes no reply and no live counter."""

import json
import shutil

import pytest
from test_authoring import MODULES, started, toolchains  # noqa: F401

from support import STATELESS, decision, free_port, save, text, witgate
from support.policies import ONLY_ECHO, allowing, budget

# The module is built in the folder that those tests use.
pytestmark = pytest.mark.xdist_group("authoring")

LIVE = budget(3, counter="shared/payments")
DENY_ALL = {"version": "1", "default": "deny", "hide": ["*"]}


@pytest.fixture(scope="module")
def unruly(tmp_path_factory):
    folder = started(tmp_path_factory.mktemp("shadow") / "unruly", "rust")
    shutil.copy(MODULES / "unruly/lib.rs", folder / "src")
    witgate("build", folder, "-o", folder / "unruly.wasm")
    return folder / "unruly.wasm"


def witness(lab, state, *flags, **pairing):
    """All that a client gets of a short session, and the live counters after it."""
    rig = lab.rig(LIVE, **pairing, flags=["--name", "bank", "--state", state, *flags])
    tools = rig.client.tools()
    replies = [rig.client.call(tool, {"n": 1})["result"] for tool in ["echo", "wipe", *["pay"] * 4]]
    # The wait depends on the clock.
    del replies[-1]["content"], replies[-1]["_meta"]["witgate/decision"]["retry_after_ms"]
    counters = json.loads(witgate("status", "--state", state, "--json").stdout)["budgets"]
    live = [(one["counter"], one["used"]) for one in counters if "(shadow)" not in str(one)]
    assert live == [("shared/payments", 3)]
    return tools, replies, [call.arguments for call in rig.mock.calls], live


def test_a_shadow_that_denies_all_changes_nothing(lab, pairing):
    shadow = lab.policy(DENY_ALL, "shadow.json")
    plain = witness(lab, lab.folder / "a.db", **pairing)
    assert witness(lab, lab.folder / "b.db", "--shadow", shadow, **pairing) == plain
    verdicts = [(line["live_verdict"], line["verdict"]) for line in lab.audit("shadow", 6)]
    assert verdicts == [(live, "deny") for live in ("allow", "deny", *["allow"] * 3, "deny")]


@pytest.mark.parametrize(
    ("on_call", "on_reply", "logged"),
    [
        ("trap", "", ("deny", "(fault)")),
        ("loop", "", ("deny", "(fault)")),
        ("", "trap", ("withheld", "(fault)")),
        ("", "loop", ("withheld", "(fault)")),
        ("", "", ("withheld", "all")),
    ],
)
def test_a_shadow_that_traps_loops_or_withholds_changes_nothing(
    lab, unruly, on_call, on_reply, logged
):
    settings = save(lab.folder / "settings.json", {"on_call": on_call, "on_reply": on_reply})
    flags = ["--shadow", unruly, "--settings", f"unruly={settings}"]
    assert witness(lab, lab.folder / "b.db", *flags) == witness(lab, lab.folder / "a.db")
    line = lab.audit("shadow", 2)[0 if on_call else 1]
    assert (line["verdict"], line["rule"]) == logged


def test_no_call_waits_for_a_shadow_that_never_returns(lab, unruly):
    settings = save(lab.folder / "settings.json", {"on_call": "loop", "on_reply": ""})
    flags = ["--shadow", unruly, "--settings", f"unruly={settings}", "--limit", "policy_ms=600000"]
    rig = lab.rig(ONLY_ECHO, flags=flags)
    for _ in range(20):
        rig.still_works()
    assert lab.audit("shadow") == []
    rig.gateway.process.stdin.close()
    assert rig.gateway.wait() == 0
    assert "missed the last calls" in rig.gateway.stderr


def test_a_shadow_under_the_live_name_counts_rewrites_and_masks_by_itself(lab):
    greedy = budget(4, counter="shared/payments", increment=2) | {"name": "policy"}
    greedy["tools"]["pay"] |= {"set": {"args.n": 2}, "redact": ["n"]}
    shadow = lab.policy(greedy, "shadow.json")
    plain = witness(lab, lab.folder / "a.db")
    assert witness(lab, lab.folder / "b.db", "--shadow", shadow) == plain
    verdicts = [line["verdict"] for line in lab.audit("shadow", 8) if line["tool"] == "pay"]
    assert verdicts == ["allow", "replaced", "allow", "replaced", "deny", "deny"]


def test_a_shadow_that_allows_lets_nothing_through(lab):
    rig = lab.rig(ONLY_ECHO, flags=["--shadow", lab.policy(allowing("wipe"), "shadow.json")])
    assert rig.refused("wipe")["rule"] == "(default deny)"
    rig.gateway.wait_for("tool wipe: the live verdict is deny; the shadow's is allow")


def test_a_shadow_is_refunded_for_a_call_that_was_never_sent(lab):
    gone = lab.mock("http", port=free_port())
    gone.stop()
    shadow = lab.policy(budget(1), "shadow.json")
    rig = lab.rig(allowing("pay"), "stdio", gone, STATELESS, flags=["--shadow", shadow])
    assert "error" in rig.client.call("pay")
    lab.mock("http", port=gone.port)
    assert [decision(rig.client.call("pay")) for _ in range(2)] == [None, None]
    assert [line["verdict"] for line in lab.audit("shadow", 3)] == ["allow", "allow", "deny"]


def test_a_shadow_is_swapped_when_it_is_saved(lab):
    shadow = lab.policy(ONLY_ECHO, "shadow.json")
    rig = lab.rig(ONLY_ECHO, flags=["--shadow", shadow])
    text(rig.client.call("echo"))
    with rig.gateway.reloading():
        save(shadow, DENY_ALL)
    text(rig.client.call("echo"))
    assert [line["verdict"] for line in lab.audit("shadow", 2)] == ["allow", "deny"]
