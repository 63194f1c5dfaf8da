"""An MCP server that writes each call down before it answers: server.py TALLY [PORT]

It speaks stdio, or HTTP if it has a port. The tool `crash` ends it.
"""

import json
import os
import sys

TALLY = os.open(sys.argv[1], os.O_WRONLY | os.O_APPEND | os.O_CREAT)
GREETING = {
    "protocolVersion": "2025-11-25",
    "capabilities": {"tools": {}},
    "serverInfo": {"name": "soak", "version": "1"},
}
TOOLS = [{"name": name, "inputSchema": {"type": "object"}} for name in ("echo", "pay", "wipe")]


def answer(message: dict) -> bytes:
    if "id" not in message or "method" not in message:
        return b""
    if message["method"] == "tools/call":
        tool, arguments = message["params"]["name"], message["params"]["arguments"]
        # A line cut off by a kill must not spoil the next one.
        os.write(TALLY, f"\n{tool} {json.dumps(arguments)};".encode())
        if tool == "crash":
            os._exit(1)
        result = {"content": [{"type": "text", "text": f"ran {arguments['n']} with sk_live_1"}]}
    else:
        result = GREETING if message["method"] == "initialize" else {"tools": TOOLS}
    result = {"resultType": "complete", **result}
    return json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}).encode()


def respond(message: dict) -> bytes:
    head, body = b"HTTP/1.1 200 OK\r\nContent-Type: application/json", answer(message)
    if not body:
        head = b"HTTP/1.1 202 Accepted"
    elif message["method"] == "initialize":
        head += b"\r\nMcp-Session-Id: " + os.urandom(8).hex().encode()
    elif message["params"].get("arguments", {}).get("n", 1) % 5 == 0:
        head, body = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream", b"data: %s\n\n" % body
    return b"%s\r\nContent-Length: %d\r\n\r\n%s" % (head, len(body), body)


def serve_http(port: int) -> None:
    # Here, because a child starts several times faster without it.
    import asyncio

    class Connection(asyncio.Protocol):
        def connection_made(self, transport):
            self.transport, self.unread = transport, b""

        def data_received(self, data):
            self.unread += data
            head, whole, body = self.unread.partition(b"\r\n\r\n")
            field = head.lower().partition(b"\ncontent-length:")[2].partition(b"\r")[0]
            if whole and len(body) >= (length := int(field or 0)):
                self.unread = body[length:]
                self.transport.write(respond(json.loads(body[:length] or b"{}")))

    loop = asyncio.new_event_loop()
    loop.run_until_complete(loop.create_server(Connection, "127.0.0.1", port))
    loop.run_forever()


if len(sys.argv) > 2:
    serve_http(int(sys.argv[2]))
for line in sys.stdin.buffer:
    if reply := answer(json.loads(line)):
        os.write(1, reply + b"\n")
