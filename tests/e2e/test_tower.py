"""The examples of the tower layer: a reverse proxy, and an rmcp server that guards itself."""

import json
from pathlib import Path

import pytest
from test_wire import is_refusal, send

from support import BINARY, decision, need, save, text, wait_until, witgate
from support.carried import OverHttp, assert_agrees, carried
from support.official import CLIENTS
from support.policies import WIRE
from support.servers import Service, conformance_service

BANK = {
    "version": "1",
    "default": "deny",
    "hide": ["wipe"],
    "tools": {
        "pay": {
            "deny_if": [{"conditions": [{"path": "args.amount", "op": "gt", "value": 100}]}],
            "limits": [{"counter": "spend", "window": "day", "sliding": True, "max": 2}],
            "set": {"args.note": "checked"},
            "redact": [r"\d{4}-\d{4}"],
        }
    },
}


class Example(Service):
    def __init__(self, lab, name, policy, *arguments):
        program = need(Path(BINARY).parent / "examples" / name)
        self.policy = lab.policy(policy)
        super().__init__(
            lambda port: [program, self.policy, f"127.0.0.1:{port}", *arguments], lab.folder
        )
        self.url = f"http://127.0.0.1:{self.port}/mcp"
        self.log = lab.folder / f"service-{self.port}.log"
        lab.keep(self)

    @property
    def ran(self):
        return [line for line in self.log.read_text().splitlines() if line.startswith("ran ")]


def rules(results):
    return [(decision({"result": result}) or {}).get("rule") for result in results]


@pytest.mark.parametrize("client", CLIENTS)
def test_an_rmcp_server_guards_itself(lab, client):
    server = Example(lab, "rmcp_server", BANK)
    calls = [["pay", {"amount": amount}] for amount in (5, 101, 6, 7)] + [["wipe", {}]]
    seen = CLIENTS[client](server.url, calls, lab.folder)
    assert seen["tools"] == ["pay"] and seen["stateless"] == client.endswith("negotiating")
    assert seen["results"][0]["content"][0]["text"] == "Paid 5 from account [REDACTED]: checked"
    capped, spent = "/tools/pay/deny_if/args.amount-gt", "/tools/pay/limits/spend"
    assert rules(seen["results"]) == [None, capped, None, spent, "(hidden)"]
    assert server.ran == ['ran pay 5 "checked"', 'ran pay 6 "checked"']


def test_the_proxy_guards_a_real_server_and_follows_a_swap(lab):
    real = conformance_service(
        lab.folder, lambda port: ["-m", "mcp_everything_server", "--port", str(port)]
    )
    upstream = f"http://127.0.0.1:{lab.keep(real).port}/mcp"
    proxy = Example(lab, "proxy", {"version": "1", "default": "deny"}, upstream)
    watcher = lab.http(proxy.url).open()
    once = {"limits": [{"counter": "n", "window": "day", "sliding": True, "max": 1}]}
    for client in ("python", "python-negotiating"):
        tools = {
            "test_simple_text": once,
            "test_image_content": {"action": "deny", "reason": client},
        }
        policy = {"version": "1", "default": "deny", "hide_unlisted": True, "tools": tools}
        save(proxy.policy, policy | {"name": client})
        wait_until(
            lambda name=client: decision(watcher.call("test_image_content"))["message"] == name,
            "the swap",
        )
        calls = [["test_simple_text", {}]] * 2 + [["test_audio_content", {}]]
        seen = CLIENTS[client](proxy.url, calls, lab.folder)
        assert "test_simple_text" in seen["tools"] and "test_audio_content" not in seen["tools"]
        assert seen["stateless"] == client.endswith("negotiating")
        assert "simple text" in seen["results"][0]["content"][0]["text"]
        assert rules(seen["results"]) == [
            None,
            "/tools/test_simple_text/limits/n",
            "(default deny)",
        ]


def test_a_held_call_runs_once_a_person_approves(lab, era):
    held = {"version": "1", "default": "deny", "tools": {"pay": {"action": "require_approval"}}}
    server = Example(lab, "rmcp_server", held)
    client = lab.http(server.url, era).open()
    call = client.begin("pay", {"amount": 9})
    (waiting,) = wait_until(
        lambda: json.loads(witgate("approvals", "list", "--json").stdout), "the hold"
    )
    assert server.ran == []
    witgate("approvals", "approve", waiting["id"])
    assert text(client.reply(call)).startswith("Paid 9")


def test_no_wire_case_passes_the_proxy(lab, era, subtests):
    mock = lab.mock("http")
    client = lab.http(Example(lab, "proxy", WIRE["policy"], mock.url).url, era).open()
    assert_all_refused(client, subtests)
    assert text(client.call("echo", {"next": "call"})) == '{"next": "call"}'
    assert len(mock.calls) == 1 and not mock.saw("MARK")


def test_no_wire_case_reaches_the_rmcp_tools(lab, era, subtests):
    server = Example(lab, "rmcp_server", WIRE["policy"])
    client = lab.http(server.url, era).open()
    assert_all_refused(client, subtests)
    assert text(client.call("pay", {"amount": 1})).startswith("Paid 1")
    assert server.ran == ['ran pay 1 ""']


def assert_all_refused(client, subtests):
    for case in WIRE["messages"]:
        with subtests.test(case["name"]):
            response = send(client, case["text"]).wait()
            assert response.status in (200, 400) and is_refusal(response.json()), response.body


def test_the_decision_cases_agree_with_eval(lab, era, subtests):
    mock = lab.mock("http")
    proxy = Example(lab, "proxy", {"version": "1", "default": "deny"}, mock.url, "hold_seconds=0")
    watcher = lab.http(proxy.url).open()

    def install(document):
        tools = {**document.get("tools", {}), "probe": {"rules": [{"action": "deny"}]}}
        save(proxy.policy, document | {"tools": tools})
        wait_until(lambda: decision(watcher.call("probe"))["policy"] == document["name"], "a swap")

    judge = lab.keep(OverHttp(proxy.url, mock, lambda grant: {"X-Agent": grant}, era))
    for case in carried("rewrites", "replies", "holds", "grant", "session"):
        with subtests.test(case["name"]):
            assert_agrees(case, lab.folder, install, judge)


def test_a_server_that_is_down_is_an_error_and_not_a_hang(lab):
    mock = lab.mock("http")
    client = lab.http(Example(lab, "proxy", WIRE["policy"], mock.url).url).open()
    mock.stop()
    response = client.send(client.call_message("echo")).wait()
    assert any("error" in message for message in response.messages), response.body
