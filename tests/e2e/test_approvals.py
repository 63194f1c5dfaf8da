"""A held call waits for a person, on every transport."""

import json
import signal
from itertools import pairwise

import pytest

from support import HANDSHAKE, STATELESS, decision, said, text, wait_until
from support.approver import AT_ONCE, HELD, PATIENT, Approver, held, ran

person = Approver()


def cancel(rig, message, sent):
    if sent and rig.client.era == STATELESS:
        sent.close()
    else:
        rig.client.notify("notifications/cancelled", {"requestId": message["id"]})


def test_an_approved_call_runs_once_and_a_denied_one_never(lab, pairing):
    rig = lab.rig(HELD, flags=PATIENT, **pairing)
    first = rig.client.begin("pay", {"to": "ann"})
    [shown] = person.wait_for()
    assert (shown["grant"], shown["tool"], shown["arguments"]) == ("local", "pay", {"to": "ann"})
    assert shown["holds"][0]["rule"].startswith("/tools/pay")
    rig.still_works()
    assert ran(rig.mock) == []
    person.approve(shown["id"])
    assert text(rig.client.reply(first)) == '{"to": "ann"}'

    second = rig.client.begin("pay", {"to": "ann"})
    person.deny(None, "--reason", "Ann has been paid")
    refusal = decision(rig.client.reply(second))
    assert (refusal["verdict"], refusal["rule"]) == ("deny", "(approval)")
    assert "Ann has been paid" in refusal["message"]
    rig.still_works()
    assert ran(rig.mock) == [{"to": "ann"}] and person.pending() == []


def test_progress_rises_through_the_hold_and_into_the_servers_own(lab, pairing):
    rig = lab.rig(HELD, flags=PATIENT, **pairing)

    def pay(call):
        for step in (0, 1):
            steps = {"progressToken": call.meta["progressToken"], "progress": step, "total": 1}
            call.notify("notifications/progress", steps)
        return said("paid")

    rig.mock.on["pay"] = pay
    call = rig.client.begin("pay", _meta={"progressToken": "mine"})
    waiting = [rig.client.notice("notifications/progress")["params"] for _ in range(2)]
    [shown] = person.pending()
    assert shown["id"] in waiting[0]["message"]
    person.approve(shown["id"])
    assert text(rig.client.reply(call)) == "paid"
    notices = [got["params"] for got in rig.client.inbox if "progress" in got.get("method", "")]
    assert {notice["progressToken"] for notice in notices} == {"mine"}
    assert all(a["progress"] < b["progress"] for a, b in pairwise(notices))
    assert [(it["progress"], it["total"]) for it in notices[-2:]] == [(0, 1), (1, 1)]


def test_cancelling_withdraws_the_approval(lab, pairing):
    rig = lab.rig(HELD, flags=PATIENT, **pairing)
    message = rig.client.call_message("pay")
    sent = rig.client.send(message)
    [shown] = person.wait_for()
    cancel(rig, message, sent)
    person.wait_for(0)
    person.run("approve", shown["id"], status=1)
    rig.still_works()
    assert ran(rig.mock) == [] and rig.mock.got("notifications/cancelled") == []
    assert [line["outcome"] for line in lab.audit("approval", 1)] == ["cancelled"]


def test_a_released_call_can_still_be_cancelled_at_the_server(lab, era):
    rig = lab.rig(HELD, "http", era=era, flags=PATIENT)
    rig.mock.hold("pay")
    message = rig.client.call_message("pay")
    sent = rig.client.send(message)
    person.approve()
    call = rig.mock.wait_for("tools/call")
    cancel(rig, message, sent)
    assert rig.mock.wait_for("notifications/cancelled").params["requestId"] == call.id


@pytest.mark.parametrize("server", ["stdio", "http"])
def test_a_dropped_handshake_connection_leaves_the_approval_until_it_is_cancelled(lab, server):
    rig = lab.rig(HELD, "http", server, HANDSHAKE, PATIENT)
    messages = [rig.client.call_message("pay", {"n": n}) for n in (1, 2)]
    for count, message in enumerate(messages, 1):
        sent = rig.client.send(message).started()
        person.wait_for(count)
        sent.close()
        sent.wait()
    rig.still_works()
    rig.client.notify("notifications/cancelled", {"requestId": messages[1]["id"]})
    [left] = person.wait_for(1)
    person.approve(left["id"])
    lab.audit("approval", 2)
    assert ran(rig.mock) == []
    assert text(rig.client.call("pay", {"n": 1})) == '{"n": 1}'


def test_after_the_wait_the_answer_is_pending_and_one_identical_call_is_admitted(lab, pairing):
    rig = lab.rig(HELD, flags=["--limit", "hold_seconds=1"], **pairing)
    reply = rig.client.call("pay", {"amount": 5})
    id, words = held(reply), reply["result"]["content"][0]["text"]
    assert id in words and "needs approval" in words and "repeat the identical call" in words
    person.approve(id)
    assert ran(rig.mock) == []
    assert text(rig.client.call("pay", {"amount": 5})) == '{"amount": 5}'
    assert held(rig.client.call("pay", {"amount": 5})) != id
    assert ran(rig.mock) == [{"amount": 5}]


def test_an_approval_that_expires_never_admits_a_call(lab):
    rig = lab.rig(HELD, flags=[*PATIENT, "--limit", "approval_seconds=1"])
    refusal = rig.refused("pay")
    assert refusal["verdict"] == "deny" and "expired" in refusal["message"]
    [line] = lab.audit("approval", 1)
    assert line["outcome"] == "expired"
    person.run("approve", line["approval"], status=1)


def test_an_approval_that_is_not_used_in_time_lapses(lab):
    rig = lab.rig(HELD, flags=[*AT_ONCE, "--limit", "approval_seconds=2"])
    wait_until(
        lambda: not person.run("approve", held(rig.client.call("pay")), status=None).returncode,
        "an approval in time",
    )
    outcomes = ["approved", "expired"]
    wait_until(lambda: [it["outcome"] for it in lab.audit("approval")][-2:] == outcomes, "expiry")
    assert rig.refused("pay")["verdict"] == "hold"


def test_identical_calls_share_an_approval_which_admits_one_of_them(lab):
    rig = lab.rig(HELD, flags=PATIENT)
    calls = {rig.client.begin("pay") for _ in range(5)}
    lab.audit("call", 5)
    [shown] = person.pending()
    person.approve(shown["id"])
    text(rig.client.take(lambda got: got.get("id") in calls))
    lab.audit("call", 10)
    [again] = person.pending()
    person.deny(again["id"])
    others = [rig.client.take(lambda got: got.get("id") in calls) for _ in range(4)]
    assert [decision(reply)["verdict"] for reply in others] == ["deny"] * 4
    assert len(ran(rig.mock)) == 1


def test_cancelling_one_of_two_identical_calls_leaves_the_approval_to_the_other(lab):
    rig = lab.rig(HELD, flags=PATIENT)
    first, second = rig.client.begin("pay"), rig.client.begin("pay")
    lab.audit("call", 2)
    [shown] = person.pending()
    rig.client.notify("notifications/cancelled", {"requestId": first})
    rig.still_works()
    person.approve(shown["id"])
    assert text(rig.client.reply(second)) and len(ran(rig.mock)) == 1


@pytest.mark.parametrize("client", ["stdio", "http"])
def test_other_calls_flow_while_hundreds_are_held(lab, client):
    rig = lab.rig(HELD, client, flags=[*PATIENT, "--limit", "requests=302"])
    calls = [rig.client.begin("pay", {"n": n}) for n in range(300)]
    lab.audit("call", 300)
    release = rig.mock.hold("echo")
    others = [rig.client.begin("echo") for _ in range(20)]
    rig.mock.wait_for("tools/call", 20)
    release.set()
    assert [text(rig.client.reply(id)) for id in others] == ["{}"] * 20
    person.approve(next(it["id"] for it in person.pending() if it["arguments"] == {"n": 277}))
    assert text(rig.client.reply(calls[277])) and ran(rig.mock) == [{"n": 277}]


def test_the_servers_time_starts_at_release(lab):
    rig = lab.rig(HELD, flags=[*PATIENT, "--limit", "call_seconds=3"])
    call = rig.client.begin("pay", _meta={"progressToken": 1})
    for _ in range(3):
        rig.client.notice("notifications/progress")
    person.approve()
    assert text(rig.client.reply(call)) == "{}"


@pytest.mark.parametrize("how", ["stdio-eof", "stdio-term", "http-term"])
def test_a_gateway_that_stops_answers_pending_and_the_next_one_admits_the_call(lab, era, how):
    client = how.split("-")[0]
    flags = [*PATIENT, "--name", "shop"]
    rig = lab.rig(HELD, client, era=era, flags=flags)
    call = rig.client.begin("pay")
    person.wait_for()
    if how == "stdio-eof":
        rig.gateway.process.stdin.close()
    else:
        rig.gateway.process.send_signal(signal.SIGTERM)
    id = held(rig.client.reply(call))
    assert rig.gateway.wait() == 0
    person.approve(id, "--by", "ann")
    assert text(lab.rig(HELD, client, era=era, flags=flags).client.call("pay")) == "{}"
    assert lab.audit("approval", 1)[0]["by"].startswith("ann (uid ")


def test_a_client_that_takes_no_stream_gets_plain_json(lab, era):
    rig = lab.rig(HELD, "http", era=era, flags=PATIENT)
    sent = rig.client.send(rig.client.call_message("pay"), {"Accept": "application/json"})
    person.approve()
    assert text(sent.json()) == "{}"


def test_a_child_that_died_during_the_hold_is_restarted_for_the_call(lab):
    rig = lab.rig(HELD, "http", flags=PATIENT)
    call = rig.client.begin("pay")
    person.wait_for()
    rig.mock.on["echo"] = lambda call: call.channel.drop()
    assert "error" in rig.client.call("echo")
    person.approve()
    assert text(rig.client.reply(call)) == "{}"


def test_the_round_trip_after_input_required_is_a_call_that_needs_its_own_approval(lab):
    rig = lab.rig(HELD, era=STATELESS, flags=AT_ONCE)
    asking = {"resultType": "input_required", "requestState": "s"}
    rig.mock.on["pay"] = lambda call: said("paid") if "requestState" in call.params else asking
    person.approve(held(rig.client.call("pay")))
    assert rig.client.call("pay")["result"]["resultType"] == "input_required"
    person.approve(held(rig.client.call("pay", requestState="s")))
    assert text(rig.client.call("pay", requestState="s")) == "paid"


def test_who_decided_and_when_is_audited_with_no_call_waiting(lab):
    rig = lab.rig(HELD, flags=AT_ONCE)
    yes, no = (held(rig.client.call("pay", {"card": f"SECRET-{n}"})) for n in (1, 2))
    person.approve(yes, "--by", "ann")
    person.deny(no, "--by", "bob", "--reason", "no")
    lines = {line["approval"]: line for line in lab.audit("approval", 2)}
    assert [(lines[id]["outcome"], lines[id]["by"][:3]) for id in (yes, no)] == [
        ("approved", "ann"),
        ("denied", "bob"),
    ]
    text(rig.client.call("pay", {"card": "SECRET-1"}))
    asked, _, released = lab.audit("call", 3)
    assert (asked["verdict"], asked["approval"]) == ("hold", yes)
    assert (released["verdict"], released["approval"]) == ("allow", yes)
    assert released["approved_by"] == lines[yes]["by"]
    assert asked["time"] <= released["approved_at"] == lines[yes]["decided_at"] <= released["time"]
    assert "SECRET" not in json.dumps(lab.audit())
