"""The clients. Each makes a run of calls on one connection, and often leaves rudely."""

import asyncio
import json
import random
import time
from collections import Counter

from fleet import PATIENCE, Fleet, Gateway
from visit import HANDSHAKE, STATELESS, Visit, field

CLIENTS = 32
# A new account comes after so many calls, which are enough to spend one about 1.4 times over.
CALLS_PER_ACCOUNT = 250

UNKNOWN, RAN, REFUSED = range(3)


class Load:
    """`told[n]` is what the client of call `n` was told, and `wrong` lists answers that were so."""

    def __init__(self, fleet: Fleet, calls: int):
        self.fleet, self.calls = fleet, calls
        self.told = bytearray()
        self.outcomes: Counter[str] = Counter()
        self.wrong: list[str] = []

    @property
    def sent(self) -> int:
        return len(self.told)

    async def run(self, until: asyncio.Task) -> None:
        async def client() -> None:
            while not (until.done() and (self.sent >= self.calls or self._failed(until))):
                server = random.choice(["web", "web", "child"])
                # A session with a child costs a process.
                shakes = random.random() < (0.3 if server == "web" else 0.05)
                gateway = random.choice(self.fleet.steady + self.fleet.gateways)
                await self.visit(Visit(gateway, server, HANDSHAKE if shakes else STATELESS))

        await asyncio.gather(*(client() for _ in range(CLIENTS)))
        for gateway in self.fleet.gateways:
            for server in ("web", "child"):
                if not (self._failed(until) or await self._recovers(gateway, server)):
                    self.wrong.append(f"{gateway.name} no longer serves {server}")

    def _failed(self, faults: asyncio.Task) -> bool:
        return bool(self.wrong or faults.exception())

    async def _recovers(self, gateway: Gateway, server: str) -> bool:
        """Whether an unmetered call runs, and a metered one is counted."""
        deadline = time.monotonic() + PATIENCE / 2
        while time.monotonic() < deadline:
            before = self.outcomes.copy()
            await self.visit(Visit(gateway, server, STATELESS), ["echo", "pay"])
            new = self.outcomes - before
            if new["ran"] + new["denied by /tools/pay/limits/spend"] == 2:
                return True
            await asyncio.sleep(0.1)
        return False

    async def visit(self, visit: Visit, tools: list[str] | None = None) -> None:
        tools = tools or random.choices(["pay", "echo", "wipe"], [55, 42, 3], k=60)
        try:
            await visit.open()
        except OSError:
            return await asyncio.sleep(0.01)
        try:
            async with asyncio.timeout(PATIENCE):
                if visit.era == HANDSHAKE:
                    await visit.shake_hands()
                if await self._calls(visit, tools):
                    await self._leave(visit)
        except TimeoutError:
            self.wrong.append(f"{visit.gateway.name} left a client waiting for {PATIENCE} s")
        except (OSError, asyncio.IncompleteReadError):
            if visit.gateway in self.fleet.steady and visit.era == STATELESS:
                self.wrong.append(f"{visit.gateway.name} dropped a connection")
            await asyncio.sleep(0.01)
        finally:
            visit.writer.transport.abort()

    def _next(self, visit: Visit, id: int, tool: str) -> tuple[int, bytes]:
        """Old accounts keep being tried, so that a count that was lost would be spent again."""
        number = self.sent
        self.told.append(UNKNOWN)
        self.outcomes["unanswered"] += 1
        newest = number // CALLS_PER_ACCOUNT
        age = random.randint(0, newest) if random.random() < 0.1 else random.randint(0, 3)
        account = f"{visit.gateway.ledger}-{max(0, newest - age)}"
        arguments = f'{{"n": {number}, "account": "{account}", "amount": {number % 3 + 1}}}'
        return number, visit.call(id, tool, arguments)

    async def _calls(self, visit: Visit, tools: list[str]) -> bool:
        # Every visit uses the same ids, so a reply that went astray would be taken.
        for id, tool in enumerate(tools, 1):
            number, request = self._next(visit, id, tool)
            head, body = await visit.ask(request)
            outcome = self._read(number, id, head, body)
            self.outcomes["unanswered"] -= 1
            self.outcomes[outcome] += 1
            if outcome == "errors":
                # As a real client would, or an outage would use up the calls.
                await asyncio.sleep(0.05)
                return False
        return True

    def _read(self, number: int, id: int, head: bytes, body: bytes) -> str:
        if b"data: " in body and field(head, b"content-type") == b"text/event-stream":
            body = body.rpartition(b"data: ")[2]
        reply = json.loads(body) if body.lstrip().startswith(b"{") else {}
        if head.startswith(b"HTTP/1.1 401"):
            self.wrong.append(f"call {number} was told that its token is bad")
        if "result" not in reply:
            return "errors"
        said = reply["result"]["content"][0]["text"]
        decision = reply["result"].get("_meta", {}).get("witgate/decision")
        if reply["id"] != id or not (decision or said.startswith(f"ran {number} ")):
            self.wrong.append(f"call {number} got another's answer: {reply}")
        if decision and decision["verdict"] != "deny":
            self.wrong.append(f"call {number} got an answer that no policy gives: {reply}")
        self.told[number] = REFUSED if decision else RAN
        return f"denied by {decision['rule']}" if decision else "ran"

    async def _leave(self, visit: Visit) -> None:
        match random.choice(["politely", "before the answer", "in mid-request"]):
            case "politely" if visit.era == HANDSHAKE:
                await visit.ask(visit.request("", verb="DELETE"))
            case "before the answer":
                visit.writer.write(self._next(visit, 999, "pay")[1])
                await asyncio.sleep(random.choice([0, 0.001, 0.003]))
            case "in mid-request":
                number, request = self._next(visit, 999, "pay")
                self.told[number] = REFUSED
                visit.writer.write(request[:-1])
