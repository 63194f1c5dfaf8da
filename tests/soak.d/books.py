"""Holds the servers' tally against the limit, the audit logs and what clients were told."""

import hashlib
import json
from collections import Counter
from pathlib import Path

from fleet import LEDGERS, LIMIT
from load import RAN, REFUSED, Load


def read_audit(folder: Path) -> tuple[set[tuple[str, str]], int]:
    """The tool and digest of each allowed call, and the number of swaps."""
    allowed, swaps = set(), 0
    for path in folder.glob("*.jsonl*"):
        for line in path.read_text().splitlines():
            try:
                entry = json.loads(line)
            except ValueError:
                continue
            swaps += entry["event"] == "swap"
            if entry["event"] == "call" and entry["verdict"] == "allow":
                allowed.add((entry["tool"], entry["arguments_digest"]))
    return allowed, swaps


def check_books(folder: Path, load: Load) -> list[str]:
    (allowed, swaps), spent = read_audit(folder), Counter[str]()
    runs, tools, unlogged = bytearray(load.sent), Counter[str](), []
    for line in (folder / "tally").read_text().splitlines():
        if not line.endswith(";"):
            continue
        tool, text = line[:-1].split(" ", 1)
        arguments = json.loads(text)
        runs[arguments["n"]] += 1
        tools[tool] += 1
        spent[arguments["account"]] += arguments["amount"] * (tool == "pay")
        if (tool, f"sha256:{hashlib.sha256(text.encode()).hexdigest()}") not in allowed:
            unlogged.append(text)

    full = [account for account, sum in spent.items() if sum >= LIMIT]
    print(
        f"The servers ran {tools.total():,} calls. {len(full):,} of {len(spent):,} accounts "
        f"reached the limit of {LIMIT}, and the most spent was {max(spent.values(), default=0)}."
    )
    calls = list(enumerate(zip(load.told, runs, strict=True)))
    found = {
        "accounts spent past the limit": [it for it in spent.items() if it[1] > LIMIT],
        "calls ran but are in no audit log": unlogged,
        "calls to a denied tool ran": ["wipe"] * tools["wipe"],
        "calls ran twice": [n for n, (_, ran) in calls if ran > 1],
        "calls ran though refused or cut off": [n for n, it in calls if it == (REFUSED, 1)],
        "calls were answered but never ran": [n for n, it in calls if it == (RAN, 0)],
        "answers were wrong": load.wrong,
    }
    failures = [f"{len(it)} {what}, such as {it[0]}" for what, it in found.items() if it]

    # A run in which little happened proves little.
    needed = {
        "a third of the calls ran": tools.total() > load.sent / 3,
        "a swap came into force": swaps > 0,
        **{f"a limit on {it} was reached": any(it in name for name in full) for it in LEDGERS},
    }
    return failures + [f"it is not true that {what}" for what, met in needed.items() if not met]
