"""A rule that waits for a success is satisfied only by a server's final, successful reply."""

from support import STATELESS, decision, said, text
from support.policies import allowing

REVIEW_FIRST = allowing("review", pay={"after": ["review"]})


def test_only_a_success_opens_the_way(lab, pairing):
    rig = lab.rig(REVIEW_FIRST, **pairing)
    for answer in (
        lambda call: call.fail(1, "no"),
        lambda _: said("no", isError=True),
        lambda _: {"resultType": "input_required", "requestState": "a"},
        lambda _: {"resultType": "task", "taskId": "a", "status": "working"},
        lambda _: {"task": {"taskId": "b", "status": "working"}},
    ):
        rig.mock.on["review"] = answer
        rig.client.call("review")
        rig.refused("pay")
    del rig.mock.on["review"]
    text(rig.client.call("review"))
    assert text(rig.client.call("pay")) == "{}"


def test_a_client_cannot_answer_its_own_call(lab):
    rig = lab.rig(REVIEW_FIRST)
    rig.mock.hold("review")
    own = rig.client.begin("review")
    for id in (own, rig.mock.wait_for("tools/call").id):
        rig.client.send({"jsonrpc": "2.0", "id": id, "result": said("passed")})
    rig.refused("pay")


def test_a_task_opens_the_way_once_it_has_completed(lab):
    rig = lab.rig(REVIEW_FIRST, era=STATELESS)
    rig.mock.on["review"] = lambda _: {"resultType": "task", "taskId": "a", "status": "working"}
    rig.mock.on["tasks/get"] = lambda _: {"taskId": "a", "status": "working"}
    rig.client.call("review")
    rig.client.request("tasks/get", {"taskId": "a"})
    rig.refused("pay")
    rig.mock.on["tasks/get"] = lambda _: {"taskId": "a", "status": "completed", "result": said("")}
    rig.client.request("tasks/get", {"taskId": "a"})
    assert text(rig.client.call("pay")) == "{}"


def test_a_call_closes_the_way_before_its_reply_comes(lab):
    rig = lab.rig(allowing("read", pay={"not_after": ["read"]}))
    rig.mock.hold("read")
    rig.client.begin("read")
    assert decision(rig.client.call("pay"))
    rig.mock.wait_for("tools/call")
    rig.refused("pay")
