//! The files that a module is built from.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::author::test::is_case_file;

/// What builds and gateways write. Watching these would start a build after each one.
const OUTPUTS: &[&str] =
    &[".wasm", ".jsonl", ".log", ".xml", ".db", ".sqlite", "-wal", "-shm", "~", "Cargo.lock"];

/// What a folder holds, in order, or nothing if it cannot be read.
pub fn entries(folder: &Path) -> Vec<PathBuf> {
    let found = folder.read_dir().into_iter().flatten().flatten();
    let mut paths: Vec<_> = found.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// Whether a folder is hidden, or filled by a compiler or a package manager.
pub fn is_generated(folder: &Path) -> bool {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with('.')
        || ["target", "node_modules", "__pycache__"].contains(&&*name)
        || ["CACHEDIR.TAG", "pyvenv.cfg"].iter().any(|sign| folder.join(sign).exists())
}

/// Data files count too, since a module may read any of them while it is built.
pub fn files(dir: &Path) -> Vec<PathBuf> {
    let (mut files, mut seen, mut folders) = (Vec::new(), HashSet::new(), vec![dir.to_owned()]);
    while let Some(folder) = folders.pop() {
        if !seen.insert(folder.canonicalize().ok()) {
            continue;
        }
        for path in entries(&folder) {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let is_output = name.starts_with('.') || OUTPUTS.iter().any(|it| name.ends_with(it));
            if path.is_dir() && !is_generated(&path) {
                folders.push(path);
            } else if path.is_file() && !is_output && !is_case_file(&path) {
                files.push(path);
            }
        }
    }
    files
}

/// Each source with its size and time. It differs once any is saved, added or removed.
pub fn snapshot(dir: &Path, output: &Path) -> Vec<(PathBuf, u64, Option<SystemTime>)> {
    let output = output.canonicalize().ok();
    let stamp = |path: PathBuf| {
        let about = path.metadata().ok().filter(|_| path.canonicalize().ok() != output)?;
        Some((path, about.len(), about.modified().ok()))
    };
    files(dir).into_iter().filter_map(stamp).collect()
}
