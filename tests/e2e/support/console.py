"""A client of the console's API."""

import json
from urllib.parse import urlencode

from .http_client import fetch

ADMIN = ["--admin", "127.0.0.1:0", "--name", "main"]


def setup_link(gateway):
    return gateway.wait_for(r"witgate: console: .* (http://\S+#setup=\S+)\n")[1]


class Console:
    """With no token, it becomes the first admin, `root`."""

    def __init__(self, gateway, token=None):
        self.gateway, self.token = gateway, token
        if token is None:
            code = setup_link(gateway).split("=")[1]
            self.token = self.post("setup", code=code, name="root")["token"]

    def request(self, verb, path, body=None, headers=None):
        headers = {"Authorization": self.token and f"Bearer {self.token}", **(headers or {})}
        body = json.dumps(body or {}).encode() if verb == "POST" else None
        return fetch(f"{self.gateway.admin}/api/v1/{path}", verb, headers, body)

    def get(self, route, status=200, /, **query):
        response = self.request("GET", f"{route}?{urlencode(query)}")
        assert response.status == status, response.body
        return response.json()

    def post(self, route, status=200, /, **body):
        response = self.request("POST", route, body)
        assert response.status == status, response.body
        return response.json()

    def user(self, role):
        return Console(self.gateway, self.post("users", name=role, role=role)["token"])

    def save(self, path, text, status=200):
        revision = self.get("document", path=str(path))["revision"]
        return self.post("document/save", status, path=str(path), revision=revision, text=text)

    def draft(self, path, *changes, text=None, status=200):
        """Each change is a control and a tool."""
        limit = {"max": 5, "window": "hour"}
        changes = [
            {"tool": tool, "control": control, **(limit if control == "limit" else {})}
            for control, tool in changes
        ]
        return self.post("draft", status, path=str(path), text=text, changes=changes)
