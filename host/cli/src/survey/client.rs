//! Finds and reads a client's configuration.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use witgate_scan::{ClientConfig, ConfiguredServer};

use crate::files::{folder_of, home, user_folder};

/// `given`, or if there is no such file and it names a client, where that client keeps its own.
pub fn locate(given: &Path) -> Result<PathBuf> {
    let settings = || match cfg!(target_os = "macos") {
        true => Ok(home()?.join("Library/Application Support")),
        false => user_folder("XDG_CONFIG_HOME", ".config"),
    };
    let path = match given.to_str().filter(|_| !given.is_file()) {
        Some("claude") => settings()?.join("Claude/claude_desktop_config.json"),
        Some("claude-code") => home()?.join(".claude.json"),
        Some("cursor") => home()?.join(".cursor/mcp.json"),
        Some("vscode") => settings()?.join("Code/User/mcp.json"),
        _ => given.to_owned(),
    };
    Ok(std::path::absolute(path)?)
}

pub fn read(path: &Path) -> Result<ClientConfig> {
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    ClientConfig::parse(&bytes).with_context(|| path.display().to_string())
}

/// The real servers of a configuration, from behind witgate where they are wrapped.
pub fn servers(path: &Path) -> Result<Vec<ConfiguredServer>> {
    let mut config = read(path)?;
    config.unwrap(&program()?, |_| true, &[])?;
    let folder = folder_of(path);
    let nested = folder.ends_with(".vscode") || folder.ends_with(".cursor");
    let workspace = if nested { folder_of(folder) } else { folder };
    Ok(config.servers(workspace, &|name| std::env::var(name).ok()))
}

/// This binary, in full, since a desktop client does not have the shell's `PATH`.
pub fn program() -> Result<String> {
    absolute_text(&std::env::current_exe().context("cannot tell where witgate is installed")?)
}

/// A path that means the same from any working folder.
pub fn absolute_text(path: &Path) -> Result<String> {
    let text = std::path::absolute(path)?.into_os_string().into_string();
    text.ok().with_context(|| format!("the path {} is not UTF-8", path.display()))
}
