//! Records of many servers in one SQLite file, with a search index and a history of changes.

mod change;
mod entry;
mod index;

use std::collections::hash_map::{self, HashMap};
use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use rusqlite::{Connection, Transaction, TransactionBehavior, params};
use serde::Serialize;

pub use self::change::Change;
pub use self::entry::{Entry, Stored};
use crate::words::excerpt;
use crate::{Annotations, Category, Tool};

const VERSION: i64 = 1;
/// "WGCT", which tells a catalogue from other SQLite files.
const APPLICATION: i64 = 0x5747_4354;

/// A tool's row in the index is its server's id, shifted by this, plus its place in the list.
const TOOL_BITS: u32 = 20;

/// It has no foreign keys: checking one makes FTS5 write its buffer out for every server.
const SCHEMA: &str = "
    CREATE TABLE servers (
        id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, source TEXT NOT NULL,
        identity TEXT NOT NULL, grade TEXT, fingerprint TEXT, checked_at INTEGER NOT NULL);
    CREATE TABLE definitions (id INTEGER PRIMARY KEY, packed BLOB);
    CREATE TABLE history (
        server INTEGER NOT NULL, at INTEGER NOT NULL, changes TEXT NOT NULL);
    CREATE INDEX history_by_server ON history (server);
    CREATE VIRTUAL TABLE terms USING fts5(
        text, content='', contentless_delete=1, detail=none, tokenize='ascii');";

/// Why the catalogue could not be read or changed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CatalogError {
    /// SQLite failed.
    #[error("{0}")]
    Storage(String),
    /// The file is some other database.
    #[error("it is a database, but not a witgate catalogue")]
    Foreign,
    /// The file is from a newer witgate.
    #[error("the catalogue has version {0}, and this witgate reads version {VERSION}")]
    Version(i64),
    /// A server's row cannot be read.
    #[error("the record of `{0}` is damaged")]
    Damaged(String),
}

impl From<rusqlite::Error> for CatalogError {
    fn from(error: rusqlite::Error) -> Self {
        Self::Storage(error.to_string())
    }
}

/// What storing a server did.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// The catalogue did not have it.
    Added,
    /// It is as it was.
    Unchanged,
    /// It replaced a record that differs in these ways, which are now in its history.
    Changed(Vec<Change>),
}

/// A tool that a search found, or a server that has none.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Hit {
    /// The server's name.
    pub server: String,
    /// The server's grade.
    pub grade: Option<String>,
    /// The tool's name.
    pub tool: Option<String>,
    /// The tool's category.
    pub category: Option<Category>,
    /// The start of the tool's description.
    pub summary: String,
}

/// An open catalogue. Several processes may use one file.
#[derive(Debug)]
pub struct Catalog {
    connection: Connection,
}

impl Catalog {
    /// Opens a catalogue, or makes one if the file is missing or empty.
    pub fn open(path: &Path) -> Result<Self, CatalogError> {
        let mut connection = Connection::open(path)?;
        connection.busy_timeout(Duration::from_secs(60))?;
        if is_blank(&connection)? {
            // Packed definitions are a few kilobytes each, and would leave small pages half empty.
            connection.pragma_update(None, "page_size", 16_384)?;
            let setup = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            if is_blank(&setup)? {
                setup.execute_batch(SCHEMA)?;
                setup.pragma_update(None, "application_id", APPLICATION)?;
                setup.pragma_update(None, "user_version", VERSION)?;
            }
            setup.commit()?;
        }
        let number = |name| connection.pragma_query_value(None, name, |row| row.get::<_, i64>(0));
        match (number("application_id")?, number("user_version")?) {
            (APPLICATION, VERSION) => Ok(Self { connection }),
            (APPLICATION, newer) => Err(CatalogError::Version(newer)),
            _ => Err(CatalogError::Foreign),
        }
    }

    /// Stores all of `entries` or none, each in place of any record with its name.
    pub fn store(
        &mut self,
        entries: &[Entry],
        now: Timestamp,
    ) -> Result<Vec<Outcome>, CatalogError> {
        let batch = self.connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let outcomes = entries.iter().map(|entry| store(&batch, entry, now.as_second()));
        let outcomes = outcomes.collect::<Result<_, _>>()?;
        batch.commit()?;
        Ok(outcomes)
    }

    /// The server with exactly this name.
    pub fn get(&self, name: &str) -> Result<Option<Stored>, CatalogError> {
        entry::load(&self.connection, "name", &name)
    }

    /// Each server's name and source, in the order in which they were added.
    pub fn sources(&self) -> Result<Vec<(String, String)>, CatalogError> {
        let mut query = self.connection.prepare("SELECT name, source FROM servers ORDER BY id")?;
        Ok(query.query_map([], |row| row.try_into())?.collect::<Result<_, _>>()?)
    }

    /// Each time that the server was found changed, from the earliest.
    pub fn history(&self, server: &Stored) -> Result<Vec<(Timestamp, Vec<Change>)>, CatalogError> {
        let query = "SELECT at, changes FROM history WHERE server = ? ORDER BY rowid";
        let mut query = self.connection.prepare(query)?;
        let rows = query.query_map([server.id], |row| <(i64, String)>::try_from(row))?;
        rows.map(|row| {
            let (at, changes) = row?;
            let read = Timestamp::from_second(at).ok().zip(serde_json::from_str(&changes).ok());
            read.ok_or_else(|| {
                CatalogError::Damaged(witgate_json::printable(&server.seen.name).into())
            })
        })
        .collect()
    }

    /// Tools that have all of `words` in their name, then those that have them anywhere in their
    /// name, description or server's name.
    pub fn search(
        &self,
        words: &str,
        category: Option<Category>,
        limit: u32,
    ) -> Result<Vec<Hit>, CatalogError> {
        let snapshot = self.connection.unchecked_transaction()?;
        let mut find = snapshot.prepare("SELECT rowid FROM terms(?) LIMIT ?")?;
        let mut rows = Vec::new();
        for query in
            [true, false].into_iter().filter_map(|named| index::query(words, named, category))
        {
            if rows.len() < limit as usize {
                let found = find.query_map(params![query, limit], |row| row.get::<_, i64>(0))?;
                rows.extend(found.collect::<Result<Vec<_>, _>>()?);
            }
        }
        let mut taken = std::collections::HashSet::new();
        let mut servers = HashMap::new();
        let mut hits = Vec::new();
        for row in rows.into_iter().filter(|&row| taken.insert(row)).take(limit as usize) {
            let id = row >> TOOL_BITS;
            if servers.len() > 64 {
                servers.clear();
            }
            let server = match servers.entry(id) {
                hash_map::Entry::Occupied(known) => known.into_mut(),
                hash_map::Entry::Vacant(slot) => slot.insert(entry::load(&snapshot, "id", &id)?),
            };
            hits.extend(server.as_ref().map(|server| hit(server, row - (id << TOOL_BITS))));
        }
        Ok(hits)
    }
}

fn is_blank(connection: &Connection) -> rusqlite::Result<bool> {
    connection.query_row("SELECT count(*) = 0 FROM sqlite_schema", [], |row| row.get(0))
}

fn hit(server: &Stored, place: i64) -> Hit {
    let list = server.seen.tools.as_ref().zip(usize::try_from(place).ok());
    let definition = list.and_then(|(list, place)| list.definitions().get(place));
    let tool = definition.map(|json| Tool::from_json(json, Annotations::Heeded));
    Hit {
        server: server.seen.name.clone(),
        grade: server.grade.clone(),
        category: tool.as_ref().map(|tool| tool.category),
        summary: tool.as_ref().map_or_else(String::new, |tool| excerpt(&tool.description, 80)),
        tool: tool.map(|tool| tool.name),
    }
}

fn store(batch: &Transaction<'_>, entry: &Entry, now: i64) -> Result<Outcome, CatalogError> {
    let Entry { seen, source, grade, fingerprint, packed, documents } = entry;
    let old = entry::load(batch, "name", &seen.name)?;
    let identity = serde_json::json!([seen.identity, seen.auth]).to_string();
    // One plain statement for one row: anything more makes FTS5 write its buffer out each time.
    let row = params![
        old.as_ref().map(|old| old.id),
        seen.name,
        source,
        identity,
        grade.map(String::from),
        fingerprint,
        now
    ];
    let id = match &old {
        None => {
            batch.prepare_cached("INSERT INTO servers VALUES (?, ?, ?, ?, ?, ?, ?)")?.insert(row)?
        }
        Some(old) => {
            let update =
                "UPDATE servers SET source = ?3, identity = ?4, grade = ?5, fingerprint = ?6,
                checked_at = ?7 WHERE id = ?1 AND name = ?2";
            batch.prepare_cached(update)?.execute(row)?;
            old.id
        }
    };
    let rows = (id << TOOL_BITS)..((id + 1) << TOOL_BITS);
    if old.as_ref().is_none_or(|old| old.seen.tools != seen.tools) {
        if let Some(old) = &old {
            let count = old.seen.tools.as_ref().map_or(1, |list| list.definitions().len().max(1));
            let mut remove = batch.prepare_cached("DELETE FROM terms WHERE rowid = ?")?;
            rows.clone().take(count).try_for_each(|row| remove.execute([row]).map(drop))?;
        }
        batch
            .prepare_cached("REPLACE INTO definitions VALUES (?, ?)")?
            .execute(params![id, packed])?;
        let mut add = batch.prepare_cached("INSERT INTO terms (rowid, text) VALUES (?, ?)")?;
        rows.zip(documents).try_for_each(|row| add.execute(row).map(drop))?;
    }
    let Some(old) = old else { return Ok(Outcome::Added) };
    let same = (&old.seen.tools, &old.seen.identity, old.seen.auth)
        == (&seen.tools, &seen.identity, seen.auth);
    let changes = if same { Vec::new() } else { change::between(&old.seen, seen) };
    if changes.is_empty() {
        return Ok(Outcome::Unchanged);
    }
    let row = params![id, now, serde_json::json!(changes).to_string()];
    batch.prepare_cached("INSERT INTO history VALUES (?, ?, ?)")?.execute(row)?;
    Ok(Outcome::Changed(changes))
}
