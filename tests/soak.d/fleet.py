"""What the soak runs: two servers, and two gateways on each of SQLite and Redis."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

BINARY = str(Path(os.environ["WITGATE_BIN"]).absolute())
SERVER = [sys.executable, "-IS", str(Path(__file__).with_name("server.py").absolute())]
LEDGERS = ["sqlite", "redis"]
GRANTS = ["ann", "bob", "eve"]
# What one account may spend through one ledger.
LIMIT = 100
PATIENCE = 120

CONFIG = """
listen = "127.0.0.1:{port}"
state = "{state}"
audit = "{ledger}.jsonl"
limits = {{ idle_seconds = 2, audit_bytes = 4000000, audit_files = 100000 }}
servers.web = {{ url = "http://127.0.0.1:{web}/mcp", policies = ["policy.json"] }}
servers.child = {{ command = {child}, policies = ["policy.json"] }}
"""


def policy(version: int) -> str:
    """Every version has the same limit. Every other one reviews replies."""
    limit = {"counter": "spend", "window": "day", "sliding": True, "scope": "global", "max": LIMIT}
    pay = {"limits": [limit | {"per": "args.account", "increment_from": "args.amount"}]}
    rules = {"version": "1", "description": f"version {version}", "default": "deny"}
    rules |= {"all_tools": {"redact": [r"sk_live_\w+"]}} if version % 2 else {}
    return json.dumps(rules | {"tools": {"echo": {}, "crash": {}, "pay": pay}})


class Program:
    """It listens on a port of its own, the same one after each restart."""

    def __init__(self, name: str, folder: Path):
        self.name, self.folder, self.log = name, folder, folder / f"{name}.log"
        self.command: list[str] = []
        self.process: subprocess.Popen[bytes] | None = None
        # While this is bound, no other socket is given the port by chance.
        self._claim = socket.socket()
        self._claim.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._claim.bind(("127.0.0.1", 0))
        self.port = self._claim.getsockname()[1]

    def start(self) -> None:
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self.command, cwd=self.folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        deadline = time.monotonic() + PATIENCE
        while self.process.poll() is None and time.monotonic() < deadline:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self.port)) == 0:
                    return
            time.sleep(0.02)
        raise RuntimeError(f"{self.name} did not start; see {self.log}")

    def kill(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()

    def restart(self) -> None:
        if self.process.poll() is not None:
            raise RuntimeError(f"{self.name} ended by itself; see {self.log}")
        self.kill()
        self.start()


class Gateway(Program):
    def __init__(self, ledger: str, role: str, folder: Path):
        super().__init__(f"{ledger}-{role}", folder)
        self.ledger = ledger
        self.tokens: dict[str, str] = {}


class Fleet:
    """A `steady` gateway is never killed, so that a leak has time to show."""

    def __init__(self, folder: Path, redis_flags: list[str]):
        self.folder, self.version = folder, 0
        self.web, self.redis = Program("web", folder), Program("redis", folder)
        self.web.command = [*SERVER, "tally", str(self.web.port)]
        place = ["--bind", "127.0.0.1", "--port", str(self.redis.port)]
        self.redis.command = ["redis-server", *place, "--save", "", *redis_flags]
        self.steady = [Gateway(ledger, "steady", folder) for ledger in LEDGERS]
        self.killed = [Gateway(ledger, "killed", folder) for ledger in LEDGERS]
        self.gateways = self.steady + self.killed
        self.programs = [*self.gateways, self.web, self.redis]

    def __enter__(self) -> "Fleet":
        try:
            self._start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def _start(self) -> None:
        self.swap()
        self.web.start()
        self.redis.start()
        states = {"sqlite": "state.db", "redis": f"redis://127.0.0.1:{self.redis.port}"}
        tokens = {ledger: self._grant(state) for ledger, state in states.items()}
        # So that a Redis with no other persistence comes back with the grants, and shows its loss.
        with socket.create_connection(("127.0.0.1", self.redis.port), PATIENCE) as redis:
            redis.sendall(b"SAVE\r\n")
            redis.recv(64)
        child = json.dumps([*SERVER, str(self.folder / "tally")])
        for gateway in self.gateways:
            config = self.folder / f"{gateway.name}.toml"
            own = {"port": gateway.port, "ledger": gateway.ledger, "state": states[gateway.ledger]}
            config.write_text(CONFIG.format(**own, web=self.web.port, child=child))
            gateway.command = [BINARY, "serve", "-c", str(config)]
            gateway.tokens = tokens[gateway.ledger]
            gateway.start()

    def _grant(self, state: str) -> dict[str, str]:
        def create(name: str) -> str:
            command = [BINARY, "grant", "create", name, "--server", "*", "--state", state]
            done = subprocess.run(command, cwd=self.folder, capture_output=True, check=True)
            return done.stdout.decode().strip()

        return {name: create(name) for name in GRANTS}

    def swap(self) -> None:
        self.version += 1
        draft = self.folder / "draft"
        draft.write_text(policy(self.version))
        draft.replace(self.folder / "policy.json")

    def casualties(self) -> list[str]:
        ended = [it.name for it in self.programs if it.process.poll() is not None]
        panicked = [it.name for it in self.gateways if b"panicked at" in it.log.read_bytes()]
        return [f"{it} ended by itself" for it in ended] + [f"{it} panicked" for it in panicked]

    def __exit__(self, *_: object) -> None:
        for program in self.programs:
            program.kill()
