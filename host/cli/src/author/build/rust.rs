//! A Rust module: cargo makes a core module, and wit-component wraps it.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};
use serde::Deserialize;

use super::tool::Tool;

const TARGET: &str = "wasm32-unknown-unknown";
const CARGO: Tool = Tool {
    name: "cargo",
    local: None,
    install: "rustup (https://rustup.rs), then `rustup target add wasm32-unknown-unknown`",
};

/// A `compiler-artifact` message. Cargo's others lack these fields.
#[derive(Deserialize)]
struct Artifact {
    manifest_path: PathBuf,
    filenames: Vec<PathBuf>,
}

pub fn build(dir: &Path) -> Result<Vec<u8>> {
    if lacks_target(dir) {
        bail!("this Rust cannot build WebAssembly yet. Add that with: rustup target add {TARGET}");
    }
    let mut command = CARGO.command(dir);
    command.args(["rustc", "--release", "--lib", "--target", TARGET]);
    command.arg("--message-format=json-render-diagnostics").stdout(Stdio::piped());
    // To cargo, two modules of one name that share a target folder are one package, and it would
    // hand over the other's build as fresh. A flag that differs by folder makes it tell them apart.
    let folder = BuildHasherDefault::<DefaultHasher>::new().hash_one(dir);
    command.arg("--").arg(format!("--cfg=witgate_folder_{folder:x}"));
    // Cargo runs in the module's folder, but the variable was meant from where the user stands.
    if let Some(target) = std::env::var_os("CARGO_TARGET_DIR").filter(|it| !it.is_empty()) {
        command.env("CARGO_TARGET_DIR", std::path::absolute(target)?);
    }
    let messages = CARGO.run(&mut command)?;
    let manifest = dir.join("Cargo.toml");
    let module = messages
        .split(|&byte| byte == b'\n')
        .filter_map(|line| serde_json::from_slice::<Artifact>(line).ok())
        .filter(|artifact| artifact.manifest_path == manifest)
        .flat_map(|artifact| artifact.filenames)
        .find(|file| file.extension().is_some_and(|ending| ending == "wasm"))
        .context(r#"cargo made no .wasm; Cargo.toml needs [lib] crate-type = ["cdylib"]"#)?;
    let module = std::fs::read(&module).with_context(|| format!("no {}", module.display()))?;
    wit_component::ComponentEncoder::default()
        .validate(true)
        .module(&module)
        .and_then(|mut encoder| encoder.encode())
        .context("it is not a policy; it needs `witgate_guest::export!`, and no other imports")
}

/// False when in doubt, and then cargo's own error speaks.
fn lacks_target(dir: &Path) -> bool {
    let mut rustc = Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into()));
    rustc.current_dir(dir).args(["--print", "target-libdir", "--target", TARGET]);
    rustc.output().is_ok_and(|output| {
        output.status.success()
            && !Path::new(String::from_utf8_lossy(&output.stdout).trim()).is_dir()
    })
}
