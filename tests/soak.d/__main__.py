"""Makes many calls through four gateways while policies are swapped, clients leave, and servers,
Redis and gateways are killed. Then it checks the servers' own tally."""

import argparse
import asyncio
import shlex
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from books import check_books
from faults import run_faults
from fleet import Fleet
from levels import Levels
from load import Load


async def soak(fleet: Fleet, load: Load, levels: Levels) -> Counter[str]:
    sampling = asyncio.create_task(levels.follow(load))
    faults = asyncio.create_task(run_faults(fleet, load))
    await load.run(until=faults)
    sampling.cancel()
    return faults.result()


def listed(counts: Counter[str]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.most_common())


def main() -> int:
    parser = argparse.ArgumentParser("tests/soak", description=__doc__)
    parser.add_argument("calls", type=int, nargs="?", default=1_000_000, help="at least so many")
    parser.add_argument(
        "--redis",
        default="--appendonly yes --appendfsync always",
        metavar="'FLAGS'",
        help="how Redis keeps its data (default: %(default)s)",
    )
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))

    folder, started = Path(tempfile.mkdtemp(prefix="witgate-soak-")), time.monotonic()
    print(f"Logs are in {folder}, which is kept only on a failure.", flush=True)
    with Fleet(folder, shlex.split(options.redis)) as fleet:
        load, levels = Load(fleet, options.calls), Levels(fleet)
        faults = asyncio.run(soak(fleet, load, levels))
        print(f"{load.sent:,} calls in {time.monotonic() - started:.0f} s")
        print(f"Outcomes: {listed(Counter(load.outcomes))}\nFaults: {listed(faults)}")
        failures = levels.check(load.sent) + fleet.casualties()
    failures += check_books(folder, load)
    for failure in failures:
        print(f"FAILED: {failure}")
    if not failures:
        shutil.rmtree(folder)
        print("Passed.")
    return 1 if failures else 0


sys.exit(main())
