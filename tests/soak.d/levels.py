"""Whether the steady gateways' memory, descriptors and processes level off. It reads /proc."""

import asyncio
import contextlib
import os
import statistics
import time
from pathlib import Path

from fleet import PATIENCE, Fleet, Gateway
from load import CLIENTS, Load

# In a shorter run, pools and caches are still filling.
SETTLED = 200_000
# How far the last quarter's median may be above the second's: a tenth, and this.
SLACK = {"KiB of memory": 4096, "descriptors": CLIENTS, "threads": CLIENTS, "processes": 8}
# Each core may keep a connection to the server for each client, and as many again go to Redis.
POOLED = CLIENTS * ((os.cpu_count() or 1) + 1)


def read(path: Path) -> str:
    """A process or a thread can end at any moment."""
    with contextlib.suppress(OSError):
        return path.read_text(errors="replace")
    return ""


def measure(gateway: Gateway) -> dict[str, int]:
    own = Path(f"/proc/{gateway.process.pid}")
    status = dict(line.split(":", 1) for line in read(own / "status").splitlines())
    stats = [read(path / "stat").rpartition(")")[2].split() for path in processes()]
    return {
        "KiB of memory": int(status.get("VmRSS", "0").split()[0]),
        "descriptors": len(os.listdir(own / "fd")) if status else 0,
        "threads": int(status.get("Threads", 0)),
        "processes": sum(stat[1:2] == [own.name] for stat in stats),
    }


def processes() -> list[Path]:
    return [Path("/proc", name) for name in os.listdir("/proc") if name.isdigit()]


class Levels:
    def __init__(self, fleet: Fleet):
        self.fleet = fleet
        self.first = {gateway: measure(gateway) for gateway in fleet.steady}
        self.samples: list[tuple[int, Gateway, dict[str, int]]] = []

    async def follow(self, load: Load) -> None:
        for step in range(1, 201):
            while load.sent < load.calls * step // 200:
                await asyncio.sleep(0.02)
            if load.calls >= SETTLED or step % 10 == 0:
                self.samples += [(step, it, measure(it)) for it in self.fleet.steady]
            if load.calls >= SETTLED and step % 20 == 0:
                print(f"{load.sent:,} calls", flush=True)

    def check(self, calls: int) -> list[str]:
        failures = self._check_rest()
        judged = calls >= SETTLED
        print("Medians by quarter, and at rest" + ("" if judged else " (too few calls to judge)"))
        for gateway in self.fleet.steady:
            for what, rest in measure(gateway).items():
                levels = [self._median(gateway, what, quarter) for quarter in range(4)]
                print(f"  {gateway.name:14}{what:14}", *(f"{it:7}" for it in [*levels, rest]))
                if judged and levels[3] > levels[1] * 1.1 + SLACK[what]:
                    failures.append(f"{gateway.name} keeps taking more {what}: {levels}")
        return failures

    def _median(self, gateway: Gateway, what: str, quarter: int) -> int:
        own = [(step, it) for step, of, it in self.samples if of is gateway]
        levels = [it[what] for step, it in own if (step - 1) // 50 == quarter]
        return statistics.median_low(levels or [0])

    def _check_rest(self) -> list[str]:
        deadline = time.monotonic() + PATIENCE / 2
        while (failures := self._leftovers()) and time.monotonic() < deadline:
            time.sleep(0.2)
        return failures

    def _leftovers(self) -> list[str]:
        """With no clients, only pooled connections to the server and to Redis may be left."""
        mark = str(self.fleet.folder / "tally")
        children = [path.name for path in processes() if mark in read(path / "cmdline")]
        failures = [f"children outlived their sessions: {children}"] if children else []
        for gateway, first in self.first.items():
            now = measure(gateway)
            for what, spare in [("processes", 0), ("descriptors", POOLED)]:
                if now[what] > first[what] + spare:
                    failures.append(f"{gateway.name} has {now[what]} {what} at rest")
        return failures
