//! Where files go, and writes that lose nothing: each file is the old one or the new one, whole.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

/// Writes a file, through any symlink, keeping the owner and permissions of the one it replaces.
pub fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    // A device or a pipe must be written to, not renamed over.
    if fs::metadata(path).is_ok_and(|found| !found.is_file()) {
        return fs::write(path, bytes);
    }
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    staged(&path, bytes, &path)?.persist(&path)?;
    Ok(())
}

/// Writes a file that must not exist, with the owner and permissions of `model` if that does.
pub fn create(path: &Path, bytes: &[u8], model: &Path) -> io::Result<()> {
    staged(path, bytes, model)?.persist_noclobber(path)?;
    Ok(())
}

fn staged(path: &Path, bytes: &[u8], model: &Path) -> io::Result<NamedTempFile> {
    let model = fs::metadata(model).ok();
    let mode = Permissions::from_mode(if model.is_some() { 0o600 } else { 0o666 });
    // The cause is enough: the temporary file's name means nothing to the user.
    let made = tempfile::Builder::new().permissions(mode).tempfile_in(folder_of(path));
    let mut file = made.map_err(|error| io::Error::from(error.kind()))?;
    if let Some(model) = model {
        // Only root can give a file away, and anyone else's is their own already.
        _ = fchown(file.as_file(), Some(model.uid()), Some(model.gid()));
        file.as_file().set_permissions(model.permissions())?;
    }
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    Ok(file)
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Where in `folder` the policy of a server goes. Its name cannot lead out of the folder.
pub fn policy_in(folder: &Path, server: &str) -> PathBuf {
    let spelled = server.bytes().enumerate().map(|(at, byte)| match byte {
        b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' | b'-' => char::from(byte).to_string(),
        b'.' if at > 0 => ".".to_owned(),
        _ => format!("%{byte:02X}"),
    });
    folder.join(spelled.collect::<String>() + ".yaml")
}

/// The folder that an XDG variable names, or its default under the home folder.
pub fn user_folder(variable: &str, default: &str) -> anyhow::Result<PathBuf> {
    match std::env::var_os(variable).filter(|folder| !folder.is_empty()) {
        Some(folder) => Ok(folder.into()),
        None => Ok(home()?.join(default)),
    }
}

pub fn home() -> anyhow::Result<PathBuf> {
    std::env::home_dir().ok_or_else(|| anyhow::anyhow!("there is no home folder; set HOME"))
}
