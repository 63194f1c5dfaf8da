"""Where the binary and the outside programs are."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]
TOOLS = Path(os.environ.get("WITGATE_TOOLS") or Path.home() / ".cache/witgate-tools")
TARGET = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")
BINARY = str(Path(os.environ.get("WITGATE_BIN") or TARGET / "debug/witgate").absolute())

_FOLDERS = ["python/bin", "node/node_modules/.bin", "redis/bin"]


def need(program):
    """The path of a program, or of a `Path`. If it is missing the test skips, or fails in CI."""
    if isinstance(program, Path):
        found = str(program) if program.exists() else None
    else:
        folders = [os.environ["PATH"], *(str(TOOLS / folder) for folder in _FOLDERS)]
        found = shutil.which(program, path=os.pathsep.join(folders))
    if found is None:
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop(f"{program} is missing; tests/run installs it")
    return found
