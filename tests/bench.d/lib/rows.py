"""Times rows that each run in a process of their own, as tests/peers/src/rounds.rs serves them."""

import contextlib
import json
import os
import statistics
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
TARGET = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")


@dataclass
class Figure:
    rounds: list[float]
    peak_mb: float

    @property
    def micros(self) -> float:
        return statistics.median(self.rounds)

    def beside(self, baseline: "Figure") -> float:
        """The median of the ratios within each turn."""
        return statistics.median(a / b for a, b in zip(self.rounds, baseline.rounds, strict=True))


def built(name: str, *flags: str) -> str:
    """Builds a program in release, and gives its path."""
    command = [
        "cargo",
        "build",
        "--release",
        "--locked",
        "--message-format=json-render-diagnostics",
    ]
    output = subprocess.check_output([*command, *flags], cwd=ROOT, text=True)
    programs = (it for it in map(json.loads, output.splitlines()) if it.get("executable"))
    return next(str(it["executable"]) for it in programs if it["target"]["name"] == name)


def witgate_rows() -> str:
    return built("decision", "--workspace", "--bench", "decision")


def measure(commands: list[list[str]], rounds: int) -> list[Figure]:
    """Rows take turns, so that a busy moment falls on all alike. The first turn only warms up."""
    with contextlib.ExitStack() as stack:
        pipe = subprocess.PIPE
        rows = [
            stack.enter_context(subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True))
            for command in commands
        ]
        turns = [[_round(row) for row in rows] for _ in range(rounds + 1)][1:]
        return [Figure([turn[at] for turn in turns], _end(row)) for at, row in enumerate(rows)]


def _round(row: subprocess.Popen[str]) -> float:
    assert row.stdin and row.stdout
    print(file=row.stdin, flush=True)
    answer = row.stdout.readline()
    assert answer, f"{row.args!r} failed"
    return float(answer)


def _end(row: subprocess.Popen[str]) -> float:
    """Lets the process end, and gives its peak memory."""
    assert row.stdin
    status = Path(f"/proc/{row.pid}/status")
    # Linux counts the parent's memory in a child's usage, so it is read from /proc there.
    peak = status.read_text().partition("VmHWM:")[2].split()[0] if sys.platform == "linux" else ""
    row.stdin.close()
    return int(peak) / 1000 if peak else os.wait4(row.pid, 0)[2].ru_maxrss / 1e6
