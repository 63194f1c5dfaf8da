"""How long a saved document takes to be in force, beside restarting the gateway with it."""

import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

BINARY = os.environ["WITGATE_BIN"]
SAVES = 100
RESTARTS = 20


def document(version: int) -> str:
    """Forty tools with two conditions each. A denial says which version made it."""
    currency = {"path": "args.currency", "op": "in", "value": ["usd", "eur"]}
    amount = {"path": "args.amount", "op": "gt", "value": 500}
    rules = {
        "require": [{"conditions": [currency], "on_deny": f"version {version}"}],
        "deny_if": [{"conditions": [amount]}],
    }
    tools = {f"tool_{number}": rules for number in range(40)}
    return json.dumps({"version": "1", "default": "deny", "tools": tools}, indent=2)


def start(policy: Path) -> subprocess.Popen[str]:
    flags = ["-p", str(policy), "--state", "memory", "--audit", "off"]
    return subprocess.Popen(
        [BINARY, "run", *flags, "--", BINARY, "demo", "--server"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    )


def in_force(gateway: subprocess.Popen[str]) -> int:
    assert gateway.stdin and gateway.stdout
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "tool_7"}}
    print(json.dumps(call), file=gateway.stdin, flush=True)
    decision = json.loads(gateway.stdout.readline())["result"]["_meta"]["witgate/decision"]
    return int(decision["message"].removeprefix("version "))


def saves(policy: Path) -> list[float]:
    times = []
    policy.write_text(document(0))
    with start(policy) as gateway:
        assert in_force(gateway) == 0
        for version in range(1, SAVES + 1):
            # So that saves fall at every point between two looks at the file.
            time.sleep(version % 25 / 1000)
            started = time.perf_counter()
            policy.write_text(document(version))
            while (seen := in_force(gateway)) != version:
                assert seen == version - 1 and time.perf_counter() - started < 30
                time.sleep(0.0005)
            times.append(time.perf_counter() - started)
    return times


def restart(policy: Path) -> float:
    started = time.perf_counter()
    with start(policy) as gateway:
        assert in_force(gateway) == SAVES
        return time.perf_counter() - started


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        policy = Path(folder, "policy.json")
        saved = saves(policy)
        started = [restart(policy) for _ in range(RESTARTS)]
    baseline = statistics.median(started)
    for name, times in [("start to first answer", started), ("save to in force", saved)]:
        median, worst = statistics.median(times), max(times)
        figures = f"median {median * 1000:5.1f} ms  worst {worst * 1000:5.1f} ms"
        print(f"{name:24} {figures}  {median / baseline:4.1f} x")


if __name__ == "__main__":
    main()
