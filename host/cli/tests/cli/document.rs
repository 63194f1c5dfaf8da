//! `check` and `compile`.

use std::fs;
use std::process::Command;

use tempfile::TempDir;

const GOOD: &str = "version: 1\ndefault: deny\n";

fn folder(files: &[(&str, &str)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    files.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
    folder
}

/// The exit code, standard output and standard error.
fn witgate(folder: &TempDir, arguments: &str) -> (i32, String, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_witgate"));
    command.env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
    let output = command.args(arguments.split(' ')).current_dir(folder).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

#[test]
fn check_reports_on_every_file_and_fails_if_any_does() {
    let folder = folder(&[
        ("good.yaml", GOOD),
        ("bad.yaml", "version: 1\ndefualt: deny"),
        ("empty.json", ""),
    ]);
    assert_eq!(witgate(&folder, "check good.yaml"), (0, "good.yaml: ok\n".into(), String::new()));
    let (code, out, err) = witgate(&folder, "check bad.yaml missing.yaml empty.json good.yaml");
    assert_eq!((code, out.as_str()), (1, "good.yaml: ok\n"));
    for said in
        ["bad.yaml:2:1", "did you mean `default`?", "cannot read missing.yaml", "the file is empty"]
    {
        assert!(err.contains(said), "{err}");
    }
    assert_eq!(witgate(&folder, "check").0, 2);
}

#[test]
fn warnings_fail_a_check_only_under_strict() {
    let folder = folder(&[("old.yaml", "tools: {a: {rules: []}}")]);
    let (code, out, err) = witgate(&folder, "check old.yaml");
    assert_eq!((code, out.as_str()), (0, "old.yaml: ok, with 1 warning\n"));
    assert!(err.starts_with("warning: "), "{err}");
    assert_eq!(witgate(&folder, "check --strict old.yaml").0, 1);
}

#[test]
fn a_compiled_document_is_told_by_its_content_and_loaded() {
    let folder =
        folder(&[("p.yaml", GOOD), ("cut.wasm", "\0asm\x0d\0\x01\0\x01"), ("s.yaml", "a: 1")]);
    assert_eq!(witgate(&folder, "compile p.yaml -o out.json").0, 0);
    assert_eq!(witgate(&folder, "check out.json").1, "out.json: ok, the policy `out`\n");
    for (arguments, cause) in [
        ("check cut.wasm", "cut.wasm: "),
        ("check out.json --settings s.yaml", "takes no settings"),
        ("compile out.json -o again.wasm", "WebAssembly already"),
    ] {
        let (code, _, err) = witgate(&folder, arguments);
        assert!(code == 1 && err.contains(cause), "{err}");
    }
}

#[test]
fn a_failed_compile_overwrites_nothing() {
    let folder =
        folder(&[("p.yaml", GOOD), ("bad.yaml", "version: 2"), ("out.wasm", "the last good one")]);
    assert_eq!(witgate(&folder, "compile bad.yaml -o out.wasm").0, 1);
    assert_eq!(witgate(&folder, "compile p.yaml -o ./p.yaml").0, 1);
    assert!(
        witgate(&folder, "compile p.yaml -o none/out.wasm")
            .2
            .contains("cannot write none/out.wasm")
    );
    let kept =
        ["out.wasm", "p.yaml"].map(|name| fs::read_to_string(folder.path().join(name)).unwrap());
    assert_eq!(kept, ["the last good one", GOOD]);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 3);
}

#[test]
fn a_configuration_is_checked_with_its_policies() {
    let config = "[servers.files]\ncommand = [\"true\"]\npolicies = [\"p.yaml\"]\n";
    let good = folder(&[("witgate.toml", config), ("p.yaml", GOOD)]);
    let (code, out, err) = witgate(&good, "check witgate.toml");
    assert!(code == 0 && out.contains("server files: policy p sha256:"), "{out}{err}");
    let bad = folder(&[("witgate.toml", config), ("p.yaml", "version: 1\ndefualt: deny")]);
    let (code, _, err) = witgate(&bad, "check witgate.toml");
    assert!(code == 1 && err.contains("\n2 │ defualt: deny\n"), "{err}");
}

#[test]
fn a_precompiled_policy_is_written_from_either_form_and_never_run() {
    let folder = folder(&[("p.yaml", GOOD)]);
    let said = witgate(&folder, "compile p.yaml -o p.wasm").1;
    let digest = said.rsplit(' ').next().unwrap();
    for source in ["p.yaml", "p.wasm"] {
        let (code, out, err) = witgate(&folder, &format!("compile --precompile {source} -o code"));
        assert!(code == 0 && out.ends_with(&format!("machine code for {digest}")), "{out}{err}");
    }
    for arguments in ["check code", "eval -p code", "inspect code", "compile code -o again"] {
        let (code, _, err) = witgate(&folder, arguments);
        assert!(code == 1 && err.contains("precompiled machine code"), "{arguments}: {err}");
    }
}
