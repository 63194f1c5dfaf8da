//! Finding case files, and the policy that one is about when it does not say.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use crate::author::build::sources::{entries, is_generated};
use crate::author::language::Language;

const TEXT: [&str; 3] = ["yaml", "yml", "json"];

/// `Some("NAME")` for `NAME.cases.yaml`, and `Some("")` for `cases.yaml`.
fn subject(path: &Path) -> Option<&str> {
    let stem = path.file_stem()?.to_str()?;
    TEXT.contains(&path.extension()?.to_str()?).then_some(())?;
    if stem == "cases" { Some("") } else { stem.strip_suffix(".cases") }
}

pub fn is_case_file(path: &Path) -> bool {
    subject(path).is_some()
}

/// The case files that a path on the command line stands for; at least one.
pub fn case_files(path: &Path) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    if path.metadata()?.is_dir() {
        search(path, &mut found)?;
        if found.is_empty() {
            bail!("no cases: this folder has no cases.yaml or NAME.cases.yaml (or .yml, .json)");
        }
        return Ok(found);
    }
    // A policy stands for the cases beside it.
    found.extend(TEXT.map(|ending| path.with_extension(format!("cases.{ending}"))));
    if path.file_stem().is_some_and(|stem| stem == "policy") {
        found.extend(TEXT.map(|ending| path.with_file_name(format!("cases.{ending}"))));
    }
    found.retain(|file| file.is_file() && default_policy(file).is_ok_and(|it| it == path));
    Ok(if found.is_empty() { vec![path.into()] } else { found })
}

fn search(folder: &Path, found: &mut Vec<PathBuf>) -> Result<()> {
    // Cases in a folder that cannot be read must not pass by going unseen.
    if let Err(error) = folder.read_dir() {
        bail!("cannot read {}: {error}", folder.display());
    }
    for path in entries(folder) {
        if !path.is_dir() {
            found.extend(Some(path).filter(|path| is_case_file(path)));
        } else if !path.is_symlink() && !is_generated(&path) && !path.ends_with("vendor") {
            search(&path, found)?;
        }
    }
    Ok(())
}

/// The policy that stands beside a case file.
pub fn default_policy(file: &Path) -> Result<PathBuf> {
    let named = |stem: &str| {
        let endings = TEXT.iter().chain(&["wasm"]);
        endings
            .map(|ending| file.with_file_name(format!("{stem}.{ending}")))
            .find(|it| it.is_file())
    };
    let folder = file.parent().filter(|it| *it != Path::new("")).unwrap_or(Path::new("."));
    let module = Language::found_in(folder).next().map(|_| folder.to_owned());
    // A module's NAME.wasm is an earlier build, and its cases are about the source as it is now.
    let is_stale = |it: &PathBuf| module.is_some() && it.extension().is_some_and(|it| it == "wasm");
    let own = subject(file).filter(|it| !it.is_empty()).and_then(named).filter(|it| !is_stale(it));
    match own.or(module).or_else(|| named("policy")) {
        Some(policy) => Ok(policy),
        None => {
            bail!("no policy: none stands beside this file, so add `policy:` or pass -p POLICY")
        }
    }
}
