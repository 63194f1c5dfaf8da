"""The Python package's `Gate`."""

# ruff: noqa: F811

import asyncio
import json
import subprocess
import sys
import threading
import zipfile
from collections import Counter, UserDict
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

from support import ALLOW_ALL, DEADLINE, ROOT, need, said, save, tool, wait_until
from support.approver import HELD, HOLD, Approver
from support.carried import assert_agrees, carried
from support.embedded import WHEELS, environment, gate, load  # noqa: F401
from support.leaks import GUARDED, SECRET
from support.policies import ONLY_ECHO, allowing, budget

PATIENT = {"limits": {"hold_seconds": 3000}}
ONE_HELD = allowing(pay={**HOLD, **budget(1)["tools"]["pay"]})


def script(lab, code):
    """Runs Python code beside a policy.json that allows two payments."""
    lab.policy(budget(2))
    command = ["env", *map("=".join, environment().items()), sys.executable, "-c", code]
    done = subprocess.run(command, cwd=lab.folder, capture_output=True, text=True, timeout=DEADLINE)
    assert done.returncode == 0, done.stderr
    return done


def test_the_wheel_installs_into_a_clean_venv_and_runs_its_example(tmp_path):
    need(WHEELS)
    (wheel,) = WHEELS.glob("witgate-*-abi3-*.whl")
    assert {"witgate/py.typed", "witgate/_native.pyi"} <= set(zipfile.ZipFile(wheel).namelist())
    python = tmp_path / "bin/python"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path], check=True)
    pip = [sys.executable, "-m", "pip", "--python", python, "install", "--quiet", "--no-index"]
    subprocess.run([*pip, wheel], check=True)
    example = ROOT / "host/python/examples/payments.py"
    assert subprocess.check_output([python, "-I", example], text=True).splitlines() == [
        "paying {'amount': 60, 'currency': 'eur'}",
        "refused: That is over the daily budget.",
        "paying {'amount': 40, 'currency': 'eur'}",
    ]


def test_a_refusal_is_false_has_no_arguments_and_is_what_the_gateway_sends(lab, gate):
    denied = gate(ONLY_ECHO).judge("wipe", {"a": 1}, grant="ann", session="s1")
    assert not denied and (denied.verdict, denied.rule) == ("deny", "(default deny)")
    with pytest.raises(load("witgate").Error, match="default deny"):
        _ = denied.arguments
    (line,) = lab.audit("call")
    assert line == line | {"server": "python", "grant": "ann", "session": "s1", "verdict": "deny"}
    assert denied.refusal == lab.rig(ONLY_ECHO).client.call("wipe")["result"]


def test_the_decision_cases_give_evals_verdicts(lab, gate):
    gates = {}

    def install(policy):
        while gates:
            gates.popitem()[1].close()
        lab.policy(policy)

    def judge(call):
        name, path = call.get("server", "server"), lab.folder / "policy.json"
        gates[name] = gates.get(name) or gate(path, name=name, limits={"hold_seconds": 0})
        caller = {key: call[key] for key in ("grant", "session") if key in call}
        decision = gates[name].judge(call["tool"], call["arguments"], **caller)
        if decision:
            decision.review(call.get("reply", {"result": said("done")}))
        return decision.verdict

    for case in carried("rewrites", "replies", "holds", "grant", "session", "server"):
        assert_agrees(case, lab.folder, install, judge)


def test_no_number_is_rounded_on_the_way_in_or_out(gate):
    over = [{"conditions": [{"path": "args.n", "op": "gt", "value": 2**53}]}]
    judge = gate(allowing(pay={"deny_if": over, "set": {"args.seen": True}})).judge
    assert judge("pay", {"n": 2**53}) and not judge("pay", {"n": 2**53 + 1})
    assert not judge("pay", {"n": Decimal("9007199254740992.000000000000000001")})
    exact = {"n": -(10**40) - 1, "f": [0.1, 1e300, 5e-324, -0.0, 1.0], "d": Decimal(2) / 3}
    assert repr(judge("pay", exact).arguments) == repr(exact | {"seen": True})


def test_the_arguments_are_those_that_were_judged(gate):
    class Sly(int):
        def __repr__(self):
            return "1"

    sent = {"list": (1, "é\n"), "mapping": UserDict(a=None), "big": Sly(10**30)}
    decision = gate(ALLOW_ALL).judge("pay", sent)
    sent["later"] = True
    assert decision.arguments == {"list": [1, "é\n"], "mapping": {"a": None}, "big": 10**30}
    assert not decision.rewritten


def test_a_value_that_json_cannot_carry_is_denied_withheld_or_hidden(lab, gate, subtests):
    class Broken(UserDict):
        def items(self):
            raise RuntimeError(SECRET)

    class Twice(UserDict):
        def items(self):
            return [("a", 1), ("a", 2)]

    ring, wide = [], ["x" * 100]
    ring.append(ring)
    for _ in range(100):
        wide = [wide, wide]
    guard = gate(GUARDED, limits={"message_bytes": 100_000})
    nonsense = [float("nan"), float("inf"), Decimal("NaN"), b"x", {1}, {1: 2}, "\ud800", object()]
    for place, value in enumerate([*nonsense, ring, wide, 10**5000, Broken()]):
        with subtests.test(place=place):
            for part in ("arguments", "claims", "meta"):
                assert guard.judge("read", **{part: {"a": value}}).rule == "(malformed)"
            reply = guard.judge("read").review({"result": {"content": [], "a": value}})
            assert reply["result"]["_meta"]["witgate/decision"]["verdict"] == "withheld"
            assert guard.filter([{"name": "read", "a": value}]) == []
    for call in [("read", []), ("read", "{}"), ("read", Twice()), (None, {}), ("\ud800", {})]:
        assert guard.judge(*call).rule == "(malformed)"
    assert lab.audit("refused") and SECRET not in lab.audit_file.read_text()


def test_lists_are_filtered_and_results_errors_and_tasks_reviewed(gate):
    guard = gate(GUARDED)
    assert guard.filter([tool("wipe"), tool("read"), {}]) == [tool("read")]
    clean = {"result": said("fine")}
    assert guard.judge("read").review(clean) is clean
    assert guard.judge("read").review({"result": said(SECRET)}) == {"result": said("[REDACTED]")}
    error = guard.judge("read").review({"error": {"code": 1, "message": SECRET}})
    assert error == {"error": {"code": 1, "message": "[REDACTED]"}}
    task = guard.judge("read").review({"result": {"resultType": "task", "taskId": "t-1"}})
    assert task["result"]["isError"] and "t-1" not in json.dumps(task)


@pytest.mark.parametrize(
    "result",
    [said("done"), {"resultType": "input_required"}, {"resultType": "task"}, b"unreadable"],
)
def test_only_a_call_that_has_no_reply_is_refunded_and_only_once(gate, result):
    judge = gate(budget(2)).judge
    unsent, sent = judge("pay"), judge("pay")
    sent.review({"result": result})
    for decision in (unsent, unsent, sent):
        decision.refund()
    assert [judge("pay").verdict for _ in range(2)] == ["allow", "deny"]


@pytest.mark.parametrize(
    ("policy", "options", "cause"),
    [
        ({"version": "1", "defualt": "deny"}, {}, "did you mean `default`"),
        (GUARDED, {"gives": ["rewrites"]}, "requires `replies`"),
        (ALLOW_ALL, {"gives": ["reply"]}, '`gives` has no "reply"'),
        (ALLOW_ALL, {"limits": {"hold": 1}}, "unknown field `hold`"),
        (ALLOW_ALL, {"webhook": {"uri": "x"}}, "`webhook` does not have the form"),
        (ALLOW_ALL, {"shadow": "a.yaml"}, "shadow: it takes a list"),
        (ALLOW_ALL, {"name": "a\nb"}, "printable"),
    ],
)
def test_a_gate_that_cannot_start_says_why(gate, policy, options, cause):
    with pytest.raises(load("witgate").Error, match=cause):
        gate(policy, **options)


def test_a_swap_keeps_the_count_and_a_bad_one_is_logged(lab, gate, caplog):
    guard = gate(budget(1), gives=[])
    assert [guard.judge("pay").verdict for _ in range(2)] == ["allow", "deny"]
    lab.policy(GUARDED)
    wait_until(lambda: "requires `replies`" in caplog.text, "the failed reload")
    assert not guard.judge("pay")
    lab.policy(budget(2))
    wait_until(lambda: guard.judge("pay"), "the swap")
    assert not guard.judge("pay")


@pytest.mark.parametrize("state", ["memory", "ledger.db"])
def test_a_limit_is_exact_over_threads_and_coroutines(lab, gate, state):
    guard = gate(budget(100), state=state if state == "memory" else lab.folder / state)

    async def gathered():
        return await asyncio.gather(*(guard.judge_async("pay") for _ in range(30)))

    def many(place):
        return asyncio.run(gathered()) if place % 2 else [guard.judge("pay") for _ in range(30)]

    with ThreadPoolExecutor(8) as pool:
        verdicts = Counter(it.verdict for some in pool.map(many, range(8)) for it in some)
    assert verdicts == {"allow": 100, "deny": 140}


def test_a_held_call_waits_for_a_person_and_is_then_charged(gate):
    guard = gate(ONE_HELD, **PATIENT)
    with ThreadPoolExecutor() as pool:
        denied = pool.submit(guard.judge, "pay", {"n": 1})
        Approver().deny(None, "--reason", "Not today.")
        assert "Not today." in denied.result(DEADLINE).message
        approved = pool.submit(guard.judge, "pay", {"n": 2})
        Approver().approve()
        assert approved.result(DEADLINE).arguments == {"n": 2}
    assert guard.judge("pay").verdict == "deny"


def test_a_held_coroutine_stalls_no_other_and_cancelling_it_withdraws_its_approval(gate):
    guard = gate(HELD, **PATIENT)

    async def main():
        held = asyncio.create_task(guard.judge_async("pay"))
        await asyncio.to_thread(Approver().wait_for, 1)
        assert await guard.judge_async("echo")
        held.cancel()
        await asyncio.to_thread(Approver().wait_for, 0)

    asyncio.run(main())


def test_a_cancelled_call_is_charged_nothing_even_if_its_verdict_had_come(lab, gate):
    guard = gate(ONE_HELD, **PATIENT)

    async def main():
        call = asyncio.create_task(guard.judge_async("pay"))
        await asyncio.sleep(0)
        # These block the loop, so the task cannot take its answer.
        Approver().approve()
        assert lab.audit("call", 2)[1]["verdict"] == "allow"
        call.cancel()

    asyncio.run(main())
    impatient = gate(ONE_HELD, limits={"hold_seconds": 0})
    wait_until(lambda: impatient.judge("pay").verdict == "hold", "the refund")


def test_closing_answers_a_held_call_pending_and_ends_the_gates_threads(lab, gate):
    guard, answers = gate(HELD, **PATIENT), []
    waiting = threading.Thread(target=lambda: answers.append(guard.judge("pay")))
    waiting.start()
    (approval,) = Approver().wait_for(1)
    guard.close()
    waiting.join(DEADLINE)
    assert (answers[0].verdict, answers[0].approval) == ("hold", approval["id"])
    with pytest.raises(load("witgate").Error, match="closed"):
        guard.judge("echo")
    code = """
import os, time, witgate
witgate.Gate("policy.json").close()
while len(os.listdir("/proc/self/task")) > 2:  # This one, and the one that logs.
    time.sleep(0.01)
"""
    script(lab, code)


def test_a_forked_process_cannot_use_its_parents_gate_or_open_ledger(lab):
    code = """
import os, sys, witgate
gate = witgate.Gate("policy.json")
decision = gate.judge("pay")
if os.fork() == 0:
    for use in (lambda: gate.judge("pay"), decision.refund, lambda: witgate.Gate("policy.json")):
        try:
            print(use())
        except witgate.Error as error:
            print("fork" in str(error))
    print(witgate.Gate("policy.json", state="memory").judge("pay").verdict)
    sys.exit()
assert os.wait()[1] == 0
print(gate.judge("pay").verdict, gate.judge("pay").verdict)
"""
    assert script(lab, code).stdout.split() == ["True"] * 3 + ["allow", "allow", "deny"]


def test_a_signal_interrupts_a_held_call_and_busy_threads_do_not_spoil_the_exit(lab):
    save(lab.folder / "held.json", HELD)
    code = """
import signal, threading, witgate
gate = witgate.Gate("held.json", audit="off", limits={"hold_seconds": 3000})
def busy():
    while gate.judge("echo"): pass
threading.Thread(target=busy, daemon=True).start()
signal.signal(signal.SIGALRM, signal.default_int_handler)
try:
    signal.setitimer(signal.ITIMER_REAL, 0.2)
    gate.judge("pay")
except KeyboardInterrupt:
    print("interrupted")
"""
    done = script(lab, code)
    assert (done.stdout, done.stderr) == ("interrupted\n", "")
