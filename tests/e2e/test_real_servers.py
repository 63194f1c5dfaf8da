"""The official clients work through the gateway against real servers."""

import asyncio
import json
import subprocess

import pytest

from support import BINARY, DEADLINE, StdioClient, decision, save, servers, text
from support.leaks import SECRET
from support.official import CLIENTS, python_client
from support.policies import allowing


@pytest.fixture(params=CLIENTS)
def client(request):
    return request.param


def guard(lab, transport, policy, server):
    """A URL or a command, for a client."""
    if transport == "http":
        return lab.run(policy, "--listen", "127.0.0.1:0", "--", *server).url()
    return [BINARY, "run", "-p", lab.policy(policy), "--audit", lab.audit_file, "--", *server]


def drive(client, lab, target, calls):
    report = CLIENTS[client](target, calls, lab.folder)
    return report, [{"result": result} for result in report["results"]]


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_the_filesystem_server_writes_only_where_the_policy_lets_it(lab, client, transport):
    root = lab.folder / "project"
    (root / "out").mkdir(parents=True)
    save(root / "keys.txt", f"key {SECRET}")
    inside = {"path": "args.path", "op": "within", "value": str(root / "out")}
    policy = allowing(
        write_file={"require": [{"conditions": [inside]}]},
        read_text_file={"redact": ["sk-live-[0-9]+"]},
        move_file={"hide": True},
    )
    calls = [
        ("write_file", {"path": f"{root}/out/a.txt", "content": "héllo"}),
        ("write_file", {"path": f"{root}/out/../b.txt", "content": "no"}),
        ("move_file", {"source": f"{root}/keys.txt", "destination": f"{root}/out/keys.txt"}),
        ("read_text_file", {"path": f"{root}/keys.txt"}),
    ]
    target = guard(lab, transport, policy, servers.filesystem(root))
    report, (written, outside, moved, read) = drive(client, lab, target, calls)
    assert len(report["tools"]) == 13 and "move_file" not in report["tools"]
    assert text(written) and (root / "out/a.txt").read_text() == "héllo"
    assert decision(outside)["rule"] == "/tools/write_file/require/args.path-within"
    assert decision(moved)["rule"] == "(hidden)"
    assert text(read) == "key [REDACTED]" and SECRET not in str(report)
    assert sorted(path.name for path in root.rglob("*.txt")) == ["a.txt", "keys.txt"]


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_the_git_server_works_in_whichever_era_the_client_picks(lab, client, transport):
    repo = str(lab.folder / "repo")
    target = guard(lab, transport, allowing("git_log"), servers.git(repo))
    calls = [
        ("git_create_branch", {"repo_path": repo, "branch_name": "rogue"}),
        ("git_log", {"repo_path": repo}),
    ]
    report, (branched, log) = drive(client, lab, target, calls)
    assert report["stateless"] == client.endswith("negotiating")
    assert decision(branched)["rule"] == "(default deny)"
    assert "the first commit" in text(log)
    assert "rogue" not in subprocess.check_output(["git", "-C", repo, "branch"], text=True)


@pytest.mark.parametrize("client", ["python-negotiating", "typescript-1"])
def test_mockloop_answers_its_one_allowed_tool_and_the_other_29_are_denied(lab, client):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    arguments = {"baseline_results": [{"passed": 1}], "comparison_results": [{"passed": 2}]}
    server = subprocess.Popen(servers.mockloop(), cwd=lab.folder, **pipes)
    try:
        direct = StdioClient(server).open()
        tools, answer = direct.tools(), direct.call("compare_test_runs", arguments)
    finally:
        server.kill()
        server.wait()
    policy = {"version": "1", "default": "deny", "tools": {"compare_test_runs": {}}}
    target = guard(lab, "stdio", policy, servers.mockloop())
    report, replies = drive(client, lab, target, [(name, arguments) for name in tools])
    by_tool = dict(zip(report["tools"], replies, strict=True))
    compared = by_tool.pop("compare_test_runs")
    assert json.loads(text(compared)).keys() == json.loads(text(answer)).keys()
    assert [decision(reply)["rule"] for reply in by_tool.values()] == ["(default deny)"] * 29


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_progress_sampling_and_a_swap_reach_a_real_client(lab, transport):
    from mcp import types

    policy = allowing("trigger-long-running-operation", "trigger-sampling-request")
    target = guard(lab, transport, policy, servers.everything())
    steps = []

    async def progress(step, *_):
        steps.append(step)

    async def sample(*_):
        content = types.TextContent(type="text", text="sampled by the client")
        return types.CreateMessageResult(role="assistant", content=content, model="none")

    async def session():
        changed = asyncio.Event()

        async def hear(message):
            if isinstance(message, types.ToolListChangedNotification):
                changed.set()

        options = {"sampling_callback": sample, "message_handler": hear}
        async with python_client(target, lab.folder, **options) as client:
            work = {"duration": 0.3, "steps": 3}
            await client.call_tool(
                "trigger-long-running-operation", work, progress_callback=progress
            )
            sampled = await client.call_tool("trigger-sampling-request", {"prompt": "hi"})
            assert "sampled by the client" in sampled.content[0].text
            changed.clear()
            lab.policy({**policy, "hide_unlisted": True})
            await asyncio.wait_for(changed.wait(), DEADLINE)
            return {tool.name for tool in (await client.list_tools()).tools}

    assert asyncio.run(session()) == set(policy["tools"])
    assert steps[:2] == [1, 2]


@pytest.mark.parametrize("client", ["python-negotiating", "typescript-1"])
def test_a_real_server_on_the_old_sse_transport_is_reached(lab, client):
    program = "from mcp_everything_server.server import mcp; mcp.run('sse', port={})"
    server = lab.keep(
        servers.conformance_service(lab.folder, lambda port: ["-c", program.format(port)])
    )
    flags = ["--listen", "127.0.0.1:0", "--upstream", f"http://127.0.0.1:{server.port}/sse"]
    target = lab.run(allowing("test_simple_text"), *flags).url()
    calls = [("test_simple_text", {}), ("test_image_content", {})]
    _, (allowed, denied) = drive(client, lab, target, calls)
    assert "simple text" in text(allowed) and decision(denied)["rule"] == "(default deny)"
