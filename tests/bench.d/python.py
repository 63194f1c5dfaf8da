"""How long a decision takes from Python, beside writing and reading its arguments as JSON."""

import asyncio
import json
import logging
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from hook import document

ROOT = Path(__file__).resolve().parents[2]
ROUNDS = 21
CALLS = 2000
GOOD, BAD = ({"amount": amount, "currency": "usd"} for amount in (5, 501))


def repeated(once: Callable[[], bool]) -> Callable[[], bool]:
    return lambda: all(once() for _ in range(CALLS))


def measure(folder: Path) -> None:
    import witgate

    logging.getLogger("witgate").setLevel(logging.ERROR)
    policy = folder / "policy.json"
    policy.write_text(document())
    bare = witgate.Gate(policy, state="memory", audit="off")
    usual = witgate.Gate(policy, state=folder / "ledger.db", audit=folder / "audit.jsonl")

    async def awaited(tool: str) -> bool:
        return all([(await usual.judge_async(tool, GOOD)).allowed for _ in range(CALLS)])

    rows = {
        "json.dumps and json.loads": repeated(lambda: json.loads(json.dumps(GOOD)) == GOOD),
        "allow": repeated(lambda: bare.judge("tool_7", GOOD).allowed),
        "deny": repeated(lambda: not bare.judge("tool_7", BAD).allowed),
        "allow, counted in memory": repeated(lambda: bare.judge("pay", GOOD).allowed),
        "allow, audited": repeated(lambda: usual.judge("tool_7", GOOD).allowed),
        "  in a coroutine": lambda: asyncio.run(awaited("tool_7")),
        "audited, counted in SQLite": repeated(lambda: usual.judge("pay", GOOD).allowed),
        "  in a coroutine too": lambda: asyncio.run(awaited("pay")),
    }
    times: dict[str, list[float]] = {name: [] for name in rows}
    with bare, usual:
        for _ in range(ROUNDS):
            for name, run in rows.items():
                started = time.perf_counter()
                assert run(), name
                times[name].append((time.perf_counter() - started) / CALLS)
    baseline = statistics.median(next(iter(times.values())))
    for name, rounds in times.items():
        median = statistics.median(rounds)
        print(f"{name:28} median {median * 1e6:6.1f} µs  {median / baseline:5.1f} x")


def main() -> None:
    env = os.environ | {"WITGATE_PROFILE": "release"}
    subprocess.run([ROOT / "tests/wheel"], env=env, check=True, stdout=sys.stderr)
    sys.path.insert(0, str(ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "wheel/site"))
    with tempfile.TemporaryDirectory() as folder:
        measure(Path(folder))


if __name__ == "__main__":
    main()
