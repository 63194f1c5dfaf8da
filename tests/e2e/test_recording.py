"""What `--record` writes, and what becomes of it when things go wrong."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import ALLOW_ALL, decision, save, text, witgate
from support.policies import ONLY_ECHO, allowing, budget
from support.recordings import assert_unchanged, changes, events, replay


@pytest.fixture
def recording(tmp_path):
    return tmp_path / "calls.jsonl"


def test_a_recording_holds_the_call_as_it_was_sent_and_its_decision(lab, recording):
    rules = {"set": {"args.dry": True}, "limits": [{"counter": "n", "window": "day", "max": 9}]}
    rig = lab.rig(allowing(pay=rules), flags=["--record", recording, "--name", "bank"])
    rig.client.call("pay", {"id": 2**53 + 1}, _meta={"trace": "t"})
    rig.client.call("wipe")
    start, paid, wiped = events(recording)
    assert (start["recording"], start["event"]) == (1, "start")
    assert (paid["server"], paid["grant"], paid["tool"]) == ("bank", "local", "pay")
    assert (paid["arguments"], paid["meta"]) == ({"id": 2**53 + 1}, {"trace": "t"})
    assert (paid["verdict"], paid["rewritten"]) == ("allow", {"id": 2**53 + 1, "dry": True})
    assert [(one["used"], one["add"]) for one in paid["counters"]] == [(0, 1_000_000)]
    assert (wiped["verdict"], wiped["rule"]) == ("deny", "(default deny)")


def test_arguments_that_span_lines_are_kept_to_the_byte(lab, recording):
    rig = lab.rig(ONLY_ECHO, "http", flags=["--record", recording])
    arguments = '{\r\n"a": 1.50\n}'
    message = json.dumps(rig.client.call_message("echo", {"a": 0})).replace('{"a": 0}', arguments)
    assert rig.client.send(message.encode()).wait().status == 200
    assert events(recording, "call")[0]["arguments"] == arguments
    assert_unchanged(recording, rig.policy, 1)


@pytest.mark.parametrize("existed", [False, True])
def test_only_its_owner_can_read_a_recording(lab, recording, existed):
    if existed:
        recording.touch()
        recording.chmod(0o666)
    lab.rig(ONLY_ECHO, flags=["--record", recording]).still_works()
    assert recording.stat().st_mode & 0o777 == 0o600


def test_a_file_that_is_no_recording_stops_the_start_and_is_left_alone(lab):
    policy = lab.policy(ONLY_ECHO)
    before = policy.read_bytes(), policy.stat().st_mode
    for path, why in ((policy, "other than a recording"), (lab.folder, "not a regular file")):
        assert why in witgate("run", "-p", policy, "--record", path, "--", "cat", status=1).stderr
    assert (policy.read_bytes(), policy.stat().st_mode) == before
    assert "not a recording" in witgate("replay", policy, "-p", policy, status=1).stderr


def test_a_restart_after_a_torn_line_loses_only_that_line(lab, recording):
    flags = ["--record", recording, "--name", "bank"]
    rig = lab.rig(budget(3), flags=flags)
    for _ in range(2):
        text(rig.client.call("pay"))
    rig.gateway.process.send_signal(signal.SIGKILL)
    rig.gateway.wait()
    recording.write_bytes(recording.read_bytes()[:-20])
    report = assert_unchanged(recording, rig.policy, 1)
    assert report["damaged"] == 1 and "line 3" in report["notes"][0]

    rig = lab.rig(budget(3), flags=flags)
    assert [bool(decision(rig.client.call("pay"))) for _ in range(2)] == [False, True]
    assert assert_unchanged(recording, rig.policy, 3)["damaged"] == 1
    assert changes(replay(recording, budget(4))) == [("pay", "deny", "allow", 1)]


def test_two_gateways_share_a_recording_and_a_limit(lab, recording):
    rigs = [lab.rig(budget(60), flags=["--record", recording, "--name", "bank"]) for _ in range(2)]

    def burst(client):
        for id in [client.begin("pay", {"note": "x" * 20_000}) for _ in range(50)]:
            client.reply(id)

    with ThreadPoolExecutor() as pool:
        list(pool.map(burst, [rig.client for rig in rigs]))
    lines = [json.loads(line) for line in recording.read_bytes().splitlines() if line]
    assert [line.get("verdict") for line in lines].count("allow") == 60
    assert assert_unchanged(recording, rigs[0].policy, 100)["damaged"] == 0


def test_a_failed_write_is_reported_and_calls_are_still_judged(lab, recording):
    rig = lab.rig(ONLY_ECHO, flags=["--record", recording])
    recording.unlink()
    recording.mkdir()
    assert rig.refused("wipe")["rule"] == "(default deny)"
    rig.gateway.wait_for("error: cannot record to .*calls.jsonl")
    recording.rmdir()
    rig.still_works()
    rig.gateway.wait_for("again; lines lost: 2")
    assert assert_unchanged(recording, rig.policy, 1)["lost"] == 2
    assert recording.stat().st_mode & 0o777 == 0o600


def test_a_newer_format_is_refused(lab, recording):
    save(recording, '{"recording":2,"event":7}\n')
    done = witgate("replay", recording, "-p", lab.policy(ALLOW_ALL), status=1)
    assert "line 1 has recording format 2" in done.stderr and not done.stdout


def test_a_recording_that_another_tool_rewrote_reads_the_same(lab, recording):
    rig = lab.rig(budget(1), flags=["--record", recording])
    for _ in range(3):
        rig.client.call("pay")
    lines = [json.dumps(line) for line in events(recording)[2:]]
    save(recording, "\ufeff" + "\r\n\r\n".join(lines))
    assert assert_unchanged(recording, rig.policy, 2)["damaged"] == 0
    assert changes(replay(recording, budget(2))) == [("pay", "deny", "allow", 1)]


def test_a_long_recording_is_counted_in_order_and_its_groups_are_bounded(lab, recording):
    rig = lab.rig(ALLOW_ALL, flags=["--record", recording])
    rig.client.call("pay")
    call = events(recording, "call")[0]
    tools = ["pay"] * 2000 + [f"tool-{number}" for number in range(1100)]
    lines = [json.dumps(call | {"tool": tool}) + "\n" for tool in tools]
    report = replay(save(recording, "".join(lines)), budget(1500))
    assert [one["line"] for one in report["groups"][0]["examples"]] == [1501, 1502, 1503]
    assert (report["changed"], len(report["groups"]), report["ungrouped"]) == (1600, 1000, 101)

    lines[999] = '{"recording":2}\n'
    done = witgate("replay", save(recording, "".join(lines)), "-p", rig.policy, status=1)
    assert "line 1000 has recording format 2" in done.stderr
