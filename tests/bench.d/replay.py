#!/usr/bin/env python3
"""Replays a generated recording under its own policy and a stricter one, beside a plain baseline.

The baseline only parses the same lines, with Python's json. The recorded verdicts come from a model
of the policy in this file, so a replay that changes nothing agrees with it on every call.
Usage: WITGATE_BIN=... replay.py [CALLS]
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

BINARY = os.environ.get("WITGATE_BIN", "target/release/witgate")
UNIT = 1_000_000
START_MS = 1_767_225_600_000
GRANTS, LARGEST, SPEND, STRICTER = 100, 450, 10_000, 8_000
MINUTE_MS = 60_000


def policy(spend: int) -> dict[str, object]:
    large = {"path": "args.amount", "op": "gt", "value": LARGEST}
    currency = {"path": "args.currency", "op": "in", "value": ["usd", "eur"]}
    limit = {"counter": "spend", "window": "minute", "max": spend, "increment_from": "args.amount"}
    pay = {
        "require": [{"conditions": [currency]}],
        "deny_if": [{"conditions": [large]}],
        "limits": [limit],
    }
    return {"version": "1", "default": "deny", "tools": {"search": {}, "pay": pay}}


@dataclass
class Model:
    """What `policy(spend)` says of a payment."""

    spend: int
    minute: int = 0
    used: Counter[str] = field(default_factory=Counter)

    def pay(self, grant: str, amount: int, time_ms: int) -> dict[str, object]:
        if amount > LARGEST:
            return {"verdict": "deny", "rule": "/tools/pay/deny_if/args.amount-gt"}
        if time_ms // MINUTE_MS != self.minute:
            self.minute, self.used = time_ms // MINUTE_MS, Counter()
        key = ["policy", "spend", "grant", "fixed:60", "bank", grant, ""]
        counters = [{"key": key, "used": self.used[grant] * UNIT, "add": amount * UNIT}]
        if self.used[grant] + amount > self.spend:
            rule = "/tools/pay/limits/spend"
            return {"verdict": "deny", "rule": rule, "counters": counters, "charged": False}
        self.used[grant] += amount
        return {"verdict": "allow", "counters": counters, "charged": True}


def generate(recording: Path, calls: int) -> int:
    """Returns how many verdicts the stricter policy changes."""
    chance, live, stricter, changed = random.Random(1), Model(SPEND), Model(STRICTER), 0
    with recording.open("w") as file:
        for number in range(calls):
            grant, time_ms = f"agent-{chance.randrange(GRANTS)}", START_MS + number * 6
            arguments: dict[str, object] = {"query": f"invoices of customer {number}", "limit": 20}
            tool = "pay" if chance.random() < 0.5 else "search"
            decision: dict[str, object] = {"verdict": "allow"}
            if tool == "pay":
                amount = chance.randint(1, 500)
                arguments = {"amount": amount, "currency": "usd", "customer": f"cus_{number}"}
                decision = live.pay(grant, amount, time_ms)
                changed += decision["verdict"] != stricter.pay(grant, amount, time_ms)["verdict"]
            line = {"recording": 1, "event": "call", "run": "benchmarking", "id": number + 1}
            line |= {"time_ms": time_ms, "server": "bank", "grant": grant, "session": grant * 4}
            line |= {"tool": tool, "arguments": arguments, "policies": ["policy"]}
            print(json.dumps(line | decision, separators=(",", ":")), file=file)
    return changed


def measure(recording: Path, document: Path, calls: int, changed: int) -> tuple[float, float]:
    """Seconds and peak megabytes of one `witgate replay` process, whose answer is checked."""
    command = [BINARY, "replay", str(recording), "-p", str(document), "--json"]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        output = process.stdout.read() if process.stdout else b""
        _, _, usage = os.wait4(process.pid, 0)
    seconds, report = time.perf_counter() - start, json.loads(output)
    found = [report[key] for key in ("calls", "changed", "other_rule", "damaged")]
    if found != [calls, changed, 0, 0]:
        sys.exit(f"expected {changed} changes in {calls} calls, and got: {output.decode()}")
    return seconds, usage.ru_maxrss * 1024 / 1e6


def baseline(recording: Path) -> float:
    start = time.perf_counter()
    with recording.open() as file:
        for line in file:
            json.loads(line)
    return time.perf_counter() - start


def main(work: Path, calls: int) -> None:
    own, draft = work / "policy.json", work / "policy.new.json"
    own.write_text(json.dumps(policy(SPEND)))
    draft.write_text(json.dumps(policy(STRICTER)))
    short, long = work / "short.jsonl", work / "long.jsonl"
    generate(short, calls // 10)
    changed = generate(long, calls)
    print(f"{calls} calls, half of them payments, {long.stat().st_size / 1e6:.0f} MB")

    # The first run fills the cache of machine code.
    _, memory = [measure(short, own, calls // 10, 0) for _ in range(2)][-1]
    parsing = baseline(long)
    for label, document, changes in (("own policy", own, 0), ("stricter limit", draft, changed)):
        seconds, peak = sorted(measure(long, document, calls, changes) for _ in range(3))[1]
        print(
            f"{label}: {calls / seconds:,.0f} calls a second, {changes} changed, "
            f"{seconds / parsing:.2f} times the time of parsing alone, peak {peak:.0f} MB"
        )
    print(f"parsing alone, in Python: {calls / parsing:,.0f} lines a second")
    print(f"a tenth of the calls: peak {memory:.0f} MB; times are medians of 3, start-up included")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="witgate-replay-") as scratch:
        main(Path(scratch), int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000)
