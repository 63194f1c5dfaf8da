"""Stateless calls on bare sockets: cheap enough for hundreds, and read only when a test says so."""

import http.client
import json
import resource
import select
import socket
from urllib.parse import urlsplit

from .http_client import mirrors
from .waiting import DEADLINE

# More than the 512 threads that tokio has for work that blocks.
THRONG = 600


class Crowd:
    """Calls in the name of an `HttpClient`, each on a connection of its own."""

    def __init__(self, client):
        self._client, self._address = client, urlsplit(client.url)
        self.sockets = []
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 4 * THRONG)), hard))

    def call(self, tool, arguments=None, count=1, **params):
        # Connecting can take a second when the listener's queue is full, so it comes first.
        place = (self._address.hostname, self._address.port)
        fresh = [socket.create_connection(place, DEADLINE) for _ in range(count)]
        self.sockets += fresh
        for connection in fresh:
            connection.sendall(self._request(self._client.call_message(tool, arguments, **params)))
        return self

    def _request(self, message):
        body, token = json.dumps(message).encode(), self._client.token
        fields = {
            "Host": self._address.netloc,
            "Accept": "application/json, text/event-stream",
            "Content-Type": "application/json",
            "Content-Length": len(body),
            "MCP-Protocol-Version": self._client.era,
            "Authorization": token and f"Bearer {token}",
            **mirrors(message),
        }
        lines = "".join(f"{name}: {value}\r\n" for name, value in fields.items() if value)
        return f"POST {self._address.path} HTTP/1.1\r\n{lines}\r\n".encode() + body

    def answered(self):
        """The connections that have something to read."""
        poll = select.poll()
        for connection in self.sockets:
            poll.register(connection, select.POLLIN)
        ready = dict(poll.poll(0))
        return [connection for connection in self.sockets if connection.fileno() in ready]

    def replies(self, connections=None):
        """Reads the last message on each connection, or on those given, and closes it."""
        replies = []
        for connection in list(connections or self.sockets):
            self.sockets.remove(connection)
            with connection, http.client.HTTPResponse(connection) as response:
                response.begin()
                last = response.read().strip().splitlines()[-1]
                replies.append(json.loads(last.removeprefix(b"data: ")))
        return replies

    def stop(self):
        for connection in self.sockets:
            connection.close()
