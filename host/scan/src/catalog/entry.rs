//! A server as the catalogue stores it.

use rusqlite::{Connection, OptionalExtension};

use super::{CatalogError, index};
use crate::{Annotations, Observation, Record, ToolList};

/// A server that is rated and ready to store. Making one is the costly step, and needs no
/// catalogue, so an import can make them on other threads.
#[derive(Debug)]
pub struct Entry {
    pub(super) seen: Observation,
    pub(super) source: String,
    pub(super) grade: Option<char>,
    pub(super) fingerprint: Option<String>,
    /// The definitions, a line each, deflated. Ratings are made again from them when asked for.
    pub(super) packed: Option<Vec<u8>>,
    /// What to index for each tool.
    pub(super) documents: Vec<String>,
}

impl Entry {
    /// `source` is whatever the caller needs in order to look at the server again.
    pub fn new(seen: Observation, source: String) -> Self {
        let record = Record::new(&seen, Annotations::Heeded);
        let mut documents: Vec<_> =
            record.tools.iter().map(|tool| index::document(&seen.name, Some(tool))).collect();
        if documents.is_empty() {
            documents.push(index::document(&seen.name, None));
        }
        let lines = seen.tools.as_ref().map(|list| list.definitions().join("\n"));
        let packed = lines.map(|lines| miniz_oxide::deflate::compress_to_vec(lines.as_bytes(), 2));
        let grade = record.grade.map(|grade| grade.letter);
        Self { seen, source, grade, fingerprint: record.fingerprint, packed, documents }
    }

    /// The server's name, which is its key.
    pub fn name(&self) -> &str {
        &self.seen.name
    }

    /// Where it was found.
    pub fn address(&self) -> &str {
        &self.seen.identity.address
    }

    /// How many tools it has.
    pub fn tool_count(&self) -> usize {
        self.seen.tools.as_ref().map_or(0, |list| list.definitions().len())
    }
}

/// A server as it was last seen.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Stored {
    /// What was seen.
    pub seen: Observation,
    /// As given to [`Entry::new`].
    pub source: String,
    /// When it was last looked at.
    pub checked_at: jiff::Timestamp,
    pub(super) id: i64,
    pub(super) grade: Option<String>,
}

/// `column` is `id` or `name`.
pub(super) fn load(
    connection: &Connection,
    column: &'static str,
    key: &dyn rusqlite::ToSql,
) -> Result<Option<Stored>, CatalogError> {
    let query = format!(
        "SELECT id, name, source, identity, grade, checked_at, packed
         FROM servers JOIN definitions USING (id) WHERE {column} = ?"
    );
    type Row = (i64, String, String, String, Option<String>, i64, Option<Vec<u8>>);
    let row = connection.prepare_cached(&query)?.query_row([key], |row| Row::try_from(row));
    let Some((id, name, source, identity, grade, checked_at, packed)) = row.optional()? else {
        return Ok(None);
    };
    let damaged = || CatalogError::Damaged(witgate_json::printable(&name).into_owned());
    let (identity, auth) = serde_json::from_str(&identity).map_err(|_| damaged())?;
    let tools = packed.map(|packed| unpack(&packed).ok_or_else(damaged)).transpose()?;
    let checked_at = jiff::Timestamp::from_second(checked_at).map_err(|_| damaged())?;
    let seen = Observation { name, identity, auth, tools };
    Ok(Some(Stored { seen, source, checked_at, id, grade }))
}

fn unpack(packed: &[u8]) -> Option<ToolList> {
    let lines = miniz_oxide::inflate::decompress_to_vec_with_limit(packed, 1 << 28).ok()?;
    Some(ToolList::from_lines(std::str::from_utf8(&lines).ok()?))
}
