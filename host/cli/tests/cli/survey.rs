//! `scan`, `catalog` and `pin` on saved tool lists. Running servers are in `tests/e2e`.

use std::fs;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;
use witgate_gateway::{Lock, PinState};

struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    /// Standard output and standard error.
    #[track_caller]
    fn witgate(&self, status: i32, arguments: &str) -> (String, String) {
        let mut command = Command::new(env!("CARGO_BIN_EXE_witgate"));
        command.args(arguments.split(' ')).current_dir(self.0.path()).stdin(Stdio::null());
        let output = command.env("WITGATE_CATALOG", "catalog.db").output().unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        assert_eq!(output.status.code(), Some(status), "{out}{err}");
        (out, err)
    }

    #[track_caller]
    fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.witgate(0, arguments).0).unwrap()
    }
}

fn list(names: &[&str]) -> String {
    json!({"tools": Vec::from_iter(names.iter().map(|name| json!({"name": name})))}).to_string()
}

#[test]
fn no_tool_name_can_widen_or_break_the_written_policy() {
    let long = "add_".repeat(400);
    let names = [
        "*",
        "get_*",
        "",
        "true",
        "null",
        "1",
        "get: {}\ndefault: allow",
        "add \"it\" #'",
        "add/é😀\\",
        "wipe\n  - x",
        "add\u{85}\u{2028}x",
        "<<",
        "shared/add",
        &long,
    ];
    let folder = Folder::new();
    folder.write("tools.json", list(&names));
    let policy = folder.json("scan --tools tools.json --json -o p.yaml")["policy"].clone();
    folder.witgate(0, "scan --tools tools.json -o p.json");
    for file in ["p.yaml", "p.json"] {
        let read = witgate_compiler::to_json(folder.read(file).as_bytes(), file).unwrap();
        assert_eq!(serde_json::from_str::<Value>(&read).unwrap(), policy);
    }
    let named =
        policy["tools"].as_object().unwrap().len() + policy["hide"].as_array().unwrap().len();
    assert_eq!(named, names.len() - 3, "all but the patterns and the empty name");
    assert!(!policy.to_string().contains('*'));
}

#[test]
fn the_rule_given_for_each_signal_loads() {
    let inner = json!({"properties": {"code": {}, "sql": {}, "urls": {"type": "array"}, "path": {}, "html": {}, "password": {}, "a[].b": {"format": "uri"}}});
    let properties = json!({"steps": {"type": "array", "items": inner}, "map": {"additionalProperties": inner}, "x y": inner});
    let tool = json!({"name": "admin_bulk_add", "description": "\u{200b}", "inputSchema": {"properties": properties}});
    let folder = Folder::new();
    folder.write("tools.json", json!([tool]).to_string());
    let signals = folder.json("scan --tools tools.json --json")["tools"][0]["signals"].clone();
    assert_eq!(signals.as_array().unwrap().len(), 3 * 7 + 4);
    for signal in signals.as_array().unwrap() {
        let policy = json!({"version": "1", "default": "deny", "tools": {"t": signal["rule"]}});
        let compiled = witgate_compiler::compile(policy.to_string().as_bytes(), "rule");
        assert_eq!(compiled.err().map(|faults| faults.to_string()), None);
    }
}

#[test]
fn the_suggested_rules_close_their_risks_once_uncommented() {
    let schema =
        json!({"properties": {"url": {}, "path": {}, "password": {}}, "required": ["url"]});
    let folder = Folder::new();
    folder.write("tools.json", json!([{"name": "get", "inputSchema": schema}]).to_string());
    folder.witgate(0, "scan --tools tools.json -o p.yaml");
    let written = folder.read("p.yaml");
    folder.write(
        "p.yaml",
        written.replace("get: {}", "get:").replace("    # ", "    ").replace("Risk", "#"),
    );
    let calls = [
        (json!({"url": "https://example.com"}), "allow"),
        (json!({"url": "https://example.com", "path": "/path/to/project/a"}), "allow"),
        (json!({"url": "https://example.org"}), "deny"),
        (json!({"url": "https://example.com", "path": "/path/to/project/../a"}), "deny"),
        (json!({"url": "https://example.com", "password": "x"}), "deny"),
    ];
    let calls = calls.map(
        |(arguments, verdict)| json!({"tool": "get", "arguments": arguments, "expect": verdict}),
    );
    folder.write("cases.json", json!([{"name": "suggested", "calls": calls}]).to_string());
    folder.witgate(0, "test cases.json -p p.yaml");
}

#[test]
fn a_policy_file_is_replaced_only_by_force() {
    let folder = Folder::new();
    folder.write("tools.json", list(&["get"]));
    folder.write("p.yaml", "mine");
    assert!(
        folder.witgate(1, "scan --tools tools.json -o p.yaml --yes").1.contains("p.yaml exists")
    );
    assert_eq!(folder.read("p.yaml"), "mine");
    folder.witgate(0, "scan --tools tools.json -o p.yaml --force");
    assert!(folder.read("p.yaml").contains("  # Read: the name has the verb `get`\n  get: {}\n"));
}

#[test]
fn a_list_reads_the_same_however_it_was_saved() {
    let folder = Folder::new();
    let plain = list(&["get", "añadir"]);
    let commented = format!("\u{feff}// mine\r\n{}", plain.replace("}]", "},\r\n]"));
    let wide: Vec<_> = commented.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let records = [plain.as_bytes(), commented.as_bytes(), &wide].map(|bytes| {
        folder.write("tools.json", bytes);
        folder.json("scan --tools tools.json --json")
    });
    assert_eq!([&records[1], &records[2]], [&records[0]; 2]);
}

#[test]
fn an_import_names_each_malformed_list_and_takes_the_rest() {
    let folder = Folder::new();
    folder.write("lists/a.json", list(&["get_shelf"]));
    folder.write("lists/cut.json", "{\n\"tools\": [{");
    folder.write("lists/group/b/tools.json", list(&["wipe_shelf"]));
    folder.write("lists/notes.txt", "not a list");
    let line = |name| format!(r#"{{"name": "{name}", "tools": [{{"name": "add_shelf"}}]}}"#);
    folder.write(
        "lists/more.jsonl",
        [line("c"), "[".into(), "".into(), line("a"), line("d")].join("\r\n"),
    );
    let (out, err) = folder.witgate(1, "catalog add lists missing.json");
    assert_eq!(out, "4 servers, 4 tools: 4 added, 0 changed, 0 unchanged, 4 failed\n");
    for named in [
        "lists/cut.json: line 2",
        "more.jsonl:2: not JSON",
        "more.jsonl:4: an earlier list",
        "missing.json",
    ] {
        assert!(err.contains(named), "{named} in {err}");
    }
    let hits = folder.json("catalog search shelf --json");
    let servers: Vec<_> = hits.as_array().unwrap().iter().map(|hit| &hit["server"]).collect();
    assert_eq!(servers, ["a", "group/b", "c", "d"]);
}

#[test]
fn a_recheck_reports_what_changed_once_and_show_remembers_it() {
    let folder = Folder::new();
    folder.write("a.json", list(&["get"]));
    folder.write("more.jsonl", r#"{"server": "b", "tools": []}"#);
    folder.witgate(0, "catalog add a.json more.jsonl");
    folder.witgate(0, "catalog recheck");
    folder.write("a.json", list(&["get", "wipe"]));
    let (out, _) = folder.witgate(1, "catalog recheck");
    assert!(
        out.starts_with("a changed:\n  ~ grade: A -> C\n  + wipe: new, Destructive\n"),
        "{out}"
    );
    folder.witgate(0, "catalog recheck a b");
    let record = folder.json("catalog show a --json");
    assert_eq!(
        (&record["policy"]["hide"], &record["history"][0]["changes"][1]["tool"]),
        (&json!(["wipe"]), &json!("wipe"))
    );

    folder.write("a.json", "{");
    folder.write("more.jsonl", "");
    assert!(folder.witgate(1, "catalog recheck").1.contains("no longer has its list"));
    assert_eq!(folder.json("catalog show a --json"), record);
}

#[test]
fn a_pin_changes_with_any_field_and_not_with_spelling() {
    let folder = Folder::new();
    let pinned = r#"{"name":"a","description":"x\u200b","inputSchema":{"type":"object","maximum":9007199254740993.0}}"#;
    folder.write("s.json", format!("[{pinned}]"));
    folder.witgate(0, "pin --lock lock.json --tools s.json --yes");
    let text = folder.read("lock.json");
    assert!(text.contains("\n        \"description\": \"x\\u200b\",\n"), "{text}");
    let lock =
        Lock::parse(format!("\u{feff}// reviewed\r\n{}", text.replace('\n', "\r\n")).as_bytes())
            .unwrap();
    let respelled = r#"{"inputSchema": {"maximum": 9007199254740993, "type": "object"}, "description": "\u0078\u200b", "name": "a"}"#;
    assert_eq!(lock.check("s", "a", respelled), PinState::Pinned);
    for (old, new) in [
        ("\\u200b", ""),
        ("993", "992"),
        ("{\"name", "{\"title\":\"\",\"name"),
        ("{\"name", "{\"description\":\"y\",\"name"),
        ("}}", "}"),
    ] {
        assert_eq!(lock.check("s", "a", &pinned.replace(old, new)), PinState::Changed, "{new}");
    }
    assert_eq!([lock.check("s", "b", pinned), lock.check("t", "a", pinned)], [PinState::New; 2]);
}

#[test]
fn a_lock_that_cannot_be_read_is_left_alone() {
    let folder = Folder::new();
    folder.write("s.json", list(&["get"]));
    for (text, fault) in [
        (r#"{"version": 2}"#, "has version 2"),
        (r#"{"version": 1, "servers": {"s": []}}"#, "`s` must be an object"),
        ("{\n<<<<<<< HEAD", "line 2"),
    ] {
        folder.write("lock.json", text);
        assert!(folder.witgate(1, "pin --lock lock.json --tools s.json --yes").1.contains(fault));
        assert_eq!(folder.read("lock.json"), text);
    }
}
