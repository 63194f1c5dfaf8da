"""Calls from wrk, with every answer checked."""

import json
import subprocess
import tempfile
from dataclasses import dataclass

from .programs import Program

ARGUMENTS = {"amount": 120, "currency": "usd", "note": "invoice 4711"}
RESULT = {"content": [{"type": "text", "text": "done"}], "resultType": "complete"}
REPLY = json.dumps({"jsonrpc": "2.0", "id": 1, "result": RESULT}, separators=(",", ":"))
HEADERS = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}

SCRIPT = """
wrk.method, wrk.body = "POST", [==[%s]==]
local reply, threads = [==[%s]==], {}
wrong = 0
function setup(thread) table.insert(threads, thread) end
function response(status, _, body)
    if status ~= 200 or body ~= reply then wrong = wrong + 1 end
end
function done(summary, latency)
    local e = summary.errors
    local failed = threads[1]:get("wrong") + e.connect + e.read + e.write + e.timeout
    print(summary.requests, failed, latency:percentile(50), latency:percentile(99))
end
"""


@dataclass
class Load:
    calls: int
    median_us: int
    p99_us: int


def call(**params: object) -> str:
    params = {"name": "tool_7", "arguments": ARGUMENTS, **params}
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    return json.dumps(request, separators=(",", ":"))


def load(
    target: Program,
    connections: int,
    seconds: int,
    body: str = call(),
    headers: dict[str, str] | None = None,
    reply: str = REPLY,
) -> Load:
    lines = [f"-H{name}: {value}" for name, value in {**HEADERS, **(headers or {})}.items()]
    with tempfile.NamedTemporaryFile("w", suffix=".lua") as script:
        print(SCRIPT % (body, reply), file=script, flush=True)
        flags = ["-t1", f"-c{connections}", f"-d{seconds}", "--timeout=30", "-s", script.name]
        output = subprocess.check_output(["wrk", *flags, *lines, target.url], text=True)
    calls, failed, median, p99 = map(int, output.splitlines()[-1].split())
    assert calls and not failed, f"{failed} of {calls} calls got a wrong answer or none"
    return Load(calls, median, p99)


def cpu_us(target: Program, *beside: Program, **request: object) -> float:
    """The CPU time for one call at 32 connections, counting the programs `beside` it."""
    before = sum(program.cpu_seconds() for program in [target, *beside])
    calls = load(target, 32, 3, **request).calls  # type: ignore[arg-type]
    return (sum(program.cpu_seconds() for program in [target, *beside]) - before) / calls * 1e6
