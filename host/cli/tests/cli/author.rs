//! `new`, `test`, `inspect` and `keygen`, and `build` as far as it needs no compiler.
//! `tests/e2e/test_authoring.py` builds real modules.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;

const POLICY: &str = r#"
version: "1"
name: shop
default: deny
hide: [wipe]
tools:
  pay:
    deny_if: [{conditions: [{path: args.amount, op: gt, value: 100}], on_deny: Too much.}]
    limits: [{counter: calls, window: minute, max: 2}]
  apply: {set: {args.dry_run: true}}
  read: {redact: ["sk-[0-9]+"]}
"#;

struct Folder(tempfile::TempDir);

impl Folder {
    fn with(files: &[(&str, &str)]) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        for (name, text) in files {
            fs::create_dir_all(folder.path(name).parent().unwrap()).unwrap();
            fs::write(folder.path(name), text).unwrap();
        }
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Runs witgate with no other program in reach, and returns all that it printed.
    fn run(&self, arguments: &str, status: i32) -> String {
        let output = Command::new(env!("CARGO_BIN_EXE_witgate"))
            .args(arguments.split(' '))
            .current_dir(self.0.path())
            .env("PATH", self.path("bin"))
            .env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"))
            .output()
            .unwrap();
        let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!(output.status.code(), Some(status), "{printed}");
        printed
    }
}

#[track_caller]
fn assert_has(printed: &str, parts: &[&str]) {
    for part in parts {
        assert!(printed.contains(part), "no {part:?} in:\n{printed}");
    }
}

fn test_shop(cases: &str, status: i32) -> String {
    Folder::with(&[("policy.yaml", POLICY), ("cases.yaml", cases)]).run("test", status)
}

#[test]
fn cases_can_expect_every_part_of_a_decision() {
    let cases = r#"
- {name: lists, shows: {pay: true, wipe: false}}
- name: limits
  calls:
    - {tool: pay, arguments: {amount: 1}, time: 2026-03-02T10:00:59Z, repeat: 2, expect: allow}
    - {tool: pay, expect: {verdict: deny, rule: /tools/pay/limits/calls, policy: shop}}
    - {tool: pay, grant: other, expect: allow}
    - {tool: pay, time: 2026-03-02T10:01:00Z, expect: allow}
- name: counters start again
  calls: [{tool: pay, time: 2026-03-02T10:00:59Z, expect: allow}]
- name: messages, rewrites and replies
  calls:
    - {tool: pay, arguments: {amount: 101}, expect: {verdict: deny, message: Too much}}
    - {tool: apply, arguments: {n: 1.0}, expect: {verdict: allow, arguments: {dry_run: true, n: 1}}}
    - tool: read
      reply: {result: {content: [{type: text, text: key sk-1}]}}
      expect: {verdict: allow, reply_lacks: sk-1, reply_contains: [key]}
- {name: a typo, policy: {version: "1", defualt: deny}, load_error: defualt}
- name: a chain
  policy: [policy.yaml, {version: "1", default: deny}]
  calls: [{tool: pay, expect: {verdict: deny, policy: policy-2}}]
"#;
    assert_has(&test_shop(cases, 0), &["6 passed, 0 failed"]);
}

#[test]
fn each_expectation_fails_with_a_readable_difference() {
    let cases = r#"
- shows: {wipe: true}
- calls: [{tool: pay, arguments: {amount: 101}, expect: allow}]
- calls: [{tool: pay, repeat: 3, expect: allow}]
- calls: [{tool: wipe, expect: {verdict: deny, rule: (default deny)}}]
- calls: [{tool: pay, arguments: {amount: 101}, expect: {verdict: deny, message: Little, policy: x}}]
- calls:
    - tool: apply
      arguments: {ids: [9007199254740993]}
      expect: {verdict: allow, arguments: {ids: [9007199254740992]}}
- calls:
    - tool: read
      reply: {result: {content: [{type: text, text: "pw sk-1"}]}}
      expect: {verdict: allow, reply: {result: {content: []}}, reply_lacks: pw, reply_contains: sk-1}
- calls: [{tool: read, reply: {result: {content: []}}, expect: {verdict: allow, withheld: vault}}]
- load_error: broken
- {policy: gone.yaml, load_error: gone}
"#;
    assert_has(
        &test_shop(cases, 1),
        &[
            "0 passed, 10 failed",
            "wipe: expected shown, got hidden",
            "got deny by /tools/pay/deny_if/args.amount-gt: Too much.",
            "call 1 (3 of 3): pay {}",
            "expected deny by (default deny)",
            r#"message: expected "Little" in "Too much."#,
            r#"policy: expected "x", got "shop""#,
            "arguments.ids[0]: expected 9007199254740992, got 9007199254740993",
            "arguments.dry_run: expected nothing, got true",
            "reply.result.content[0]: expected nothing",
            r#"reply: expected no "pw""#,
            r#"reply: expected "sk-1""#,
            "expected the reply withheld by vault",
            "but it loaded",
        ],
    );
}

#[test]
fn a_case_file_that_would_check_less_than_it_seems_to_fails() {
    for (cases, cause) in [
        ("[]", "no cases"),
        ("cases: []", "no cases"),
        ("{version: 2, cases: [{shows: {pay: true}}]}", "version 2"),
        ("- {name: idle, calls: []}", "case `idle`: it checks nothing"),
        ("- calls: [{tool: pay}]", "call 1: it has no `expect`"),
        ("- calls: [{tool: pay, argumnets: {}, expect: allow}]", "did you mean `arguments`?"),
        ("- calls: [{tool: pay, expect: {verdict: allow, rul: x}}]", "did you mean `rule`?"),
        ("- calls: [{tool: pay, expect: alow}]", "not allow, deny or hold"),
        ("- calls: [{tool: pay, repeat: 0, expect: deny}]", "`repeat` must be"),
        ("- calls: [{tool: pay, time: noon, expect: allow}]", "time"),
        ("- calls: [{tool: pay, expect: {verdict: allow, reply_lacks: x}}]", "gives no `reply`"),
    ] {
        assert_has(&test_shop(cases, 1), &[cause, "0 passed, 1 failed"]);
    }
}

#[test]
fn a_path_without_cases_fails_even_beside_one_that_passes() {
    let cases = "- shows: {pay: true}";
    let folder = Folder::with(&[
        ("a/deep/shop.yaml", POLICY),
        ("a/deep/shop.cases.yaml", cases),
        ("a/node_modules/cases.yaml", "not ours"),
        ("b/policy.yaml", POLICY),
        ("c/cases.yaml", cases),
    ]);
    assert_has(&folder.run("test a a/deep/shop.yaml", 0), &["1 passed, 0 failed"]);
    assert_has(&folder.run("test a b missing", 1), &["no cases", "1 passed, 2 failed"]);
    assert_has(&folder.run("test c", 1), &["no policy"]);
    assert_has(&folder.run("test c -p b/policy.yaml", 0), &["1 passed"]);
}

#[test]
fn rules_that_no_case_reached_are_listed_for_a_document_and_its_component() {
    let cases = "- calls: [{tool: pay, arguments: {amount: 101}, expect: deny}]";
    let folder = Folder::with(&[("policy.yaml", POLICY), ("cases.yaml", cases)]);
    folder.run("compile policy.yaml -o built.wasm", 0);
    for command in ["test", "test -p built.wasm"] {
        let printed = folder.run(command, 0);
        assert_has(&printed, &["Rules that no case reached", ": /tools/pay/limits/calls"]);
        assert!(!printed.contains("args.amount-gt"), "{printed}");
    }
    assert_has(&folder.run("test --require-coverage", 1), &["1 passed, 1 failed"]);
}

#[test]
fn text_from_a_case_stays_text_in_the_terminal_and_in_junit() {
    let cases =
        r#"[{"name": "<a>&\"\u001b[2J", "shows": {"wipe": true}}, {"shows": {"pay": true}}]"#;
    let folder = Folder::with(&[("policy.yaml", POLICY), ("cases.json", cases)]);
    assert!(!folder.run("test --junit out.xml", 1).contains('\u{1b}'));
    assert_has(
        &folder.read("out.xml"),
        &[
            r#"<testsuites name="witgate" tests="2" failures="1">"#,
            r#"name="&lt;a&gt;&amp;&quot;\u{1b}[2J""#,
            r#"<failure message="wipe: expected shown, got hidden">"#,
        ],
    );
}

#[test]
fn a_case_file_saved_on_windows_reads_the_same() {
    let folder = Folder::with(&[("policy.yaml", POLICY)]);
    let cases = "\u{feff}[\r\n// é\r\n{\"name\": \"é\", \"shows\": {\"wipe\": false,},},\r\n]\r\n";
    let utf16: Vec<u8> = cases.encode_utf16().flat_map(u16::to_le_bytes).collect();
    fs::write(folder.path("cases.json"), utf16).unwrap();
    assert_has(&folder.run("test", 0), &["ok   é", "1 passed"]);
}

#[test]
fn inspect_shows_a_component_and_gives_back_its_source() {
    let folder = Folder::with(&[("policy.yaml", POLICY), ("junk.wasm", "\0asm\r\0\u{1}\0")]);
    folder.run("compile policy.yaml -o built.wasm", 0);
    let facts: Value = serde_json::from_str(&folder.run("inspect built.wasm --json", 0)).unwrap();
    let digest = witgate_runtime::digest(&fs::read(folder.path("built.wasm")).unwrap());
    assert_eq!((&facts["name"], &facts["digest"]), (&"shop".into(), &digest.as_str().into()));
    assert_eq!(facts["imports"], serde_json::json!(["witgate:policy/log@1.0.0"]));
    assert_has(&facts["requires"].to_string(), &["rewrites", "replies"]);
    assert_eq!(folder.run("inspect built.wasm --source", 0), POLICY);
    assert_has(&folder.run("inspect policy.yaml", 0), &[&digest, "hide: [wipe]"]);
    assert_eq!(facts["source_verified"], true);

    let mut altered = fs::read(folder.path("built.wasm")).unwrap();
    let at = altered.windows(10).position(|text| text == b"value: 100").unwrap();
    altered[at + 7] = b'9';
    fs::write(folder.path("altered.wasm"), altered).unwrap();
    assert_has(&folder.run("inspect altered.wasm", 0), &["does not compile to this component"]);
    assert_has(&folder.run("inspect junk.wasm", 1), &["not a witgate policy"]);
}

#[test]
fn new_overwrites_nothing() {
    let folder = Folder::with(&[("a/cases.yaml", "mine"), ("b/policy.js", "mine")]);
    assert_has(&folder.run("new a --lang python", 1), &["a/cases.yaml exists already"]);
    assert_has(&folder.run("new b --lang python", 1), &["b/policy.js exists already"]);
    assert_eq!(folder.read("a/cases.yaml"), "mine");
    assert_eq!(fs::read_dir(folder.path("a")).unwrap().count(), 1);
    folder.run("new c", 2);
}

#[test]
fn a_folders_name_cannot_break_the_template() {
    let folder = Folder::with(&[]);
    assert_has(&folder.run("new 2\"My$Rule --lang rust", 0), &["test '2\"My$Rule'"]);
    assert_has(&folder.read("2\"My$Rule/Cargo.toml"), &[r#"name = "policy-2-my-rule""#]);
}

#[test]
fn updating_the_sdk_touches_only_the_sdk() {
    let folder = Folder::with(&[]);
    folder.run("new p --lang python", 0);
    let original = folder.read("p/witgate_guest/_call.py");
    for file in ["p/policy.py", "p/witgate_guest/_call.py", "p/witgate_guest/_old.py"] {
        fs::write(folder.path(file), "edited").unwrap();
    }
    folder.run("new p --update-sdk", 0);
    assert_eq!(folder.read("p/witgate_guest/_call.py"), original);
    assert_eq!(folder.read("p/policy.py"), "edited");
    assert!(!folder.path("p/witgate_guest/_old.py").exists());
}

#[test]
fn a_missing_tool_is_named_with_its_install_command_and_the_output_stays() {
    let folder = Folder::with(&[("live.wasm", "old")]);
    for (language, install) in [
        ("rust", "rustup target add wasm32-unknown-unknown"),
        ("python", "pip install componentize-py=="),
        ("js", "npm install --global @bytecodealliance/jco@"),
    ] {
        folder.run(&format!("new {language} --lang {language}"), 0);
        assert_has(&folder.run(&format!("build {language} -o live.wasm"), 1), &[install]);
        assert_has(&folder.run(&format!("test {language}"), 1), &[install]);
    }
    assert_eq!(folder.read("live.wasm"), "old");
    assert_has(&folder.run("build js -o js/policy.js", 1), &["no place for a component"]);
    assert_has(&folder.run("build .", 1), &["`witgate new` starts a module"]);
}

#[test]
fn a_private_key_is_for_its_owner_and_is_never_replaced() {
    let folder = Folder::with(&[]);
    folder.run("keygen v1.2", 0);
    let key = folder.read("v1.2.key");
    assert_eq!(folder.path("v1.2.key").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_has(&folder.run("keygen v1.2", 1), &["exists already"]);
    assert_eq!(folder.read("v1.2.key"), key);
}
