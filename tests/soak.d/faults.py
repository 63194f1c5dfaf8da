"""What goes wrong, and when."""

import asyncio
import random
from collections import Counter

from fleet import Fleet
from load import Load
from visit import STATELESS, Visit

CALLS_PER_ROUND = 25_000


async def run_faults(fleet: Fleet, load: Load) -> Counter[str]:
    """Spreads rounds of every fault evenly over the calls, with a swap before each fault."""

    async def crash_a_child() -> None:
        await load.visit(Visit(random.choice(fleet.gateways), "child", STATELESS), ["crash"])

    faults = [
        ("crashes of a child", crash_a_child),
        ("kills of the HTTP server", lambda: asyncio.to_thread(fleet.web.restart)),
        ("kills of Redis", lambda: asyncio.to_thread(fleet.redis.restart)),
        *(
            ("kills of a gateway", lambda it=it: asyncio.to_thread(it.restart))
            for it in fleet.killed
        ),
    ] * max(1, load.calls // CALLS_PER_ROUND)
    stretch, done = load.calls // (len(faults) + 1), Counter[str]()

    async def let_pass(share: float) -> None:
        """It counts from the schedule, but leaves some calls between faults that ran late."""
        due = max(share * stretch, load.sent + stretch // 8)
        while load.sent < due:
            if load.wrong:
                return
            await asyncio.sleep(0.01)

    for place, (name, fault) in enumerate(faults, 1):
        await let_pass(place - 0.5)
        fleet.swap()
        await let_pass(place)
        await fault()
        done.update([name, "swaps"])
    await let_pass(len(faults) + 1)
    return done
