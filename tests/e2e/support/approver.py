"""A person at `witgate approvals`."""

import json

from .client import decision
from .gateway import witgate
from .policies import allowing
from .waiting import wait_until

HOLD = {"action": "require_approval"}
HELD = allowing(pay=HOLD)
AT_ONCE = ["--limit", "hold_seconds=0"]
# So that no call is answered "pending" because the machine is slow.
PATIENT = ["--limit", "hold_seconds=3000"]


class Approver:
    """`place` is the flags that name the ledger."""

    def __init__(self, *place):
        self.place = place

    def run(self, *arguments, status=0):
        return witgate("approvals", *arguments, *self.place, status=status)

    def pending(self):
        return json.loads(self.run("list", "--json").stdout)

    def wait_for(self, count=1):
        """The pending approvals, once there are exactly so many."""
        __tracebackhide__ = True

        def listed():
            pending = self.pending()
            return len(pending) == count and [pending]

        return wait_until(listed, lambda: f"{count} approvals in {self.pending()[:5]}")[0]

    def approve(self, id=None, *flags):
        return self.run("approve", id or self.wait_for()[0]["id"], *flags)

    def deny(self, id=None, *flags):
        return self.run("deny", id or self.wait_for()[0]["id"], *flags)


def held(reply):
    """The id of the approval that a reply says is pending."""
    assert decision(reply) and decision(reply)["verdict"] == "hold", reply
    assert reply["result"]["isError"]
    return decision(reply)["approval"]


def ran(mock, tool="pay"):
    return [call.arguments for call in mock.calls if call.params["name"] == tool]
