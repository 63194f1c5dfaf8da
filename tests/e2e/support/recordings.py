"""Reading and replaying what `--record` wrote."""

import json

from .gateway import save, witgate


def events(recording, event=None):
    lines = map(json.loads, recording.read_bytes().splitlines())
    return [line for line in lines if event in (None, line["event"])]


def replay(recording, policy, *flags):
    """The report. A document is saved as a draft, under another name than the recorded policy's."""
    if isinstance(policy, dict):
        policy = save(recording.with_name("policy.new.json"), policy)
    done = witgate("replay", recording, "-p", policy, "--json", *flags, status=None)
    assert done.stdout, done.stderr
    report = json.loads(done.stdout)
    assert done.returncode == (1 if report["changed"] else 0)
    return report


def changes(report):
    return [(one["tool"], one["from"], one["to"], one["count"]) for one in report["groups"]]


def assert_unchanged(recording, policy, calls, *flags):
    report = replay(recording, policy, *flags)
    assert (report["groups"], report["other_rule"], report["calls"]) == ([], 0, calls)
    return report
