"""The decision cases that an adapter can carry, and a comparison of its verdicts with `eval`'s.

An adapter runs on the real clock, so `eval` is given every call at one instant too. Up to a case's
first change of time, the verdicts must also be those that the case expects.
"""

import contextlib
import itertools
import json
import time

from .client import HANDSHAKE, STATELESS, decision
from .gateway import save, witgate
from .http_client import HttpClient
from .mock import said
from .programs import ROOT

CASES = json.loads((ROOT / "tests/cases/decisions.json").read_text())
# What a policy requires, and which facts of a call an adapter must be able to vary.
NEEDS = {"rewrites", "replies", "holds", "grant", "session", "server"}

_names = (f"case-{number}" for number in itertools.count(1))


def needs(case):
    policy, calls = json.dumps(case["policy"]), case["calls"]
    signs = {
        "rewrites": ['"set":'],
        "replies": ['"after":', '"redact":'],
        "holds": ['"require_approval"', '"approve_if":', '"approve"'],
    }
    required = {need for need, keys in signs.items() if any(key in policy for key in keys)}
    return required | (NEEDS & {key for call in calls for key in call})


def carried(*gives):
    """The cases that need no more than these members of NEEDS."""
    assert set(gives) <= NEEDS
    return [case for case in CASES if needs(case) <= set(gives)]


def by_eval(case, folder):
    """The verdicts of `eval` on the case's calls, all made at the time of the first."""
    calls, start = case["calls"], case["calls"][0]["time"]
    asked = [{k: v for k, v in call.items() if k != "expect"} | {"time": start} for call in calls]
    policy = save(folder / "carried-eval.json", case["policy"])
    output = witgate("eval", "-p", policy, input="\n".join(map(json.dumps, asked))).stdout
    verdicts = [json.loads(line)["verdict"] for line in output.splitlines()]
    on_time = list(itertools.takewhile(lambda call: call["time"] == start, calls))
    assert verdicts[: len(on_time)] == [call["expect"] for call in on_time]
    return verdicts


def assert_agrees(case, folder, install, judge):
    """`install(document)` puts a policy in force, and `judge(call)` gives the adapter's verdict.

    Each document has a name of its own, so one ledger serves every case.
    """
    __tracebackhide__ = True
    expected = by_eval(case, folder)
    for _ in range(3):
        install({**case["policy"], "name": next(_names)})
        minute = time.time() // 60
        verdicts = [judge(call) for call in case["calls"]]
        # A window that ended meanwhile has started its count again.
        if verdicts == expected or time.time() // 60 == minute:
            break
    assert verdicts == expected, f"{case['name']}: {verdicts}, but eval gives {expected}"


class OverHttp:
    """A `judge` that calls a guarded `mock` at `url`, and checks that only allowed calls reach it.

    `headers(grant)` makes a request that grant's; the default grant is "local". A call with a
    `session` is made in the handshake era, and the others in `era`. Holds must not wait.
    """

    def __init__(self, url, mock, headers=lambda grant: {}, era=STATELESS):
        self.url, self.mock, self.headers, self.era = url, mock, headers, era
        self._clients = {}

    def _client(self, grant, session):
        if (grant, session) not in self._clients:
            era = self.era if session is None else HANDSHAKE
            self._clients[grant, session] = HttpClient(self.url, era, headers=self.headers(grant))
            self._clients[grant, session].open()
        return self._clients[grant, session]

    def __call__(self, call):
        client = self._client(call.get("grant", "local"), call.get("session"))
        result = call.get("reply", {}).get("result", said("done"))
        self.mock.on[call["tool"]] = lambda _: result
        before = len(self.mock.calls)
        reply = client.call(call["tool"], call["arguments"])
        assert "result" in reply, reply
        verdict = (decision(reply) or {"verdict": "allow"})["verdict"]
        assert len(self.mock.calls) - before == (verdict == "allow"), (call, reply)
        return verdict

    def stop(self):
        for client in self._clients.values():
            with contextlib.suppress(OSError):
                client.close()
