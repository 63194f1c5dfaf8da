"""The audit log says what was decided and why, and holds no argument's value."""

import datetime
import json
import re
import stat

from support import StdioClient, text, wait_until
from support.leaks import GUARDED, SECRET
from support.policies import ONLY_ECHO, allowing, budget


def test_an_entry_names_the_call_the_verdict_and_the_policy_version(lab):
    rig = lab.rig(ONLY_ECHO, flags=["--name", "bank"])
    started = datetime.datetime.now(datetime.UTC) - datetime.timedelta(seconds=1)
    for tool, amount in [("echo", 1), ("wipe", 1), ("echo", 2)]:
        rig.client.call(tool, {"amount": amount, "to": "x"})
    allowed, denied, other = lab.audit("call", 3)
    digest = rig.gateway.wait_for(r"sha256:\w+")[0]
    expected = {"v": 1, "server": "bank", "grant": "local", "argument_keys": ["amount", "to"]}
    expected["policies"] = [{"name": "policy", "digest": digest}]
    assert allowed == allowed | expected | {"tool": "echo", "verdict": "allow"}
    expected |= {"rule": "(default deny)", "policy": "policy", "policy_digest": digest}
    assert denied == denied | expected | {"tool": "wipe", "verdict": "deny"}
    assert allowed["arguments_digest"] == denied["arguments_digest"] != other["arguments_digest"]
    assert datetime.datetime.fromisoformat(allowed["time"]) >= started
    assert allowed["latency_us"] >= 0
    assert stat.S_IMODE(lab.audit_file.stat().st_mode) == 0o600


def test_refused_messages_and_swaps_are_logged(lab):
    rig = lab.rig(ONLY_ECHO)
    rig.client.send("[]")
    assert "batch" in json.dumps(lab.audit("refused", 1))
    rig.swap(allowing("pay"))
    assert re.findall(r"sha256:\w+", rig.gateway.stderr)[-1] in json.dumps(lab.audit("swap", 1))


def test_no_argument_value_or_reply_reaches_a_log(lab):
    policy = budget(1, per="args.key")
    policy["tools"] |= GUARDED["tools"]
    rig = lab.rig(policy)
    for tool in ("echo", "wipe", "read", "pay", "pay"):
        rig.client.call(tool, {"key": SECRET, "nested": {SECRET: [SECRET]}})
    message = json.dumps(rig.client.call_message("echo", {"a": {SECRET: SECRET, "b": 1}}))
    broken = [message[:-1], f"[{message}]", message.replace('"b"', f'"{SECRET}"'), SECRET]
    for bad in broken:
        rig.client.send(bad)
    rig.mock.on["read"] = lambda call: call.send(f'{{"id":{json.dumps(call.id)},"result":"{SECRET}')
    rig.client.call("read")
    lab.audit("refused", len(broken))
    rig.gateway.stop()
    assert SECRET not in rig.gateway.stderr + lab.audit_file.read_text()


def test_an_agent_s_text_cannot_forge_an_entry_or_move_the_terminal(lab):
    rig = lab.rig(ONLY_ECHO)
    name = 'x"}\n{"event":"call","verdict":"allow"}\r\x1b[2J'
    rig.client.call(name, {name: 1})
    rig.client.call("echo")
    forged, _ = lab.audit("call", 2)
    assert (forged["tool"], forged["argument_keys"], forged["verdict"]) == (name, [name], "deny")
    assert "\x1b[2J" not in rig.gateway.stderr


def test_one_huge_call_cannot_push_history_out_of_the_log(lab):
    rig = lab.rig(ONLY_ECHO)
    rig.client.call("t" * 2**20, {f"key-{n}-{'k' * 100}": 0 for n in range(20_000)})
    lab.audit("call", 1)
    assert lab.audit_file.stat().st_size < 2**17


def logged_tools(lab):
    files = lab.folder.glob("audit*jsonl*")
    entries = [json.loads(line) for file in files for line in file.read_text().splitlines()]
    return sorted(entry["tool"] for entry in entries if entry["event"] == "call")


def test_the_log_rotates_and_keeps_a_bounded_number_of_files(lab):
    rig = lab.rig(ONLY_ECHO, flags=["--limit", "audit_bytes=4096", "--limit", "audit_files=2"])
    names = [f"tool-{n:03}" for n in range(100)]
    for name in names:
        rig.client.call(name)
    rig.gateway.stop()
    files = [file for file in lab.folder.glob("audit*jsonl*") if file.stat().st_size]
    assert len(files) in (2, 3) and all(file.stat().st_size < 5000 for file in files)
    kept = logged_tools(lab)
    assert len(kept) > 10 and kept == names[-len(kept) :]


def test_two_gateways_share_one_rotating_log_and_lose_no_entry(lab):
    mock, policy = lab.mock(), lab.policy(ONLY_ECHO)
    limits = ["--limit", "audit_bytes=16384", "--limit", "audit_files=100"]
    gateways = [lab.run(policy, *limits, *mock.flags) for _ in range(2)]
    clients = [StdioClient(gateway.process).open() for gateway in gateways]
    names = [f"tool-{n:03}" for n in range(600)]
    calls = [(clients[n % 2], clients[n % 2].begin(name)) for n, name in enumerate(names)]
    for client, id in calls:
        client.reply(id)
    for gateway in gateways:
        gateway.stop()
    assert logged_tools(lab) == names
    assert len(list(lab.folder.glob("audit*jsonl*"))) > 5


def test_the_log_is_in_the_state_folder_unless_it_is_turned_off(lab, own_state):
    mock, policy = lab.mock(), lab.policy(ONLY_ECHO)
    off = lab.run(policy, "--audit", "off", *mock.flags)
    text(StdioClient(off.process).open().call("echo"))
    off.stop()
    assert not list(own_state.rglob("audit.jsonl")) and not (lab.folder / "off").exists()
    text(StdioClient(lab.start("run", "-p", policy, *mock.flags).process).open().call("echo"))
    (log,) = own_state.rglob("audit.jsonl")
    wait_until(lambda: '"echo"' in log.read_text(), "the entry")


def test_a_log_that_cannot_be_opened_stops_the_start(lab):
    gateway = lab.run(ONLY_ECHO, "--audit", lab.folder, *lab.mock().flags)
    assert gateway.wait() == 1 and str(lab.folder) in gateway.stderr
