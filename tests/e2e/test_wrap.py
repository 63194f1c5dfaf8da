"""`witgate wrap` and `witgate unwrap`, and the entries that they write."""

import json
from pathlib import Path

import pytest

from support import ALLOW_ALL, BINARY, StdioClient, decision, save, servers, text, witgate

COMMENTED = """\ufeff{\r
  // mine\r
  "mcpServers": {\r
    "a": {"command": "srv", "args": ["x",]}, /* é */\r
    "b": {"command": "srv"},\r
  },\r
}\r
"""


def start(lab, entry):
    """Starts an entry as a client would."""
    assert Path(entry["command"]).name == Path(BINARY).resolve().name
    return StdioClient(lab.start(*entry["args"], env=entry.get("env")).process).open()


def test_scan_pin_and_wrap_guard_every_server_of_a_client(lab):
    note, remote = save(lab.folder / "note.txt", "kept"), lab.mock("http")
    command, *args = servers.filesystem(lab.folder)
    entries = {
        "my files": {"command": command, "args": args},
        "shop": {"type": "http", "url": remote.url, "headers": {"X-Api-Key": "SECRET"}},
    }
    home = lab.folder / "home"
    (home / ".cursor").mkdir(parents=True)
    config = save(home / ".cursor/mcp.json", {"mcpServers": entries})
    original = config.read_bytes()
    there = {"cwd": home, "env": {"HOME": str(home)}}
    witgate("scan", "--config", "cursor", "--yes", "-o", "policies", **there)
    witgate("pin", "--config", "cursor", "--yes", "--lock", "tools.lock", **there)
    witgate("wrap", "cursor", "--policies", "policies", "--lock", "tools.lock", **there)

    wrapped = json.loads(config.read_text())["mcpServers"]
    files, shop = start(lab, wrapped["my files"]), start(lab, wrapped["shop"])
    assert text(files.call("read_text_file", {"path": str(note)})) == "kept"
    assert decision(files.call("write_file", {"path": str(note), "content": ""}))
    assert decision(shop.call("wipe")) and not decision(shop.call("echo"))
    assert [call.headers["X-Api-Key"] for call in remote.calls] == ["SECRET"]
    assert "SECRET" not in str(wrapped["shop"]["args"])

    # It looks behind witgate, so it still sees the tools that the policies hide.
    witgate("pin", "--config", "cursor", "--yes", "--lock", "tools.lock", "--check", **there)
    witgate("unwrap", "cursor", **there)
    assert config.read_bytes() == original


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le"])
def test_wrap_keeps_a_backup_the_link_and_the_mode_and_twice_is_once(lab, encoding):
    original, policy = COMMENTED.encode(encoding), lab.policy(ALLOW_ALL)
    real, link = save(lab.folder / "real.json", original), lab.folder / "mcp.json"
    real.chmod(0o640)
    link.symlink_to(real)
    witgate("wrap", link, "-p", policy)
    once = real.read_bytes()
    assert "/* é */\r\n" in once.decode(encoding) and once.decode(encoding).count(str(policy)) == 2
    assert "a: wrapped already" in witgate("wrap", link, "-p", policy).stdout
    [backup] = lab.folder.glob("*backup*")
    assert (real.read_bytes(), backup.read_bytes()) == (once, original)
    assert link.is_symlink() and {file.stat().st_mode & 0o777 for file in (real, backup)} == {0o640}

    witgate("unwrap", link, "--name", "a")
    assert real.read_bytes().decode(encoding).count(str(policy)) == 1
    witgate("unwrap", link)
    assert real.read_bytes() == backup.read_bytes() == original


@pytest.mark.parametrize(
    ("content", "flags", "cause"),
    [
        ('{"mcpServers": {"a": {"command": "srv"}', ["-p", "good.json"], "not JSON"),
        ('{"other": 1}', ["-p", "good.json"], "no server under"),
        (COMMENTED, ["-p", "bad.json"], "bad.json does not load"),
        (COMMENTED, ["-p", "good.json", "--name", "c"], "no server called `c`"),
        (COMMENTED, ["-p", "good.json", "--lock", "none.lock"], "there is no none.lock"),
        (COMMENTED, ["--policies", "empty"], "a was not wrapped: cannot read empty/a.yaml"),
    ],
)
def test_what_cannot_be_wrapped_is_left_as_it_was(lab, content, flags, cause):
    config = save(lab.folder / "mcp.json", content)
    save(lab.folder / "good.json", ALLOW_ALL)
    save(lab.folder / "bad.json", {"defualt": "deny"})
    assert cause in witgate("wrap", config, *flags, cwd=lab.folder, status=1).stderr
    assert config.read_bytes() == content.encode() and not list(lab.folder.glob("*backup*"))


def test_a_dry_run_prints_the_file_and_changes_nothing(lab):
    config = save(lab.folder / "mcp.json", {"servers": {"a": {"command": "srv"}}})
    original = config.read_bytes()
    printed = witgate("wrap", config, "-p", lab.policy(ALLOW_ALL), "--dry-run").stdout
    assert json.loads(printed)["servers"]["a"]["args"][-2:] == ["--", "srv"]
    assert config.read_bytes() == original
