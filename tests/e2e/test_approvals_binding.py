"""What an approval admits, what it leaves in the ledger, and what bounds it."""

import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import STATELESS, decision, text, wait_until
from support.approver import AT_ONCE, HELD, HOLD, PATIENT, Approver, held, ran
from support.policies import allowing
from support.team import Team

person = Approver()
CAP = {"counter": "spend", "window": "day", "sliding": True, "increment_from": "args.amount"}


def team_of(lab, seconds, policy=HELD, server="stdio", state=None, limits=None, **table):
    limits = {"hold_seconds": seconds, **(limits or {})}
    return Team(lab, policy, server, state, limits=limits, **table), Approver("-c", lab.config)


def spelled(rig, arguments):
    message = rig.client.call_message("pay", {"X": 0})
    rig.client.send(json.dumps(message).replace('{"X": 0}', arguments))
    return rig.client.reply(message["id"])


def over(amount):
    big = {"path": "args.amount", "op": "gt", "value": amount}
    return [{"conditions": [big]}]


def test_an_approval_admits_no_other_arguments_tool_server_or_grant(lab):
    other = lab.mock()
    second = {**other.table, "policies": [lab.policy(allowing(pay=HOLD), "other.json")]}
    team, person = team_of(lab, 0, allowing(pay=HOLD, wipe=HOLD), servers={"other": second})
    alice, arguments = team.client("alice"), {"amount": 5}
    id = held(alice.call("pay", arguments))
    person.approve(id)
    others = [
        alice.call("pay", {"amount": 6}),
        alice.call("pay", {**arguments, "more": None}),
        alice.call("wipe", arguments),
        team.client("alice", server="other").call("pay", arguments),
        team.client("bob").call("pay", arguments),
    ]
    assert len({id, *map(held, others)}) == 6 and team.mock.calls == other.calls == []
    assert text(team.client("alice", STATELESS).call("pay", arguments))


def test_order_and_escapes_do_not_make_another_call_but_a_numbers_spelling_does(lab):
    rig = lab.rig(HELD, flags=AT_ONCE)
    id = held(spelled(rig, '{"a": 1, "b": ["é", 9007199254740993]}'))
    assert '{"a":1,"b":["é",9007199254740993]}' in person.run("list", "--json").stdout
    person.approve(id)
    for one, big in [("1.0", 3), ("1e0", 3), ('"1"', 3), ("1", 2)]:
        assert held(spelled(rig, f'{{"a": {one}, "b": ["é", 900719925474099{big}]}}')) != id
    assert text(spelled(rig, '{ "b":["\\u00e9",9007199254740993],"a":1 }'))


def test_the_approver_sees_the_rewritten_arguments_and_those_are_what_runs(lab):
    def policy(mode):
        return allowing(pay={"approve_if": over(0), "set": {"args.mode": mode}})

    rig = lab.rig(policy("test"), flags=PATIENT)
    call = rig.client.begin("pay", {"amount": 1})
    [shown] = person.wait_for()
    assert shown["arguments"] == {"amount": 1, "mode": "test"} and shown["rewritten"]
    rig.swap(policy("live"))
    person.approve(shown["id"])
    [again] = person.wait_for()
    assert again["arguments"]["mode"] == "live" and ran(rig.mock) == []
    person.approve(again["id"])
    assert json.loads(text(rig.client.reply(call))) == again["arguments"]


def test_the_chain_at_the_time_of_release_can_deny_and_the_approval_is_spent(lab):
    rig = lab.rig(HELD, flags=PATIENT)
    call = rig.client.begin("pay")
    [shown] = person.wait_for()
    rig.swap(allowing(pay={"action": "deny"}))
    person.approve(shown["id"])
    assert decision(rig.client.reply(call))["verdict"] == "deny"
    rig.swap(HELD)
    rig.client.begin("pay")
    assert person.wait_for()[0]["id"] != shown["id"] and ran(rig.mock) == []


def test_a_rule_that_was_not_shown_holds_the_call_again(lab):
    rig = lab.rig(allowing(pay={"approve_if": over(1)}), flags=PATIENT)
    call = rig.client.begin("pay", {"amount": 9})
    [shown] = person.wait_for()
    limits = [{**CAP, "max": 5, "on_exceed": "approve"}]
    rig.swap(allowing(pay={"approve_if": over(1), "limits": limits}))
    person.approve(shown["id"])
    [again] = person.wait_for()
    assert (len(shown["holds"]), len(again["holds"]), ran(rig.mock)) == (1, 2, [])
    person.approve(again["id"])
    assert text(rig.client.reply(call))


@pytest.mark.parametrize("payees", ["ab", "aa"])
def test_two_held_payments_of_400_under_a_cap_of_500_spend_400(lab, payees):
    policy = allowing(pay={"approve_if": over(100), "limits": [{**CAP, "max": 500}]})
    rig = lab.rig(policy, flags=PATIENT)
    calls = [rig.client.begin("pay", {"amount": 400, "to": payee}) for payee in payees]
    lab.audit("call", 2)
    for shown in person.pending():
        person.approve(shown["id"])
    replies = [rig.client.reply(call) for call in calls]
    wait_until(lambda: len(ran(rig.mock)) == 1, "one payment")
    [refusal] = filter(None, map(decision, replies))
    assert (refusal["rule"], refusal["remaining"]) == ("/tools/pay/limits/spend", 100)
    assert text(rig.client.call("pay", {"amount": 100}))
    assert rig.refused("pay", {"amount": 1})["remaining"] == 0


def test_a_call_approved_past_a_limit_is_charged_to_it(lab):
    limit = {**CAP, "max": 10}
    rig = lab.rig(allowing(pay={"limits": [{**limit, "on_exceed": "approve"}]}), flags=AT_ONCE)
    person.approve(held(rig.client.call("pay", {"amount": 30})))
    assert text(rig.client.call("pay", {"amount": 30}))
    rig.swap(allowing(pay={"limits": [{**limit, "max": 32}]}))
    assert rig.refused("pay", {"amount": 3})["remaining"] == 2


@pytest.mark.parametrize("ledger", ["redis", "sqlite"])
def test_approvers_racing_on_two_replicas_release_one_call(lab, ledger):
    team, person = team_of(lab, 3000, HELD, "http", lab.redis().url if ledger == "redis" else None)
    clients = [team.client("alice", STATELESS, gateway=it) for it in (team.gateway, lab.serve())]
    sent = [client.send(client.call_message("pay")) for client in clients * 2]
    lab.audit("call", 4)
    [shown] = person.pending()
    with ThreadPoolExecutor(4) as pool:
        tries = pool.map(lambda _: person.run("approve", shown["id"], status=None), range(4))
        assert sorted(done.returncode for done in tries) == [0, 1, 1, 1]
    lab.audit("call", 8)
    person.deny()
    verdicts = [(decision(it.wait().messages[-1]) or {}).get("verdict", "ran") for it in sent]
    assert sorted(verdicts) == ["deny", "deny", "deny", "ran"] and len(team.mock.calls) == 1
    assert [line["outcome"] for line in lab.audit("approval", 2)] == ["approved", "denied"]


def test_a_cancellation_that_reaches_another_replica_withdraws_the_approval(lab):
    team, person = team_of(lab, 3000, server="http")
    here = team.client("alice")
    there = lab.http(lab.serve().url("main"), token=here.token)
    there.session = here.session
    call = here.begin("pay")
    person.wait_for()
    there.notify("notifications/cancelled", {"requestId": call})
    assert "cancelled" in decision(here.reply(call))["message"]
    assert person.pending() == [] and team.mock.calls == []


def test_a_revoked_token_never_releases(lab, era):
    team, person = team_of(lab, 3000)
    alice = team.client("alice", era)
    sent = alice.send(alice.call_message("pay"))
    [shown] = person.wait_for()
    team.grant("revoke", "alice")
    person.run("approve", shown["id"], status=None)
    assert not any("result" in message for message in sent.wait().messages)
    assert text(team.client("bob", era).call("echo")) and ran(team.mock) == []


def test_a_denial_is_told_to_the_next_identical_call_which_may_then_ask_again(lab):
    rig = lab.rig(HELD, flags=AT_ONCE)
    id = held(rig.client.call("pay"))
    assert held(rig.client.call("pay")) == id
    person.deny(id)
    assert "denied by" in person.run("approve", id, status=1).stderr
    assert rig.refused("pay")["rule"] == "(approval)"
    assert held(rig.client.call("pay")) != id


def test_a_held_call_is_denied_while_the_ledger_is_down(lab):
    redis = lab.redis()
    rig = lab.rig(HELD, flags=[*AT_ONCE, "--state", redis.url])
    Approver("--state", redis.url).approve(held(rig.client.call("pay")))
    redis.stop()
    refusal = rig.refused("pay")
    assert (refusal["verdict"], refusal["rule"]) == ("deny", "(ledger)")
    assert str(redis.port) not in refusal["message"]


def test_each_grant_has_its_own_bounds(lab):
    team, person = team_of(lab, 0, limits={"approvals": 2, "approval_bytes": 1000})
    alice, bob = team.client("alice"), team.client("bob")
    assert "`approval_bytes`" in decision(alice.call("pay", {"n": "x" * 1000}))["message"]
    first, _ = (held(alice.call("pay", {"n": n})) for n in (1, 2))
    refusal = decision(alice.call("pay", {"n": 3}))
    assert refusal["verdict"] == "deny" and "`approvals`" in refusal["message"]
    assert held(alice.call("pay", {"n": 1})) == first and held(bob.call("pay"))
    person.deny(first)
    assert held(alice.call("pay", {"n": 3})) and team.mock.calls == []


def test_identical_calls_past_the_bound_are_answered_at_once(lab):
    rig = lab.rig(HELD, flags=[*PATIENT, "--limit", "approvals=2"])
    rig.client.begin("pay"), rig.client.begin("pay")
    lab.audit("call", 2)
    assert held(rig.client.call("pay")) == person.pending()[0]["id"]


@pytest.mark.parametrize("ending", ["approve", "deny", "cancel", "expire"])
def test_the_arguments_leave_the_ledgers_files_when_the_approval_ends(lab, ending):
    state = lab.folder / "ledger.db"
    person = Approver("--state", state)
    life = ["--limit", "approval_seconds=2"] if ending == "expire" else []
    rig = lab.rig(HELD, flags=[*PATIENT, *life, "--state", state])

    def stored():
        return b"PRIVATE" in b"".join(path.read_bytes() for path in lab.folder.glob("ledger.db*"))

    calls = [rig.client.begin("pay", {"card": "PRIVATE" * 3**n}) for n in range(10)]
    lab.audit("call", 10)
    if ending == "expire":
        lab.audit("approval", 10)
    else:
        assert stored()
    for call, shown in zip(calls, person.pending(), strict=False):
        if ending == "cancel":
            rig.client.notify("notifications/cancelled", {"requestId": call})
        else:
            person.run(ending, shown["id"])
    wait_until(lambda: not stored(), "the arguments to be erased")
    assert rig.gateway.process.poll() is None


def test_a_record_from_a_newer_witgate_is_refused_and_admits_nothing(lab):
    state = lab.folder / "ledger.db"
    person = Approver("--state", state)
    rig = lab.rig(HELD, flags=[*AT_ONCE, "--state", state])
    person.approve(held(rig.client.call("pay")))
    ledger = sqlite3.connect(state, timeout=60, isolation_level=None)
    ledger.execute("""UPDATE records SET value = replace(value, '"format":1', '"format":2')""")
    ledger.close()
    assert "newer witgate" in rig.refused("pay")["message"]
    assert "newer witgate" in person.run("list", status=1).stderr
