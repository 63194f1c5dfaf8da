"""The soak, at a size that takes seconds."""

import os
import subprocess

from support import BINARY, ROOT, need


def soak(tmp_path, *arguments):
    need("redis-server")
    env = os.environ | {"WITGATE_BIN": BINARY, "TMPDIR": str(tmp_path)}
    return subprocess.run(
        [ROOT / "tests/soak", *arguments], env=env, capture_output=True, text=True
    )


def test_limits_and_the_audit_log_hold_through_every_fault(tmp_path):
    done = soak(tmp_path, "6000")
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_soak_fails_on_a_redis_that_forgets(tmp_path):
    done = soak(tmp_path, "4000", "--redis=--appendonly no")
    assert done.returncode == 1, done.stdout + done.stderr
    assert "accounts spent past the limit, such as ('redis-" in done.stdout
