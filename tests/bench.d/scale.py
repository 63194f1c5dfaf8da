"""The HTTP gateway's time and memory, at a large size and at ten times that size.

Memory is the peak, less that of a gateway that has served one small call.
"""

import http.client
import itertools
import json
import resource
import socket
import subprocess
import tempfile
import threading
from collections.abc import Callable

from lib.load import ARGUMENTS, HEADERS, REPLY, call, load
from lib.programs import BINARY, Bench, Program, document, free_port

Measure = Callable[[Bench, int], tuple[float, Program]]


def cost_us(gateway: Program, body: str = call(), reply: str = REPLY) -> float:
    before = gateway.cpu_seconds()
    calls = load(gateway, 4, 3, body, reply=reply).calls
    return (gateway.cpu_seconds() - before) / calls * 1e6


def arguments(bench: Bench, size: int) -> tuple[float, Program]:
    gateway = bench.witgate(bench.server(REPLY), document(), "--state", "memory")
    return cost_us(gateway, call(arguments={**ARGUMENTS, "note": "x" * size})), gateway


def replies(bench: Bench, size: int) -> tuple[float, Program]:
    reply, path = REPLY.replace("done", "x" * size), bench.folder / "reply.json"
    path.write_text(reply)
    # nginx serves a file only to a GET, which an error page becomes.
    where = f"root {bench.folder}; default_type application/json;"
    server = bench.nginx(f"{where} try_files /{path.name} =404; error_page 405 =200 /again;")
    gateway = bench.witgate(server, document(), "--state", "memory")
    return cost_us(gateway, reply=reply), gateway


def post(connection: http.client.HTTPConnection, path: str, body: str, token: str = "") -> None:
    signed = {"Authorization": f"Bearer {token}"} if token else {}
    connection.request("POST", path, body, HEADERS | signed)
    assert connection.getresponse().read().decode() == REPLY


def in_turn(gateway: Program, path: str, requests: list[tuple[str, str]]) -> float:
    """The CPU time for a call, once each of these bodies and tokens has been seen."""
    connection = http.client.HTTPConnection("127.0.0.1", gateway.port)
    for request in requests:
        post(connection, path, *request)
    before, count = gateway.cpu_seconds(), 20_000
    for request in itertools.islice(itertools.cycle(requests), count):
        post(connection, path, *request)
    return (gateway.cpu_seconds() - before) / count * 1e6


def counters(bench: Bench, size: int) -> tuple[float, Program]:
    policy = json.loads(document(metered=True))
    policy["tools"]["tool_7"]["limits"][0]["per"] = "args.note"
    state = bench.folder / "ledger.db"
    gateway = bench.witgate(bench.server(REPLY), json.dumps(policy), "--state", state)
    bodies = [call(arguments={**ARGUMENTS, "note": str(number)}) for number in range(size)]
    return in_turn(gateway, "/mcp", [(body, "") for body in bodies]), gateway


def grants(bench: Bench, size: int) -> tuple[float, Program]:
    """Each has a token and a chain of its own."""
    port, config, names = free_port(), bench.folder / "witgate.toml", range(size)
    (bench.folder / "policy.json").write_text(document())
    config.write_text(
        f'listen = "{port}"\nstate = "ledger.db"\naudit = "audit.jsonl"\n'
        f'[servers.bench]\nurl = "{bench.server(REPLY).url}"\n'
        + "".join(f'[grants.g{name}]\npolicies = ["policy.json"]\n' for name in names)
    )
    create = [
        BINARY,
        "grant",
        "create",
        "--server",
        "bench",
        "--state",
        f"{bench.folder}/ledger.db",
    ]
    tokens = [
        subprocess.check_output([*create, f"g{name}"], text=True, stderr=subprocess.DEVNULL)
        for name in names
    ]
    gateway = bench.start(port, BINARY, "serve", "-c", config)
    return in_turn(gateway, "/mcp/bench", [(call(), token.strip()) for token in tokens]), gateway


def streams(bench: Bench, size: int) -> tuple[float, Program]:
    """Calls while this many standing streams are open to the server."""
    listener, held = bench.enter_context(socket.create_server(("127.0.0.1", 0), backlog=64)), []

    def stand() -> None:
        for _ in range(size):
            held.append(bench.enter_context(listener.accept()[0]))
            held[-1].recv(4096)
            held[-1].sendall(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n: hi\n\n")

    threading.Thread(target=stand, daemon=True).start()
    server = bench.nginx(
        f"if ($request_method = POST) {{ return 200 '{REPLY}'; }} default_type application/json;"
        f"proxy_pass http://127.0.0.1:{listener.getsockname()[1]}; proxy_buffering off;"
    )
    gateway = bench.witgate(server, document(), "--state", "memory")
    for _ in range(size):
        client = bench.enter_context(socket.create_connection(("127.0.0.1", gateway.port)))
        client.sendall(b"GET /mcp HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert client.recv(4096).startswith(b"HTTP/1.1 200")
    return cost_us(gateway), gateway


ROWS: list[tuple[str, Measure, int]] = [
    ("bytes of arguments", arguments, 200_000),
    ("bytes of reply", replies, 200_000),
    ("live counters in SQLite", counters, 2_000),
    ("grants", grants, 200),
    ("open streams", streams, 300),
]


def run(measure: Measure, size: int) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder, Bench(folder) as bench:
        cost, gateway = measure(bench, size)
        return cost, gateway.megabytes("VmHWM")


def main() -> None:
    resource.setrlimit(
        resource.RLIMIT_NOFILE, (16_384, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    )
    # The first run fills the cache of machine code.
    floor = min(run(arguments, 1)[1] for _ in range(2))
    print(f"CPU for one call, and memory over {floor:.1f} MB")
    for title, measure, size in ROWS:
        (quick, less), (slow, more) = run(measure, size), run(measure, size * 10)
        time = f"{quick:6.0f} → {slow:6.0f} µs  {slow / quick:4.1f} x"
        print(f"{size:8,} {title:24} {time}  {less - floor:5.1f} → {more - floor:5.1f} MB")


if __name__ == "__main__":
    main()
