"""Replicas on one Redis act as one gateway."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import STATELESS, decision, fetch, said, text, wait_until
from support.policies import allowing, budget
from support.team import Team, status_of_call

LIMIT = "/tools/pay/limits/payments"


def replicas(lab, policy):
    team = Team(lab, policy, "http", lab.redis().url)
    return team, lab.serve()


def race(clients, calls):
    """Sends all the calls, spread over the clients, before it waits for any answer."""

    def pay(number):
        client = clients[number % len(clients)]
        try:
            return client.send(client.call_message("pay"))
        except OSError:
            return None

    with ThreadPoolExecutor(16) as pool:
        responses = list(filter(None, pool.map(pay, range(calls))))
    return [reply for response in responses for reply in response.wait().messages]


def test_two_replicas_let_exactly_50_of_400_concurrent_calls_through(lab, era):
    team, second = replicas(lab, budget(50))
    replies = race([team.client("alice", era), team.client("alice", era, gateway=second)], 400)
    assert [decision(reply)["rule"] for reply in replies if decision(reply)] == [LIMIT] * 350
    assert [text(reply) for reply in replies if not decision(reply)] == ["{}"] * 50
    assert len(team.mock.calls) == 50


def test_at_most_50_get_through_when_a_replica_is_killed_part_way(lab):
    team, second = replicas(lab, budget(50))

    def pay(_):
        if len(team.mock.calls) >= 20:
            second.process.kill()
        return said("paid")

    team.mock.on["pay"] = pay
    survivor = team.client("alice", STATELESS)
    race([survivor, team.client("alice", STATELESS, gateway=second)], 400)
    second.wait()
    assert 20 <= len(team.mock.calls) <= 50
    assert decision(survivor.call("pay"))["rule"] == LIMIT


def test_any_replica_serves_any_request_of_a_session(lab):
    team, second = replicas(lab, budget(2, scope="session"))
    alice, bob = team.client("alice"), team.client("bob", gateway=second)
    first = alice.url
    text(alice.call("pay"))
    alice.url = second.url("main")
    assert alice.tools() == ["echo", "pay", "wipe"]
    text(alice.call("pay"))
    assert decision(alice.call("pay"))["rule"] == LIMIT
    assert len({call.headers["Mcp-Session-Id"] for call in team.mock.calls}) == 1
    bob.session = alice.session
    assert status_of_call(bob) in (403, 404)
    assert alice.http("DELETE").wait().status in (200, 204)
    alice.url = first
    assert status_of_call(alice) == 404


def test_a_session_outlives_the_replica_that_opened_it(lab):
    team, second = replicas(lab, budget(1))
    alice = team.client("alice")
    team.gateway.stop()
    alice.url = second.url("main")
    assert text(alice.call("echo")) == "{}"


@pytest.mark.parametrize("rules", [{}, {"redact": ["key"]}], ids=["plain", "reviewed"])
def test_an_answer_or_a_cancellation_may_go_to_another_replica_than_its_call(lab, rules):
    team, second = replicas(lab, allowing(pay=rules))
    team.mock.on["pay"] = lambda call: (
        call.send({"jsonrpc": "2.0", "id": "asked", "method": "roots/list"}),
        call.channel.wait_closed(),
    )[-1]
    alice = team.client("alice")
    running = alice.begin("pay")
    asked = alice.notice("roots/list")
    alice.url = second.url("main")
    assert alice.send({"jsonrpc": "2.0", "id": asked["id"], "result": {}}).wait().status == 202
    assert team.mock.received[-1].id == "asked"
    alice.notify("notifications/cancelled", {"requestId": running})
    assert (
        team.mock.wait_for("notifications/cancelled").params["requestId"] == team.mock.calls[0].id
    )


def test_a_revocation_reaches_every_replica_s_streams(lab):
    team, second = replicas(lab, budget(1))
    clients = [team.client("alice"), team.client("alice", gateway=second)]
    streams = [client.listen() for client in clients]
    team.grant("revoke", "alice")
    assert [status_of_call(client) for client in clients] == [401, 401]
    assert all(stream.wait() for stream in streams)
    assert not team.mock.calls


@pytest.mark.parametrize("outage", ["stopped", "frozen"])
def test_while_redis_is_down_only_metered_calls_are_denied(lab, era, outage):
    redis = lab.redis()
    team = Team(lab, budget(2), "http", redis.url, admin="127.0.0.1:0")
    alice = team.client("alice", era)
    text(alice.call("pay"))
    redis.stop() if outage == "stopped" else redis.process.send_signal(signal.SIGSTOP)
    assert decision(alice.call("pay"))["rule"] == "(ledger)"
    assert text(alice.call("echo")) == "{}"
    assert status_of_call(lab.http(alice.url, era, token=alice.token[:-1] + "!")) in (401, 503)
    assert fetch(f"{team.gateway.admin}/healthz").status == 200
    assert len(team.mock.calls) == 2

    redis.start() if outage == "stopped" else redis.process.send_signal(signal.SIGCONT)
    wait_until(
        lambda: (decision(alice.call("pay")) or {}).get("rule") == LIMIT, "Redis to be used again"
    )
    # A frozen Redis may still run the charge that was given up on.
    paid = sum(call.params["name"] == "pay" for call in team.mock.calls)
    assert paid == 2 or (paid, outage) == (1, "frozen")


def test_the_redis_password_reaches_no_log_or_client(lab):
    redis = lab.redis("--requirepass", "hush-hush")
    rig = lab.rig(budget(2), flags=["--state", redis.url.replace("//", "//:hush-hush@")])
    text(rig.client.call("pay"))
    redis.stop()
    assert rig.refused("pay")["rule"] == "(ledger)"
    rig.gateway.stop()
    assert "hush" not in rig.gateway.stderr + lab.audit_file.read_text() + rig.client.seen.decode()


def test_a_gateway_starts_while_redis_is_down_and_finds_it_later(lab):
    redis = lab.redis()
    redis.stop()
    rig = lab.rig(budget(1), flags=["--state", redis.url])
    assert rig.refused("pay")["rule"] == "(ledger)"
    redis.start()
    wait_until(lambda: not decision(rig.client.call("pay")), "Redis to be used")
    assert rig.refused("pay")["rule"] == LIMIT
