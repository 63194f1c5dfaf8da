"""The Python package as `tests/wheel` built it, with FastMCP and cpex."""

import importlib
import os
import re
import sys

import pytest

from .programs import ROOT, TARGET, TOOLS, need

WHEELS = TARGET / "wheel"
QUIET = {"FASTMCP_CHECK_FOR_UPDATES": "off", "FASTMCP_SHOW_SERVER_BANNER": "false"}


def _folders():
    return [need(WHEELS / "site"), need(TOOLS / "embedding")]


def environment():
    """What another Python needs to import them."""
    return {"PYTHONPATH": os.pathsep.join(_folders()), **QUIET}


def load(module):
    """Imports one of them here. Not while tests are collected, since that takes seconds."""
    os.environ.update(QUIET)
    sys.path.extend(folder for folder in _folders() if folder not in sys.path)
    return importlib.import_module(module)


def documented(page, language):
    """A page's first block of code in this language."""
    return re.search(f"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)[1]


@pytest.fixture
def gate(lab):
    """Makes gates that log to the lab's file, and closes them after the test."""
    made = []

    def make(policy, **options):
        made.append(load("witgate").Gate(lab.policy(policy), audit=lab.audit_file, **options))
        return made[-1]

    yield make
    for each in made:
        each.close()
