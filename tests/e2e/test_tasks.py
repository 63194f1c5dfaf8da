"""A task is charged when it is made, belongs to its grant, and has its result reviewed."""

import json

import pytest

from support import HANDSHAKE, STATELESS, decision, said, wait_until
from support.client import META
from support.leaks import GUARDED, SECRET, assert_no_leak
from support.policies import budget
from support.team import Team

WHEN = "2026-01-05T12:00:00Z"
DONE = said(f"key {SECRET}.")


def task(id, status="working", **fields):
    return {"taskId": id, "status": status, "createdAt": WHEN, "lastUpdatedAt": WHEN, **fields}


def run_tasks(mock):
    """Has the mock turn calls of `read` and `pay` into tasks, which are done at once."""
    made = []

    def create(call):
        made.append(f"task-{len(made)}")
        if call.stateless:
            return task(made[-1], resultType="task", ttlMs=600_000)
        return {"task": task(made[-1], ttl=600_000)}

    def get(request):
        result = {"result": DONE} if request.stateless else {}
        return task(request.params["taskId"], "completed", **result)

    mock.on |= {
        "read": create,
        "pay": create,
        "tasks/get": get,
        "tasks/result": lambda _: DONE,
        "tasks/cancel": lambda request: task(request.params["taskId"], "cancelled"),
        "tasks/update": lambda _: {},
        "tasks/list": lambda _: {"tasks": [task(id) for id in made]},
    }


def start(client, tool="read"):
    asked = {"task": {"ttl": 600_000}} if client.era == HANDSHAKE else {}
    result = client.call(tool, **asked)["result"]
    return result.get("task", result)["taskId"]


def collect(client, id):
    """The text of a task's result."""
    method = "tasks/get" if client.era == STATELESS else "tasks/result"
    reply = client.request(method, {"taskId": id})
    assert "result" in reply, reply
    return reply["result"].get("result", reply["result"])["content"][0]["text"]


def test_a_task_s_result_is_redacted_each_time_even_after_a_swap(lab, pairing):
    rig = lab.rig(GUARDED, **pairing)
    run_tasks(rig.mock)
    id = start(rig.client)
    assert collect(rig.client, id) == "key [REDACTED]."
    rig.swap({"version": "1", "default": "allow"})
    assert collect(rig.client, id) == "key [REDACTED]."
    assert_no_leak(rig.client)


def test_a_task_s_error_and_status_message_are_redacted(lab, era):
    rig = lab.rig(GUARDED, era=era)
    run_tasks(rig.mock)
    id = start(rig.client)
    error = {"error": {"code": 1, "message": SECRET}} if era == STATELESS else {}
    rig.mock.on["tasks/get"] = lambda got: task(
        got.params["taskId"], "failed", statusMessage=SECRET, **error
    )
    rig.mock.on["tasks/result"] = lambda got: got.fail(1, SECRET)
    assert rig.client.request("tasks/get", {"taskId": id})["result"]["status"] == "failed"
    assert "error" in rig.client.request("tasks/result", {"taskId": id})
    assert_no_leak(rig.client)


def test_the_text_that_a_new_task_offers_the_model_is_redacted(lab):
    rig = lab.rig(GUARDED)
    offered = {META + "model-immediate-response": f"working with {SECRET}"}
    rig.mock.on["read"] = lambda _: {"task": task("task-0", ttl=None), "_meta": offered}
    assert start(rig.client) == "task-0"
    assert_no_leak(rig.client)


def test_a_task_s_request_for_input_is_redacted(lab):
    rig = lab.rig(GUARDED, era=STATELESS)
    run_tasks(rig.mock)
    id = start(rig.client)
    asked = {"go": {"method": "elicitation/create", "params": {"message": f"Use {SECRET}?"}}}
    rig.mock.on["tasks/get"] = lambda _: task(id, "input_required", inputRequests=asked)
    result = rig.client.request("tasks/get", {"taskId": id})["result"]
    assert result["inputRequests"]["go"]["params"] == {"message": "Use [REDACTED]?"}


@pytest.mark.parametrize("server", ["stdio", "http"])
@pytest.mark.parametrize("client", ["stdio", "http"])
def test_a_task_s_result_in_a_notification_is_redacted(lab, client, server):
    rig = lab.rig(GUARDED, client, server, STATELESS)
    run_tasks(rig.mock)
    wanted = {"notifications": {"taskIds": [start(rig.client)]}}
    rig.client.send(rig.client.message("subscriptions/listen", wanted))
    rig.client.notice("notifications/subscriptions/acknowledged")
    stream = wait_until(lambda: rig.mock.listeners, "the subscription")[0]
    tag = {META + "subscriptionId": stream.id}
    for id in ("unknown", "task-0"):
        stream.notify("notifications/tasks", task(id, "completed", result=DONE, _meta=tag))
    result = rig.client.notice("notifications/tasks")["params"]["result"]
    assert result["content"][0]["text"] == "key [REDACTED]."
    assert_no_leak(rig.client)


def test_a_task_that_the_gateway_does_not_know_yields_nothing(lab, pairing):
    rig = lab.rig(GUARDED, **pairing)
    run_tasks(rig.mock)
    mine = start(rig.client)
    for method in ("tasks/get", "tasks/result", "Tasks/Result"):
        for params in ({"taskId": "MARK"}, {"taskId": mine, "TaskID": "MARK"}, {"TaskId": "MARK"}):
            response = rig.client.send(message := rig.client.message(method, params))
            if not response or response.wait().status == 200:
                assert "error" in rig.client.reply(message["id"])
    assert not rig.mock.saw("MARK")


def test_a_task_is_charged_once_when_it_is_made(lab, era):
    rig = lab.rig(budget(2), era=era)
    run_tasks(rig.mock)
    first = start(rig.client, "pay")
    assert [collect(rig.client, first) for _ in range(3)] == [f"key {SECRET}."] * 3
    start(rig.client, "pay")
    assert decision(rig.client.call("pay", task={}))
    assert len(rig.mock.calls) == 2


@pytest.mark.parametrize("server", ["stdio", "http"])
def test_one_grant_cannot_use_another_s_task(lab, server, era):
    team = Team(lab, GUARDED, server)
    run_tasks(team.mock)
    alice, bob = team.client("alice", era), team.client("bob", era)
    hers, his = start(alice), start(bob)
    before = len(team.mock.received)
    for method in ("tasks/get", "tasks/result", "tasks/cancel", "tasks/update"):
        assert "error" in bob.request(method, {"taskId": hers})
    assert not any(hers.encode() in got.raw for got in team.mock.received[before:])
    if era == STATELESS:
        bob.send(bob.message("subscriptions/listen", {"notifications": {"taskIds": [hers, his]}}))
        bob.notice("notifications/subscriptions/acknowledged")
        stream = team.mock.listeners[0]
        for id in (hers, his):
            tag = {META + "subscriptionId": stream.id}
            stream.notify("notifications/tasks", task(id, "completed", result=DONE, _meta=tag))
        assert bob.notice("notifications/tasks")["params"]["taskId"] == his
    else:
        listed = json.dumps(bob.request("tasks/list"))
        assert his in listed and hers not in listed
    assert collect(alice, hers) == "key [REDACTED]."


def test_the_children_of_two_grants_may_give_their_tasks_one_id(lab, era):
    team = Team(lab, GUARDED)
    clients = [team.client("alice", era), team.client("bob", era)]
    for client in clients:
        run_tasks(team.mock)
        assert start(client) == "task-0"
    assert [collect(client, "task-0") for client in clients] == ["key [REDACTED]."] * 2


def test_any_replica_hands_over_a_task_s_result_redacted(lab, era):
    team = Team(lab, GUARDED, "http", lab.redis().url)
    run_tasks(team.mock)
    alice = team.client("alice", era)
    id = start(alice)
    alice.url = lab.serve().url("main")
    assert collect(alice, id) == "key [REDACTED]."
    assert "error" in team.client("bob", era).request("tasks/get", {"taskId": id})
