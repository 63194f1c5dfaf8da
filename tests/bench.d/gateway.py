"""The HTTP gateway, with rules and its audit log, beside nginx proxying with no policy."""

import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from functools import partial
from statistics import median
from typing import TypeVar

from lib.load import REPLY, Load, call, cpu_us, load
from lib.programs import BINARY, Bench, Program, document

T = TypeVar("T")
ROUNDS = 5
VERSION = "2026-07-28"


def interleaved(rows: dict[str, Callable[[], T]]) -> dict[str, list[T]]:
    rounds = [{name: run() for name, run in rows.items()} for _ in range(ROUNDS)]
    return {name: [each[name] for each in rounds] for name in rows}


def cost(bench: Bench, server: Program, nginx: Program, plain: Program) -> None:
    redis, state = bench.redis(), bench.folder / "ledger.db"
    counted = bench.witgate(server, document(metered=True), "--state", state)
    shared = bench.witgate(server, document(True), "--state", f"redis://127.0.0.1:{redis.port}")
    signed_in = bench.witgate(server, document(), "--state", state, "--auth")
    create = [BINARY, "grant", "create", "agent", "--server", "bench", "--state", str(state)]
    token = subprocess.check_output(create, text=True, stderr=subprocess.DEVNULL).strip()
    body = call(_meta={"io.modelcontextprotocol/protocolVersion": VERSION})
    headers = {"Authorization": f"Bearer {token}", "MCP-Protocol-Version": VERSION}
    headers |= {"Mcp-Method": "tools/call", "Mcp-Name": "tool_7"}
    rows: dict[str, Callable[[], float]] = {
        "nginx": lambda: cpu_us(nginx),
        "witgate": lambda: cpu_us(plain),
        "  a token, stateless era": lambda: cpu_us(signed_in, body=body, headers=headers),
        "  a SQLite counter": lambda: cpu_us(counted),
        "  a Redis counter": lambda: cpu_us(shared, redis),
    }
    costs = interleaved(rows)
    print("32 connections           CPU a call   calls per CPU-second")
    for name, each in costs.items():
        ratio = median(theirs / ours for theirs, ours in zip(costs["nginx"], each, strict=True))
        print(f"{name:26}{median(each):6.1f} µs   {ratio:.2f} x")


def latency(server: Program, nginx: Program, plain: Program) -> None:
    targets = {"direct": server, "nginx": nginx, "witgate": plain}
    loads = interleaved({name: partial(load, target, 1, 2) for name, target in targets.items()})
    print("1 connection, added by    nginx   witgate")
    for field in ["median_us", "p99_us"]:
        direct, theirs, ours = (
            median(getattr(it, field) for it in loads[name]) for name in targets
        )
        theirs, ours = theirs - direct, ours - direct
        print(f"{field.removesuffix('_us'):22}{theirs:5} µs {ours:6} µs   {ours / theirs:.2f} x")


def swapping(bench: Bench, plain: Program) -> Load:
    """A load while the document is saved four times a second."""
    done = threading.Event()

    def save() -> None:
        while not done.wait(0.25):
            (bench.folder / f"{plain.port}.json").write_text(document(message=str(time.time())))

    saver = threading.Thread(target=save)
    saver.start()
    try:
        return load(plain, 32, 2)
    finally:
        done.set()
        saver.join()


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, Bench(folder) as bench:
        server = bench.server(REPLY)
        nginx = bench.proxy(server)
        # The first start fills the cache of machine code.
        plain, idle = (bench.witgate(server, document(), "--state", f"{folder}/{n}") for n in "ab")
        time.sleep(1)
        print(f"idle memory {idle.megabytes():.1f} MB")
        cost(bench, server, nginx, plain)
        latency(server, nginx, plain)
        loads = interleaved({"a": lambda: load(plain, 32, 2), "b": lambda: swapping(bench, plain)})
        usual, swapped = (median(it.p99_us for it in each) for each in loads.values())
        print(
            f"p99 {usual} µs, and {swapped} µs while the document is saved: {swapped / usual:.2f} x"
        )


if __name__ == "__main__":
    main()
