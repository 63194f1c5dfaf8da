//! Tool lists that were saved to files.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use witgate_json::{Parser, Value};
use witgate_scan::{Observation, ToolList};

use super::live;
use super::terminal::note;
use crate::files::folder_of;

/// Far more than any server lists, and little enough to hold several at once.
pub const MOST_BYTES: u64 = 64 << 20;

/// Reads one server's list. `-` is standard input. The server is `name`, else named as the file is.
pub fn read(path: &Path, name: Option<&str>) -> Result<Observation> {
    let place = path.display().to_string();
    let bytes = bounded(path).with_context(|| format!("cannot read {place}"))?;
    let text = witgate_compiler::decode_text(&bytes).with_context(|| place.clone())?;
    let relaxed;
    let root = match Parser::new().tolerant().parse(&text) {
        Ok(root) => root,
        // Not as a program wrote it, but perhaps as a person left it, with comments.
        Err(error) => {
            let line = text.bytes().take(error.offset).filter(|&byte| byte == b'\n').count() + 1;
            let json = witgate_compiler::to_json(&bytes, &place)
                .ok()
                .filter(|json| json.starts_with(['{', '[']));
            relaxed = json.with_context(|| format!("{place}: line {line}: {error}"))?;
            Value::trusted(&relaxed)
        }
    };
    observe(root, name.map_or_else(|| stem(path), str::to_owned), place)
}

/// Reads one line of a JSON Lines file: a list with a `name` or `server` beside its `tools`.
pub fn read_line(line: &[u8], place: String) -> Result<Observation> {
    let parsed = || {
        ensure!(line.len() as u64 <= MOST_BYTES, "it is over the limit of {MOST_BYTES} bytes");
        let text = std::str::from_utf8(line).context("it is not UTF-8")?;
        let root = Parser::new().tolerant().parse(text.trim_start_matches('\u{feff}'))?;
        let name = ["name", "server"].iter().find_map(|key| root.get(key)?.as_str());
        Ok((root, name.context("it has no `name` for its server")?.into_owned()))
    };
    let (root, name) = parsed().with_context(|| place.clone())?;
    observe(root, name, place)
}

fn observe(root: Value<'_>, name: String, place: String) -> Result<Observation> {
    let tools = ToolList::from_value(root).with_context(|| place.clone())?;
    if tools.is_unfinished() {
        note(&format!("warning: {place} has a `nextCursor`, so the server has more tools"));
    }
    let mut seen = Observation::new(name);
    seen.identity.claimed = live::claims(root);
    seen.identity.address = place;
    seen.tools = Some(tools);
    Ok(seen)
}

fn bounded(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    match path == Path::new("-") {
        true => std::io::stdin().take(MOST_BYTES + 1).read_to_end(&mut bytes),
        false => std::fs::File::open(path)?.take(MOST_BYTES + 1).read_to_end(&mut bytes),
    }?;
    ensure!(bytes.len() as u64 <= MOST_BYTES, "it is over the limit of {MOST_BYTES} bytes");
    Ok(bytes)
}

/// `git` for both `git.json` and `git/tools.json`.
pub fn stem(path: &Path) -> String {
    let folder = folder_of(path).file_name().filter(|_| path.ends_with("tools.json"));
    folder.or(path.file_stem()).unwrap_or_default().to_string_lossy().into_owned()
}
