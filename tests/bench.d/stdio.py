"""The latency that the stdio gateway adds, beside a bare pipe relay: `cat` on each side."""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from lib.load import REPLY, call
from lib.programs import BINARY, document

ROUNDS = 9
CALLS = 5000
SERVER = f"import os\nwhile os.read(0, 65536): os.write(1, b'{REPLY}\\n')"


def measure(process: subprocess.Popen[bytes]) -> tuple[float, float]:
    """The median and the 99th percentile of a round trip, in microseconds."""
    assert process.stdin and process.stdout
    writer, reader, times = process.stdin.fileno(), process.stdout.fileno(), []
    request, reply = f"{call()}\n".encode(), f"{REPLY}\n".encode()
    for _ in range(CALLS):
        started = time.perf_counter()
        os.write(writer, request)
        answer = os.read(reader, 65536)
        times.append((time.perf_counter() - started) * 1e6)
        assert answer == reply, answer
    times.sort()
    return times[CALLS // 2], times[CALLS * 99 // 100]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        Path(folder, "policy.json").write_text(document())
        server = [sys.executable, "-c", SERVER]
        flags = ["-p", "policy.json", "--state", "ledger.db", "--audit", "audit.jsonl"]
        commands = [
            server,
            ["sh", "-c", f"cat | {shlex.join(server)} | cat"],
            [BINARY, "run", *flags, "--", *server],
        ]
        pipe, quiet = subprocess.PIPE, subprocess.DEVNULL
        processes = [
            stack.enter_context(
                subprocess.Popen(it, cwd=folder, stdin=pipe, stdout=pipe, stderr=quiet)
            )
            for it in commands
        ]
        rounds = [[measure(process) for process in processes] for _ in range(ROUNDS)]
    print("added by     relay   witgate")
    for index, name in enumerate(["median", "p99"]):
        direct, relay, ours = (median(each[which][index] for each in rounds) for which in range(3))
        relay, ours = relay - direct, ours - direct
        print(f"{name:8}{relay:7.1f} µs {ours:6.1f} µs   {ours / relay:.2f} x")


if __name__ == "__main__":
    main()
