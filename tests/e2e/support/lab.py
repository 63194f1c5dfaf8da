"""Starts what one test needs, and ends it all afterwards."""

import itertools
import json
from dataclasses import dataclass
from pathlib import Path

from .client import HANDSHAKE, Client, StdioClient, decision, text
from .gateway import Gateway, save, toml
from .http_client import HttpClient
from .mock import Mock
from .mock_http import HttpMock, SseMock
from .mock_stdio import StdioMock
from .servers import Redis
from .waiting import wait_until


@dataclass
class Rig:
    """A client, a gateway and a mock, joined."""

    client: Client
    gateway: Gateway
    mock: Mock
    policy: Path

    def swap(self, policy):
        with self.gateway.reloading():
            save(self.policy, policy)

    def still_works(self):
        """Also shows that whatever was sent before has been dealt with."""
        assert text(self.client.call("echo", {"next": "call"})) == '{"next": "call"}'

    def refused(self, tool, arguments=None):
        """The decision on a call that must not reach the server."""
        before = len(self.mock.calls)
        reply = self.client.call(tool, arguments)
        assert decision(reply) and reply["result"]["isError"], reply
        self.still_works()
        assert [call.arguments for call in self.mock.calls[before:]] == [{"next": "call"}]
        return decision(reply)


class Lab:
    def __init__(self, folder):
        self.folder = folder
        self.config = folder / "witgate.toml"
        self.audit_file = folder / "audit.jsonl"
        self._numbers = itertools.count(1)
        self._clients, self._servers, self._gateways = [], [], []

    def keep(self, server):
        """Has `server.stop` called after the test."""
        self._servers.append(server)
        return server

    def mock(self, transport="stdio", **options):
        kinds = {"stdio": StdioMock, "http": HttpMock, "sse": SseMock}
        return self.keep(kinds[transport](**options))

    def redis(self, *options):
        folder = self.folder / f"redis-{next(self._numbers)}"
        folder.mkdir()
        return self.keep(Redis(folder, *options))

    def policy(self, document, name="policy.json"):
        return document if isinstance(document, Path) else save(self.folder / name, document)

    def start(self, *arguments, env=None):
        self._gateways.append(Gateway(arguments, self.folder, env))
        return self._gateways[-1]

    def run(self, policy, *flags, env=None):
        """`witgate run`, logging to `audit_file`. `policy` is a path or a document."""
        audit = [] if "--audit" in flags else ["--audit", self.audit_file]
        return self.start("run", "-p", self.policy(policy), *audit, *flags, env=env)

    def configure(self, table):
        defaults = {"listen": "127.0.0.1:0", "audit": self.audit_file}
        return save(self.config, toml(defaults | table))

    def serve(self, table=None, env=None):
        """`witgate serve`, once it listens. With no table it takes `config` as it is."""
        if table is not None:
            self.configure(table)
        gateway = self.start("serve", "-c", self.config, env=env)
        gateway.wait_for("witgate: listening on")
        return gateway

    def http(self, url, era=HANDSHAKE, **options):
        """A client that has not yet called `open`."""
        self._clients.append(HttpClient(url, era, **options))
        return self._clients[-1]

    def rig(
        self, policy, client="stdio", server="stdio", era=HANDSHAKE, flags=(), open=True, env=None
    ):
        """`server` is a transport or a mock."""
        mock = self.mock(server) if isinstance(server, str) else server
        policy = self.policy(policy)
        listen = ["--listen", "127.0.0.1:0"] if client == "http" else []
        gateway = self.run(policy, *listen, *flags, *mock.flags, env=env)
        gateway.wait_for(r"witgate: server .* sha256:")
        peer = self.http(gateway.url(), era) if listen else StdioClient(gateway.process, era)
        return Rig(peer.open() if open else peer, gateway, mock, policy)

    def audit(self, event=None, count=0):
        """The audit log's entries of one kind or all, once there are `count` of them."""

        def entries():
            data = self.audit_file.read_bytes() if self.audit_file.exists() else b""
            lines = map(json.loads, data.split(b"\n")[:-1])
            return [entry for entry in lines if event in (None, entry["event"])]

        wait_until(lambda: len(entries()) >= count, lambda: f"{count} {event} in {entries()[-9:]}")
        return entries()

    def close(self):
        for client in self._clients:
            client.close()
        for server in self._servers:
            server.stop()
        for gateway in self._gateways:
            gateway.stop()
            print(gateway.stderr[-4000:])
        assert not any("panicked at" in gateway.stderr for gateway in self._gateways)
