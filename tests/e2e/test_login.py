"""`witgate login`, against the authorization server of the official Python SDK."""

import re
import sys

import pytest

from support import ALLOW_ALL, ROOT, fetch, servers, text, witgate


@pytest.fixture
def hosted(lab):
    """Writes a configuration whose server `hosted` wants a login."""
    program = [sys.executable, "-P", ROOT / "tests/e2e/support/hosted.py"]
    service = lab.keep(servers.Service(lambda port: [*program, str(port)], lab.folder))
    url = f"http://127.0.0.1:{service.port}/mcp"
    server = {"url": url, "oauth": {}, "policies": [lab.policy(ALLOW_ALL)]}
    lab.configure({"allow_unauthenticated": True, "servers": {"hosted": server}})


def sign_in(lab):
    login = lab.start("login", "hosted")
    with login.process.stdout as output:
        url = output.readline().decode().strip()
    assert url.startswith("http://127.0.0.1:"), login.wait() and login.stderr
    consent = fetch(url)
    assert consent.status == 302, consent.body
    assert b"signed in" in fetch(consent.headers["Location"]).body, login.wait() and login.stderr
    assert login.wait() == 0
    return url + login.stderr


def failure(client):
    response = client.send(client.call_message("expire")).wait()
    assert "WWW-Authenticate" not in response.headers
    return response.messages[-1]["error"]["message"]


def test_one_login_serves_every_replica_through_each_refresh(lab, hosted, era):
    printed = sign_in(lab)
    gateways = [lab.serve(), lab.serve()]
    clients = [lab.http(gateway.url("hosted"), era).open() for gateway in gateways]
    # Each call ends the token that it was made with, and a refresh token works once.
    for client in clients * 3:
        assert text(client.call("expire")) == "expired"
    seen = [printed, lab.audit_file.read_text(), *(gateway.stderr for gateway in gateways)]
    assert "hosted-secret" not in repr([seen, [client.seen for client in clients]])


def test_a_login_that_has_ended_is_named_and_a_new_one_needs_no_restart(lab, hosted):
    client = lab.http(lab.serve().url("hosted"), "2026-07-28")
    assert "run `witgate login hosted`" in failure(client)
    sign_in(lab)
    assert text(client.call("expire", {"refresh_too": True})) == "expired"
    assert "run `witgate login hosted`" in failure(client)
    sign_in(lab)
    assert text(client.call("expire")) == "expired"

    assert "Erased" in witgate("login", "hosted", "--forget", cwd=lab.folder).stderr
    assert "nobody has signed in" in failure(client)


@pytest.mark.parametrize(
    ("server", "cause"),
    [
        ("other", "no server is named"),
        ("plain", r"servers\.plain\.oauth"),
        ("open", "no .*metadata"),
    ],
)
def test_a_login_that_cannot_start_says_why(lab, server, cause):
    mock = lab.mock("http")
    mock.guard = lambda request: request.verb == "GET" and request.channel.respond(404)
    lab.configure({"servers": {"plain": mock.table, "open": {**mock.table, "oauth": {}}}})
    assert re.search(cause, witgate("login", server, "-c", lab.config, status=1).stderr)
