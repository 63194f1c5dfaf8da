//! Whether a path lies in a folder.

use std::borrow::Cow;

use super::Truth;

/// Whether `path`, with `.`, `..` and `//` resolved, is one of `folders` or lies inside one.
///
/// Unclear for a relative path, a backslash or a NUL. A policy cannot see symbolic links.
pub fn within(path: &str, folders: impl IntoIterator<Item = impl AsRef<str>>) -> Truth {
    if !path.starts_with('/') || path.bytes().any(|byte| byte == b'\\' || byte == 0) {
        return Truth::Unclear;
    }
    let path = resolve(path);
    let holds = |folder: &str| {
        let rest = path.strip_prefix(&*resolve(folder));
        folder.starts_with('/') && rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    };
    folders.into_iter().any(|folder| holds(folder.as_ref())).into()
}

/// The segments that are left, each after a slash. The root is empty.
pub(super) fn resolve(path: &str) -> Cow<'_, str> {
    let detour = |pair: &[u8; 2]| matches!(pair, b"/." | b"//");
    if path.starts_with('/') && !path.as_bytes().array_windows().any(detour) {
        return path.trim_end_matches('/').into();
    }
    let mut resolved = String::with_capacity(path.len() + 1);
    for segment in path.split('/') {
        match segment {
            "" | "." => {}
            ".." => resolved.truncate(resolved.rfind('/').unwrap_or(0)),
            name => resolved.extend(["/", name]),
        }
    }
    resolved.into()
}
