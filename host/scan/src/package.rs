//! Finds the installed package behind a command, from files on disk.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::Package;

impl Package {
    /// The npm or Python package that owns `program`, or the script that `node` is given.
    /// `program` is a path. A launcher such as `npx` is not the server, so it gives `None`.
    pub fn behind(program: &Path, script: Option<&Path>) -> Option<Self> {
        let file = match program.file_stem()?.to_str()? {
            "npx" | "npm" | "pnpm" | "pnpx" | "yarn" | "bunx" | "uv" | "uvx" | "pipx" => {
                return None;
            }
            "node" | "bun" => script?,
            _ => program,
        };
        let file = file.canonicalize().ok()?;
        npm(&file).or_else(|| python(&file))
    }
}

fn npm(file: &Path) -> Option<Package> {
    let installed = |folder: &&Path| folder.iter().any(|part| part == "node_modules");
    file.ancestors().skip(1).take_while(installed).find_map(|folder| {
        let manifest: Value =
            serde_json::from_slice(&fs::read(folder.join("package.json")).ok()?).ok()?;
        let text = |key| Some(manifest.get(key)?.as_str()?.to_owned());
        Some(Package {
            ecosystem: "npm".to_owned(),
            name: text("name")?,
            version: text("version")?,
        })
    })
}

/// An installer lists each script that it wrote in the distribution's `RECORD`.
fn python(script: &Path) -> Option<Package> {
    let listed = format!("../../../bin/{},", script.file_name()?.to_str()?);
    let environment = script.parent()?.parent()?;
    let versions = entries(&environment.join("lib")).filter(|folder| {
        folder.file_name().is_some_and(|name| name.to_string_lossy().starts_with("python"))
    });
    let owner =
        versions.flat_map(|version| entries(&version.join("site-packages"))).find(|folder| {
            let record = fs::read_to_string(folder.join("RECORD"));
            record.is_ok_and(|record| record.lines().any(|line| line.starts_with(&listed)))
        })?;
    let metadata = fs::read_to_string(owner.join("METADATA")).ok()?;
    let field = |key| Some(metadata.lines().find_map(|line| line.strip_prefix(key))?.to_owned());
    Some(Package {
        ecosystem: "pypi".to_owned(),
        name: field("Name: ")?,
        version: field("Version: ")?,
    })
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}
