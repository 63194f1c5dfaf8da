"""Just enough of an HTTP client, since the load must cost less than the gateways."""

import asyncio
import json
import random

from fleet import GRANTS, Gateway

HANDSHAKE, STATELESS = "2025-11-25", "2026-07-28"
META = {"protocolVersion": STATELESS, "clientCapabilities": {}}
META = json.dumps({f"io.modelcontextprotocol/{key}": value for key, value in META.items()})
HELLO = {"protocolVersion": HANDSHAKE, "capabilities": {}, "clientInfo": {"name": "soak"}}


class Visit:
    """One connection to one server of one gateway."""

    def __init__(self, gateway: Gateway, server: str, era: str):
        self.gateway, self.server, self.era = gateway, server, era
        self.fields = (
            "Host: 127.0.0.1\r\nContent-Type: application/json\r\n"
            f"Accept: application/json, text/event-stream\r\nMCP-Protocol-Version: {era}\r\n"
            f"Authorization: Bearer {gateway.tokens[random.choice(GRANTS)]}\r\n"
        )

    async def open(self) -> None:
        self.reader, self.writer = await asyncio.open_connection("127.0.0.1", self.gateway.port)

    async def shake_hands(self) -> None:
        hello = {"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": HELLO}
        head, _ = await self.ask(self.request(json.dumps(hello)))
        if not (session := field(head, b"mcp-session-id")):
            raise ConnectionError("no session was opened")
        self.fields += f"Mcp-Session-Id: {session.decode()}\r\n"
        await self.ask(self.request('{"jsonrpc":"2.0","method":"notifications/initialized"}'))

    def request(self, body: str, fields: str = "", verb: str = "POST") -> bytes:
        head = f"{verb} /mcp/{self.server} HTTP/1.1\r\n{self.fields}{fields}"
        return f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode()

    def call(self, id: int, tool: str, arguments: str) -> bytes:
        params, fields = f'"name":"{tool}","arguments":{arguments}', ""
        if self.era == STATELESS:
            params += f',"_meta":{META}'
            fields = f"Mcp-Method: tools/call\r\nMcp-Name: {tool}\r\n"
        body = f'{{"jsonrpc":"2.0","id":{id},"method":"tools/call","params":{{{params}}}}}'
        return self.request(body, fields)

    async def ask(self, request: bytes) -> tuple[bytes, bytes]:
        self.writer.write(request)
        head, body = await self.reader.readuntil(b"\r\n\r\n"), b""
        if length := field(head, b"content-length"):
            return head, await self.reader.readexactly(int(length))
        while field(head, b"transfer-encoding"):
            length = int(await self.reader.readuntil(b"\r\n"), 16)
            body += (await self.reader.readexactly(length + 2))[:-2]
            if length == 0:
                break
        return head, body


def field(head: bytes, name: bytes) -> bytes:
    start = head.lower().find(b"\n%s:" % name)
    return head[start + len(name) + 2 :].partition(b"\r")[0].strip() if start > 0 else b""
