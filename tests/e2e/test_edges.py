"""What must not pass at the gateway's edges: long ids, stray output, secrets and web pages."""

import pytest

from support import fetch, said, text
from support.client import encode
from support.policies import ONLY_ECHO

LONG = "x" * 1024


@pytest.mark.parametrize(
    "fields",
    [
        {"id": LONG, "method": "ping"},
        {"id": 1, "method": "ping", "params": {"_meta": {"progressToken": LONG}}},
        {"method": "notifications/cancelled", "params": {"requestId": LONG}},
    ],
)
def test_an_id_or_token_too_long_to_compare_cheaply_is_refused(lab, fields):
    rig = lab.rig(ONLY_ECHO)
    rig.client.send({"jsonrpc": "2.0", **fields})
    refusal = rig.client.take(lambda message: "error" in message)
    assert "longer than 1024 bytes" in refusal["error"]["message"]
    rig.still_works()
    assert not rig.mock.saw(LONG)


@pytest.mark.parametrize("line", [{"method": "GET", "url": "/?key=gold"}, {"message": "gold"}])
def test_a_json_log_line_from_a_child_goes_to_the_log_and_not_the_client(lab, line):
    rig = lab.rig(ONLY_ECHO)
    rig.mock.on["echo"] = lambda call: call.send(line) or said("done")
    assert text(rig.client.call("echo")) == "done"
    rig.gateway.wait_for("gold")
    assert b"gold" not in rig.client.seen


@pytest.mark.parametrize("key", ["headers", "command", "policies", "tools_only"])
def test_a_secret_in_the_wrong_place_is_not_quoted_by_the_error(lab, key):
    server = {"url": lab.mock("http").url, "policies": [lab.policy(ONLY_ECHO)]}
    gateway = lab.serve({"servers": {"a": server}})
    with gateway.saying("invalid type: string, expected"):
        lab.configure({"servers": {"a": server | {key: "Authorization: Bearer gold"}}})
    assert "gold" not in gateway.stderr + str(lab.audit("reload_failed", 1))


def test_a_call_that_was_still_arriving_when_its_server_was_removed_is_not_sent(lab):
    mock = lab.mock("http")
    server = {**mock.table, "policies": [lab.policy(ONLY_ECHO)]}
    gateway = lab.serve({"allow_unauthenticated": True, "servers": {"a": server, "b": server}})
    client = lab.http(gateway.url("a")).open()
    body = encode(client.call_message("echo"))
    staged = client.http("POST", body[:-1], {"Content-Length": str(len(body))})
    client.request("ping")
    with gateway.reloading():
        lab.configure({"allow_unauthenticated": True, "servers": {"b": server}})
    staged.write(body[-1:])
    assert staged.wait().status == 404
    assert mock.calls == []


def test_only_a_listed_web_page_is_allowed_by_cors(lab):
    page = "https://app.example.com"
    rig = lab.rig(ONLY_ECHO, "http", flags=["--allow-origin", page])

    def preflight(origin):
        asking = {"Origin": origin, "Access-Control-Request-Headers": "content-type"}
        response = fetch(rig.client.url, "OPTIONS", asking)
        return response.status, response.headers["Access-Control-Allow-Origin"]

    assert preflight(page) == (204, page)
    assert preflight("https://other.example.com") == (403, None)
    assert preflight("http://localhost:3000") == (405, None)
    headers = rig.client.send(rig.client.call_message("echo"), {"Origin": page}).wait().headers
    assert headers["Access-Control-Allow-Origin"] == page
    assert "Mcp-Session-Id" in headers["Access-Control-Expose-Headers"]
