"""What the black-box tests share. The fixtures that start and stop things are in conftest.py."""

from .client import HANDSHAKE, STATELESS, Client, StdioClient, decision, text
from .gateway import Gateway, save, toml, witgate
from .http_client import HttpClient, fetch
from .mock import Mock, said, tool
from .programs import BINARY, ROOT, TOOLS, need
from .waiting import DEADLINE, alive, free_port, wait_until

ERAS = [HANDSHAKE, STATELESS]
ALLOW_ALL = {"version": "1", "default": "allow"}

__all__ = [
    "ALLOW_ALL",
    "BINARY",
    "DEADLINE",
    "ERAS",
    "HANDSHAKE",
    "ROOT",
    "STATELESS",
    "TOOLS",
    "Client",
    "Gateway",
    "HttpClient",
    "Mock",
    "StdioClient",
    "alive",
    "decision",
    "fetch",
    "free_port",
    "need",
    "said",
    "save",
    "text",
    "toml",
    "tool",
    "wait_until",
    "witgate",
]
