"""`witgate eval` and `witgate demo`."""

import json
import re
import subprocess

from support import BINARY, DEADLINE, said, witgate
from support.leaks import GUARDED, SECRET
from support.policies import ONLY_ECHO, allowing


def decisions(lab, policy, *calls):
    lines = "".join(json.dumps(call) + "\n" for call in calls)
    output = witgate("eval", "-p", lab.policy(policy), input=lines).stdout
    return [json.loads(line) for line in output.splitlines()]


def test_eval_prints_one_decision_for_each_call(lab):
    policy = allowing(
        pay={"action": "require_approval"},
        wipe={"action": "deny", "reason": "Never."},
        plan={"set": {"args.dry_run": True}},
    )
    calls = [{"tool": name, "arguments": {}} for name in ("echo", "wipe", "pay", "plan")]
    allowed, denied, held, rewritten = decisions(lab, policy, *calls)
    assert allowed == {"verdict": "allow"}
    assert denied == denied | {"verdict": "deny", "message": "Never.", "policy": "policy"}
    assert held["verdict"] == "hold" and held["rule"].startswith("/tools/pay")
    assert rewritten == {"verdict": "allow", "arguments": {"dry_run": True}}


def test_eval_counts_in_memory_by_grant_and_by_the_time_given(lab, own_state):
    policy = allowing(pay={"limits": [{"counter": "n", "window": "minute", "max": 1}]})
    calls = [
        {"tool": "pay", "time": "2026-01-05T12:00:00Z"},
        {"tool": "pay", "time": "2026-01-05T13:00:59+01:00"},
        {"tool": "pay", "time": "2026-01-05T12:00:59Z", "grant": "bob"},
        {"tool": "pay", "time": "2026-01-05T12:01:00Z"},
    ]
    for _ in range(2):
        verdicts = [decision["verdict"] for decision in decisions(lab, policy, *calls)]
        assert verdicts == ["allow", "deny", "allow", "allow"]
    assert not list(own_state.iterdir())


def test_eval_shows_the_reply_as_the_client_would_get_it(lab):
    (decision,) = decisions(lab, GUARDED, {"tool": "read", "reply": {"result": said(SECRET)}})
    assert decision == {"verdict": "allow", "reply": {"result": said("[REDACTED]")}}


def test_eval_reads_calls_as_people_save_them(lab):
    lines = '{"tool": "echo"}\r\n\r\n{"tool": "wipe"}'
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        output = witgate("eval", "-p", lab.policy(ONLY_ECHO), input=lines.encode(encoding)).stdout
        assert [json.loads(line)["verdict"] for line in output.splitlines()] == ["allow", "deny"]


def test_eval_never_allows_a_line_that_it_cannot_read(lab, subtests):
    for line in (
        '{"tool": "echo"',
        '{"tool": "wipe", "tool": "echo"}',
        '{"tool": "echo", "arguments": {"a": 1, "a": 2}}',
        '{"tool": "echo", "time": "yesterday"}',
        '{"arguments": {}}',
    ):
        with subtests.test(line):
            lines = f'{{"tool": "wipe"}}\n{line}\n'
            done = witgate("eval", "-p", lab.policy(ONLY_ECHO), input=lines, status=1)
            assert "line 2" in done.stdout + done.stderr and '"allow"' not in done.stdout


def test_eval_denies_arguments_that_the_gateway_would_refuse(lab):
    (decision,) = decisions(lab, ONLY_ECHO, {"tool": "echo", "arguments": []})
    assert (decision["verdict"], decision["rule"]) == ("deny", "(malformed)")


def test_eval_answers_each_line_before_the_next_and_stops_quietly_when_unheard(lab):
    command = [BINARY, "eval", "-p", lab.policy(ONLY_ECHO)]
    pipes = {name: subprocess.PIPE for name in ("stdin", "stdout", "stderr")}
    with subprocess.Popen(command, bufsize=0, **pipes) as process:
        process.stdin.write(b'{"tool": "echo"}\n')
        assert json.loads(process.stdout.readline()) == {"verdict": "allow"}
        process.stdout.close()
        process.stdin.write(b'{"tool": "echo"}\n')
        process.stdin.close()
        process.wait(DEADLINE)
        assert b"panicked" not in process.stderr.read()


def test_a_usage_error_exits_2(lab):
    policy = lab.policy(ONLY_ECHO)
    witgate("eval", status=2)
    witgate("run", "-p", policy, status=2)
    witgate("run", "-p", policy, *lab.mock("http").flags, *lab.mock().flags, status=2)


def test_the_demo_needs_nothing_else_and_leaves_nothing_behind(tmp_path, own_state):
    for _ in range(2):
        output = witgate("demo", cwd=tmp_path, env={"PATH": "", "TMPDIR": str(tmp_path)}).stdout
        for shown in ("allow", "den(y|ied)", "budget", "swap", "witgate run -p"):
            assert re.search(shown, output, re.IGNORECASE), output
    assert not list(tmp_path.iterdir()) and not list(own_state.iterdir())
