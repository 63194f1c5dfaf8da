#!/usr/bin/env python3
"""Imports generated servers into a catalogue and searches it, beside a plain baseline.

The baseline parses the same files in Python and puts each tool in a plain SQLite table, with no
rating and no index, and searches that with LIKE. Usage: WITGATE_BIN=... catalog.py [SERVERS]
"""

import itertools
import json
import os
import random
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

BINARY = os.environ.get("WITGATE_BIN", "target/release/witgate")
TOOLS_EACH = 30
VERBS = ("get", "list", "search", "create", "update", "delete", "run", "send", "export", "refund")
KEYS = ("id", "name", "query", "url", "path", "limit", "cursor", "title", "body", "status", "owner")
SEARCHES = (
    ("in every tool", ["the"]),
    ("two common words", ["get", "the"]),
    ("common words that never meet", ["create", "--category", "read"]),
    ("in one tool", ["needle"]),
    ("in none", ["haystack"]),
)


def generate(folder: Path, servers: int) -> int:
    """Writes a list for each server and a malformed one. Returns their size in bytes."""
    chance = random.Random(1)
    syllables = [a + b for a in "bdfgklmnprstvz" for b in "aeiou"]
    nouns = ["".join(chance.choices(syllables, k=3)) for _ in range(30_000)]
    # Words are as uneven as in real text: the nth is used in proportion to 1/n.
    weights = list(itertools.accumulate(1 / rank for rank in range(1, len(nouns) + 1)))

    def prose(count: int) -> str:
        return " ".join(chance.choices(nouns, cum_weights=weights, k=count))

    def tool(subjects: list[str], number: int) -> dict[str, object]:
        verb, subject = VERBS[number % len(VERBS)], subjects[number // len(VERBS)]
        keys = chance.sample(KEYS, chance.randint(1, 5))
        properties = {
            key: {"type": "string", "description": f"The {key} of the {subject}"} for key in keys
        }
        return {
            "name": f"{verb}_{subject}",
            "description": f"{verb.title()} the {subject} for a {prose(5)}. Returns {prose(8)}.",
            "inputSchema": {"type": "object", "properties": properties, "required": keys[:1]},
        }

    size = (folder / "malformed.json").write_text('{"tools": [{"name": ')
    for server in range(servers):
        subjects = chance.sample(nouns, TOOLS_EACH // len(VERBS))
        tools = [tool(subjects, number) for number in range(TOOLS_EACH)]
        if server == servers - 1:
            tools[-1]["name"] = "find_needle"
        size += (folder / f"server-{server:06}.json").write_text(json.dumps({"tools": tools}))
    return size


def measure(catalog: Path, *arguments: str) -> tuple[float, float, str]:
    """Seconds, peak megabytes and all output of one `witgate catalog` process."""
    command = [BINARY, "catalog", "--catalog", str(catalog), *arguments]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        output = process.stdout.read().decode() if process.stdout else ""
        _, _, usage = os.wait4(process.pid, 0)
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6, output


def baseline(lists: Path, file: Path) -> tuple[float, float]:
    """Seconds to load, and seconds to find one tool."""
    start = time.perf_counter()
    with sqlite3.connect(file) as database:
        database.execute("CREATE TABLE tools (server, name, description)")
        for path in sorted(lists.glob("server-*")):
            tools = json.loads(path.read_bytes())["tools"]
            rows = [(path.stem, tool["name"], tool["description"]) for tool in tools]
            database.executemany("INSERT INTO tools VALUES (?, ?, ?)", rows)
    loaded = time.perf_counter()
    query = "SELECT name FROM tools WHERE name LIKE :word OR description LIKE :word LIMIT 20"
    database.execute(query, {"word": "%needle%"}).fetchall()
    return loaded - start, time.perf_counter() - loaded


def main(work: Path, servers: int) -> None:
    lists, catalog = work / "lists", work / "catalog.db"
    lists.mkdir()
    size = generate(lists, servers)
    print(f"{servers} servers of {TOOLS_EACH} tools, {size / 1e6:.0f} MB, {os.cpu_count()} cores")

    seconds, memory, output = measure(catalog, "add", str(lists))
    summary = f"{servers * TOOLS_EACH} tools: {servers} added, 0 changed, 0 unchanged, 1 failed"
    if summary not in output or "malformed.json" not in output:
        sys.exit(f"the import went wrong:\n{output}")
    searches = [
        (label, [measure(catalog, "search", *words) for _ in range(7)]) for label, words in SEARCHES
    ]
    if "find_needle" not in dict(searches)["in one tool"][0][2]:
        sys.exit("the search did not find the tool that is there")
    load, scan = baseline(lists, work / "plain.db")

    print(f"import: {seconds:.1f} s, {seconds / load:.1f} times a plain load ({load:.1f} s)")
    print(f"peak memory: {memory:.0f} MB; file: {catalog.stat().st_size / 1e6:.0f} MB")
    for label, runs in searches:
        median = statistics.median(run[0] for run in runs)
        print(f"search, {label}: {median * 1000:.0f} ms, {median / scan:.2f} times a LIKE scan")
    print(f"LIKE scan: {scan * 1000:.0f} ms; each search includes starting the process")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="witgate-catalog-") as scratch:
        main(Path(scratch), int(sys.argv[1]) if len(sys.argv) > 1 else 43_000)
