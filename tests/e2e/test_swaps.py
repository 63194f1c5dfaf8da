"""A saved policy takes effect under live traffic, and a broken one never does."""

import hashlib
import itertools
import json
import os
import re
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import STATELESS, StdioClient, decision, said, save, text, witgate
from support.client import META
from support.policies import ONLY_ECHO, allowing, budget

PAYS = allowing("pay")


def edit_in_place(folder):
    path = save(folder / "policy.json", ONLY_ECHO)
    return path, lambda document: path.write_text(json.dumps(document))


def rename_onto(folder):
    path = save(folder / "policy.json", ONLY_ECHO)
    return path, lambda document: save(path, document)


def delete_and_create(folder):
    path = save(folder / "policy.json", ONLY_ECHO)
    return path, lambda document: (path.unlink(), path.write_text(json.dumps(document)))


def edit_behind_a_link(folder):
    (folder / "elsewhere").mkdir()
    target, change = rename_onto(folder / "elsewhere")
    (folder / "policy.json").symlink_to(target)
    return folder / "policy.json", change


def swap_a_config_map(folder):
    """As the kubelet does: the file is a link through `..data`, and only that link changes."""
    versions = itertools.count()

    def publish(document):
        version = folder / f"..{next(versions)}"
        version.mkdir()
        save(version / "policy.json", document)
        (folder / "..data_tmp").symlink_to(version.name)
        (folder / "..data_tmp").replace(folder / "..data")

    publish(ONLY_ECHO)
    (folder / "policy.json").symlink_to("..data/policy.json")
    return folder / "policy.json", publish


def replace_the_folder(folder):
    versions = itertools.count()

    def publish(document):
        (folder / "next").mkdir()
        save(folder / "next/policy.json", document)
        if (folder / "live").exists():
            (folder / "live").rename(folder / f"old-{next(versions)}")
        (folder / "next").rename(folder / "live")

    publish(ONLY_ECHO)
    return folder / "live/policy.json", publish


def compile_a_component(folder):
    def publish(document):
        witgate("compile", save(folder / "policy.json", document), "-o", folder / "policy.wasm")

    publish(ONLY_ECHO)
    return folder / "policy.wasm", publish


@pytest.mark.parametrize(
    "way",
    [
        edit_in_place,
        rename_onto,
        delete_and_create,
        edit_behind_a_link,
        swap_a_config_map,
        replace_the_folder,
        compile_a_component,
    ],
)
def test_each_way_of_saving_takes_effect_again_and_again(lab, way):
    path, change = way(lab.folder)
    rig = lab.rig(path)
    for _ in range(2):
        rig.refused("pay")
        with rig.gateway.reloading():
            change(PAYS)
        assert text(rig.client.call("pay")) == "{}"
        with rig.gateway.reloading():
            change(ONLY_ECHO)
    rig.refused("pay")
    assert len(rig.mock.children) == 1


def test_start_up_names_the_server_the_policy_and_its_digest(lab):
    path, _ = compile_a_component(lab.folder)
    rig = lab.rig(path, flags=["--name", "bank"])
    digest = hashlib.sha256(path.read_bytes()).hexdigest()
    assert f"server bank: policy policy sha256:{digest}" in rig.gateway.stderr


def test_a_broken_save_keeps_the_old_policy_and_says_why(lab, subtests):
    component = compile_a_component(lab.folder)[0].read_bytes()
    rig = lab.rig(ONLY_ECHO)
    for content, why in [
        ('{"version": "1", "defualt": "allow"}', "defualt"),
        (json.dumps(PAYS)[:-1], "policy.json"),
        ("", "empty"),
        (component[: len(component) // 2], "policy.json"),
        (b"\0" * 100, "policy.json"),
        (None, "policy.json"),
    ]:
        with subtests.test(why):
            with rig.gateway.saying(rf"(?s)keeping the last good policies: .*{why}"):
                rig.policy.unlink() if content is None else save(rig.policy, content)
            assert rig.refused("pay")["rule"] == "(default deny)"
    reason = lab.audit("reload_failed", 6)[0]["reason"]
    assert "defualt" in reason and '"allow"' not in reason
    assert not lab.audit("swap")
    rig.swap(PAYS)
    assert text(rig.client.call("pay")) == "{}"


def test_an_old_file_that_was_just_emptied_for_writing_is_not_taken_as_saved(lab):
    """Truncating sets a file's size a moment before its time."""
    rig = lab.rig(ONLY_ECHO)
    with rig.gateway.reloading(), open(rig.policy, "w") as file:
        os.utime(rig.policy, (0, 0))
        for _ in range(100):
            rig.still_works()
        file.write(json.dumps(PAYS))
    assert text(rig.client.call("pay")) == "{}"
    assert not lab.audit("reload_failed")


def test_a_half_written_file_is_not_loaded_while_its_writer_has_it_open(lab):
    """The first half of a YAML policy can be a valid policy that allows far more."""
    start, rest = "version: '1'\ndefault: allow\n", "tools:\n  wipe: {action: deny}\n"
    rig = lab.rig(save(lab.folder / "policy.yaml", start + rest))
    with rig.gateway.reloading(), rig.policy.open("w") as file:
        file.write(start)
        file.flush()
        # Far longer than a save takes to load, and far shorter than the wait for a writer.
        until = time.monotonic() + 1
        while time.monotonic() < until:
            assert decision(rig.client.call("wipe"))
        file.write(rest + "  pay: {action: deny}\n")
    rig.refused("pay")
    rig.refused("wipe")


def test_a_policy_that_does_not_load_stops_the_start(lab):
    mock = lab.mock()
    gateway = lab.run(save(lab.folder / "policy.json", '{"defualt": "deny"}'), *mock.flags)
    assert gateway.wait() == 1
    assert "defualt" in gateway.stderr and not mock.children


def test_a_swap_tells_the_client_that_the_tool_list_changed(lab, pairing):
    rig = lab.rig(ONLY_ECHO, **pairing)
    rig.client.listen("mine")
    rig.swap({**ONLY_ECHO, "hide": ["wipe"]})
    notice = rig.client.notice("notifications/tools/list_changed")
    if pairing["era"] == STATELESS:
        assert notice["params"]["_meta"][META + "subscriptionId"] == "mine"
    assert rig.client.tools() == ["echo", "pay"]


def test_a_stateless_client_that_did_not_ask_is_not_told_of_a_swap(lab):
    rig = lab.rig(ONLY_ECHO, era=STATELESS)
    wanted = {"notifications": {"promptsListChanged": True}}
    rig.client.send(rig.client.message("subscriptions/listen", wanted))
    rig.client.notice("notifications/subscriptions/acknowledged")
    rig.swap(PAYS)
    rig.still_works()
    assert b"list_changed" not in rig.client.seen


def test_counts_survive_a_swap(lab):
    rig = lab.rig(budget(2))
    assert [decision(rig.client.call("pay")) for _ in range(2)] == [None, None]
    rig.swap(budget(3))
    assert not decision(rig.client.call("pay"))
    assert rig.refused("pay")["rule"] == "/tools/pay/limits/payments"


def test_a_call_is_counted_before_it_is_sent_so_kill_9_loses_nothing(lab):
    rig = lab.rig(budget(2))
    rig.mock.on["pay"] = lambda _: rig.gateway.process.kill()
    rig.client.begin("pay")
    assert rig.gateway.wait() == -signal.SIGKILL
    del rig.mock.on["pay"]
    again = lab.rig(rig.policy, server=rig.mock)
    assert not decision(again.client.call("pay"))
    assert again.refused("pay")["rule"] == "/tools/pay/limits/payments"


def test_gateways_that_share_a_state_file_share_a_limit_exactly(lab):
    mock, policy = lab.mock(), lab.policy(budget(50))
    clients = [StdioClient(lab.run(policy, *mock.flags).process).open() for _ in range(3)]
    calls = [(client, client.begin("pay")) for _ in range(40) for client in clients]
    assert sum(not decision(client.reply(id)) for client, id in calls) == 50
    assert len(mock.calls) == 50


def version(number):
    """Rewrites, judges and redacts by its own number, so that a mix of two versions shows."""
    own = {"path": "args.version", "op": "eq", "value": number}
    return allowing(
        pay={
            "set": {"args.version": number},
            "require": [{"conditions": [own]}],
            "redact": [f"<{number}>"],
        },
        wipe={"action": "deny", "reason": f"version {number}"},
    )


def test_through_1000_swaps_every_call_gets_one_whole_version_s_verdict(lab):
    rig = lab.rig(version(0), flags=["--state", "memory"])
    rig.mock.on["pay"] = lambda call: said(f"<{call.arguments['version']}>")
    in_force, done, seen = [0], threading.Event(), set()

    def traffic():
        while not done.is_set():
            assert text(rig.client.call("pay")) == "[REDACTED]"
            earliest = in_force[0]
            refusal = decision(rig.client.call("wipe"))
            number = int(re.fullmatch(r"version (\d+)", refusal["message"])[1])
            assert earliest <= number <= in_force[0] + 1
            seen.add(number)

    with ThreadPoolExecutor(2) as pool:
        callers = [pool.submit(traffic) for _ in range(2)]
        try:
            for number in range(1, 1001):
                with rig.gateway.reloading():
                    save(rig.policy, version(number))
                    rig.gateway.process.send_signal(signal.SIGHUP)
                # A reload for the signal and one for the save may both be reported.
                while decision(rig.client.call("wipe"))["message"] != f"version {number}":
                    pass
                in_force[0] = number
        finally:
            done.set()
        for caller in callers:
            caller.result()
    assert len(seen) > 100
    assert {call.params["name"] for call in rig.mock.calls} == {"pay"}
    assert "reload failed" not in rig.gateway.stderr
