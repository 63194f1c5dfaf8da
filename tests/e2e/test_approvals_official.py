"""Approvals with the official clients of both eras."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from support import BINARY, decision, servers, text, wait_until
from support.approver import HELD, HOLD, PATIENT, Approver, held, ran
from support.official import CLIENTS
from support.policies import allowing

person = Approver()


@pytest.fixture
def mock(lab):
    return lab.mock()


@pytest.fixture(params=[(c, t) for c in CLIENTS for t in ("stdio", "http")], ids="-".join)
def drive(request, lab, mock):
    """Starts a gateway with these flags, makes the calls, and gives their replies."""
    client, transport = request.param

    def drive(flags, *calls):
        if transport == "http":
            target = lab.run(HELD, "--listen", "127.0.0.1:0", *flags, *mock.flags).url()
        else:
            own = ["-p", lab.policy(HELD), "--audit", lab.audit_file]
            target = [BINARY, "run", *own, *flags, *mock.flags]
        report = CLIENTS[client](target, calls, lab.folder)
        assert report["stateless"] == client.endswith("negotiating")
        return [{"result": result} for result in report["results"]]

    return drive


def pay(payee):
    return "pay", {"to": payee}


def alone(arguments, driving):
    """The id of the approval for these arguments, once no other is pending."""

    def found():
        assert not driving.done(), driving.result()
        pending = person.pending()
        return [it["arguments"] for it in pending] == [arguments] and pending[0]["id"]

    return wait_until(found, f"the approval of {arguments}")


def test_only_the_approved_call_runs_and_others_flow_meanwhile(lab, mock, drive):
    calls = [(*pay("cancelled"), ("echo", {})), pay("yes"), pay("no")]
    with ThreadPoolExecutor(1) as pool:
        driving = pool.submit(drive, PATIENT, *calls)
        person.approve(alone({"to": "yes"}, driving))
        person.deny(alone({"to": "no"}, driving))
        meanwhile, approved, denied = driving.result()
    assert (text(meanwhile), text(approved)) == ("{}", '{"to": "yes"}')
    assert decision(denied)["rule"] == "(approval)" and ran(mock) == [{"to": "yes"}]
    outcomes = [line["outcome"] for line in lab.audit("approval", 3)]
    assert outcomes == ["cancelled", "approved", "denied"]


def test_a_late_approval_admits_one_identical_call_and_an_expired_one_none(mock, drive):
    [first] = drive(["--limit", "hold_seconds=1"], pay("late"))
    person.approve(held(first))
    flags = [*PATIENT, "--limit", "approval_seconds=1"]
    other, admitted, again = drive(flags, pay("other"), pay("late"), pay("late"))
    assert text(admitted) and ran(mock) == [{"to": "late"}]
    assert all("expired" in decision(reply)["message"] for reply in (other, again))


def test_a_real_server_writes_only_once_a_person_agrees(lab):
    file = lab.folder / "note.txt"
    arguments = {"path": str(file), "content": "héllo"}
    policy = lab.policy(allowing(write_file=HOLD))
    target = [BINARY, "run", "-p", policy, *PATIENT, "--", *servers.filesystem(lab.folder)]
    with ThreadPoolExecutor(1) as pool:
        calls = [("write_file", arguments)]
        driving = pool.submit(CLIENTS["typescript-1"], target, calls, lab.folder)
        id = alone(arguments, driving)
        assert not file.exists()
        person.approve(id)
        driving.result()
    assert file.read_text() == "héllo"
