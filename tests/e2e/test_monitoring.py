"""Health checks, metrics, traces, `status` and `reset`, read with the official parsers."""

import json

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.openmetrics.parser import text_string_to_metric_families

from support import (
    ALLOW_ALL,
    STATELESS,
    decision,
    fetch,
    free_port,
    save,
    text,
    wait_until,
    witgate,
)
from support.policies import ONLY_ECHO, budget

ADMIN = ["--admin", "127.0.0.1:0", "--name", "main"]
TRACE, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
TRACEPARENT = f"00-{TRACE}-{PARENT}-01"


def samples(gateway, name):
    response = fetch(f"{gateway.admin}/metrics")
    assert response.headers.get_content_type() == "application/openmetrics-text"
    families = text_string_to_metric_families(response.body.decode())
    return [s for family in families for s in family.samples if s.name == f"witgate_{name}"]


def total(gateway, name, **labels):
    return sum(s.value for s in samples(gateway, name) if labels.items() <= s.labels.items())


def reaches(gateway, value, name, **labels):
    wait_until(lambda: total(gateway, name, **labels) == value, lambda: str(samples(gateway, name)))


def test_metrics_count_decisions_refusals_and_swaps(lab):
    rig = lab.rig(budget(2), client="http", flags=ADMIN)
    gateway = rig.gateway
    rule = [decision(rig.client.call("pay", {"card": "MARK"})) for _ in range(3)][-1]["rule"]
    reaches(gateway, 2, "decisions_total", server="main", tool="pay", verdict="allow")
    reaches(gateway, 1, "decisions_total", tool="pay", verdict="deny", rule=rule)
    reaches(gateway, 3, "decision_seconds_count", server="main")
    assert b"MARK" not in fetch(f"{gateway.admin}/metrics").body

    rig.client.send([rig.client.call_message("echo")]).wait()
    reaches(gateway, 1, "refused_messages_total", server="main")
    rig.swap(ONLY_ECHO)
    save(rig.policy, "{")
    reaches(gateway, 1, "swaps_total")
    reaches(gateway, 1, "failed_reloads_total")
    reaches(gateway, 1, "open_sessions")
    rig.client.http("DELETE").wait()
    reaches(gateway, 0, "open_sessions")


def test_metrics_count_a_crashed_child_and_its_restart(lab):
    rig = lab.rig(ALLOW_ALL, client="http", era=STATELESS, flags=ADMIN)
    rig.mock.on["wipe"] = lambda call: call.channel.drop()
    assert b'"error"' in rig.client.send(rig.client.call_message("wipe")).wait().body
    reaches(rig.gateway, 1, "upstream_errors_total", server="main")
    wait_until(
        lambda: b'"result"' in rig.client.send(rig.client.call_message("echo")).wait().body, ""
    )
    reaches(rig.gateway, 1, "upstream_restarts_total", server="main")


def test_invented_tool_names_neither_grow_the_metrics_nor_crowd_out_real_ones(lab):
    rig = lab.rig(ONLY_ECHO, flags=ADMIN)
    odd = 'a"} 1\\'
    invented = [odd, "new\nline", "x" * 100_000, *(f"tool{number}" for number in range(400))]
    for id in [rig.client.begin(name) for name in invented]:
        assert decision(rig.client.reply(id))
    rig.client.tools()
    rig.client.call("echo")
    rig.client.call("wipe")

    reaches(rig.gateway, len(invented) + 2, "decisions_total")
    tools = {sample.labels["tool"] for sample in samples(rig.gateway, "decisions_total")}
    assert {"echo", "wipe", odd, "(other)"} <= tools and len(tools) == 64 + 3
    assert max(map(len, tools)) <= 128


def test_a_ledger_outage_shows_in_the_metrics(lab):
    redis = lab.redis()
    rig = lab.rig(budget(5), flags=[*ADMIN, "--state", redis.url])
    redis.stop()
    assert rig.refused("pay")["rule"] == "(ledger)"
    reaches(rig.gateway, 1, "ledger_errors_total")
    assert fetch(f"{rig.gateway.admin}/healthz").status == 200


def test_a_redis_that_may_evict_counters_is_warned_of(lab):
    redis = lab.redis("--maxmemory", "64mb", "--maxmemory-policy", "allkeys-lru")
    lab.rig(budget(5), flags=["--state", redis.url]).gateway.wait_for("set it to noeviction")


def test_a_request_without_a_token_is_counted(lab):
    server = {**lab.mock().table, "policies": [lab.policy(ALLOW_ALL)]}
    gateway = lab.serve({"admin": "127.0.0.1:0", "servers": {"main": server}})
    client = lab.http(gateway.url("main"), STATELESS)
    assert client.send(client.call_message("echo")).wait().status == 401
    reaches(gateway, 1, "rejected_requests_total", status="401")


def exported(collector):
    """Each span that the collector was sent, with its own and its resource's attributes."""
    for request in collector.received:
        assert request.path == "/v1/traces"
        for group in ExportTraceServiceRequest.FromString(request.raw).resource_spans:
            for span in (span for scope in group.scope_spans for span in scope.spans):
                attributes = [*group.resource.attributes, *span.attributes]
                yield span, {each.key: each.value.string_value for each in attributes}


def traceparent_of(call):
    return call.meta.get("traceparent") or call.headers["traceparent"]


@pytest.mark.parametrize(("carrier", "server"), [("meta", "stdio"), ("header", "http")])
def test_a_call_s_span_stands_between_the_client_s_and_the_server_s(lab, carrier, server):
    collector = lab.mock("http")
    collector.guard = lambda request: request.channel.respond(200)
    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{collector.port}"}
    rig = lab.rig(ONLY_ECHO, client="http", server=server, flags=ADMIN, env=env)
    meta = {"_meta": {"traceparent": TRACEPARENT}} if carrier == "meta" else {}
    rig.client.headers = {} if meta else {"traceparent": TRACEPARENT}
    for name in ("echo", "wipe"):
        rig.client.call(name, {"card": "MARK"}, **meta)
    rig.gateway.stop()

    spans = {span.name: (span, attributes) for span, attributes in exported(collector)}
    (span, allowed), (_, denied) = spans["tools/call echo"], spans["tools/call wipe"]
    assert (span.trace_id.hex(), span.parent_span_id.hex()) == (TRACE, PARENT)
    assert traceparent_of(rig.mock.calls[0]) == f"00-{TRACE}-{span.span_id.hex()}-01"
    assert (allowed["service.name"], allowed["witgate.server"]) == ("witgate", "main")
    assert (allowed["witgate.verdict"], denied["witgate.verdict"]) == ("allow", "deny")
    assert not any(b"MARK" in request.raw for request in collector.received)


def test_with_tracing_off_the_client_s_traceparent_passes_unchanged(lab):
    rig = lab.rig(ONLY_ECHO, client="http", server="http")
    rig.client.headers = {"traceparent": TRACEPARENT}
    rig.client.call("echo")
    assert traceparent_of(rig.mock.calls[0]) == TRACEPARENT


def test_a_collector_that_is_down_stops_neither_calls_nor_the_exit(lab):
    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{free_port()}"}
    rig = lab.rig(ONLY_ECHO, env=env)
    assert text(rig.client.call("echo", _meta={"traceparent": "nonsense"})) == "{}"
    rig.gateway.process.stdin.close()
    assert rig.gateway.wait() == 0


@pytest.mark.parametrize("ledger", ["default", "redis"])
def test_status_follows_a_running_gateway_and_reset_frees_its_budget(lab, ledger):
    state = ["--state", lab.redis().url] if ledger == "redis" else []
    rig = lab.rig(budget(2), flags=[*ADMIN, *state])

    def status():
        return json.loads(witgate("status", "--json", *state).stdout)

    def digests():
        return [p["digest"] for g in status()["gateways"] for p in g["servers"][0]["policies"]]

    (first,) = wait_until(digests, "a heartbeat")
    assert first in rig.gateway.stderr
    rig.client.call("pay")
    (left,) = status()["budgets"]
    assert (left["server"], left["used"], left["max"], left["left"]) == ("main", 1, 2, 1)

    rig.swap(budget(1))
    wait_until(lambda: digests() != [first], "the new digest")
    rig.refused("pay")
    witgate("reset", "payments", *state)
    assert text(rig.client.call("pay")) == "{}"

    save(rig.policy, "{")
    wait_until(lambda: "The last reload failed" in witgate("status", *state).stdout, "the failure")
    rig.gateway.stop()
    assert status()["gateways"] == []
