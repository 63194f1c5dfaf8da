"""Modules, which the Python package and the hook must wait for."""

import asyncio
import shutil
import threading
from decimal import Decimal

import pytest
from test_authoring import MODULES, started, toolchains  # noqa: F401
from test_hook import Hook, event

from support import witgate
from support.embedded import load

# The module is built in the folder that those tests use.
pytestmark = pytest.mark.xdist_group("authoring")


@pytest.fixture(scope="module")
def module(tmp_path_factory):
    folder = started(tmp_path_factory.mktemp("python") / "curious", "rust")
    shutil.copy(MODULES / "curious/lib.rs", folder / "src")
    witgate("build", folder, "-o", folder / "curious.wasm")
    return folder / "curious.wasm"


def opened(module, definitions=False, cap=0, **limits):
    policy = {"path": module, "settings": {"definitions": definitions, "cap": cap}}
    return load("witgate").Gate(policy, limits=limits)


def test_other_threads_and_coroutines_run_while_a_policy_does(module):
    with opened(module, policy_ms=500) as gate:
        answers = []
        looping = threading.Thread(target=lambda: answers.append(gate.judge("loop")))
        looping.start()
        # With the GIL held, this thread would get no turn between that call's start and its end.
        meanwhile = sum(1 for _ in iter(lambda: looping.join(0.005) or bool(answers), True))
        assert meanwhile > 5 and answers[0].rule == "(fault)"

        async def main():
            stuck = asyncio.create_task(gate.judge_async("loop"))
            await asyncio.sleep(0)
            assert not stuck.done()
            return await stuck

        assert asyncio.run(main()).rule == "(fault)"


def test_settings_keep_their_digits_and_a_missing_definition_denies(module):
    with opened(module, cap=Decimal("9000000000000.000001")) as gate:
        assert gate.judge("tell").message.startswith("9000000000000.000001 ")
    with opened(module, definitions=True) as gate:
        assert gate.judge("echo").rule == "(no definition)"
        assert gate.judge("echo", definition={"name": "echo"})


def test_fastmcp_gives_a_policy_the_definition_of_the_version_that_is_called(module):
    fastmcp = load("fastmcp")
    with opened(module, definitions=True) as gate:
        server = fastmcp.FastMCP(middleware=[load("witgate.fastmcp").GateMiddleware(gate)])
        for version in ("1", "2"):
            server.tool(lambda: "ran", name="tell", version=version, description=f"Mark {version}.")

        async def told(version):
            async with fastmcp.Client(server) as client:
                result = await client.call_tool("tell", version=version, raise_on_error=False)
                return result.content[0].text

        assert "Mark 1." in asyncio.run(told("1")) and "Mark 2." in asyncio.run(told(None))


def test_a_hook_whose_policy_traps_or_loops_exits_2(lab, module):
    settings = lab.policy({"definitions": False, "cap": 0}, "settings.json")
    hook = Hook(lab, module, "--settings", f"curious={settings}")
    assert hook.answer(event("Bash")) is None
    assert "(fault)" in hook.failure(event("trap"))
    assert "--deadline" in hook.failure(event("loop"), "--limit=policy_ms=600000", "--deadline=1")
