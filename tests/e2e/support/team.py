"""`witgate serve` with grants."""

import re

from .client import HANDSHAKE
from .gateway import witgate


class Team:
    """A gateway that serves one mock as `main`, and the grants on its ledger."""

    def __init__(self, lab, policy, server="stdio", state=None, env=None, **table):
        self.lab = lab
        self.mock = lab.mock(server) if isinstance(server, str) else server
        self.state = state or lab.folder / "state.db"
        self.policy = policy and lab.policy(policy)
        main = {**self.mock.table, "policies": [self.policy] if policy else []}
        servers = {"main": main} | table.pop("servers", {})
        self.table = {"state": self.state, "servers": servers, **table}
        self.gateway = lab.serve(self.table, env)
        self._tokens = {}

    def grant(self, *arguments):
        return witgate("grant", *arguments, "--state", self.state).stdout

    def token(self, name, *flags):
        """Creates the grant on first use."""
        if name not in self._tokens:
            self._tokens[name] = token_in(self.grant("create", name, *flags or ["--server", "*"]))
        return self._tokens[name]

    def client(self, name, era=HANDSHAKE, server="main", gateway=None):
        url = (gateway or self.gateway).url(server)
        return self.lab.http(url, era, token=self.token(name)).open()


def token_in(output):
    return max(re.findall(r"[\w-]{32,}", output), key=len)


def status_of_call(client, tool="echo"):
    return client.send(client.call_message(tool, {"note": "MARK"})).wait().status
