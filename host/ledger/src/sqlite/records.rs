//! Records in SQLite. Whatever writes here runs inside a transaction.

use rusqlite::{Connection, OptionalExtension, Result, params};

use super::counters::signed;
use crate::now_ms;

pub(super) fn get(db: &Connection, key: &str) -> Result<Option<String>> {
    db.prepare_cached("SELECT value FROM records WHERE key = ? AND expiry_ms > ?")?
        .query_row(params![key, signed(now_ms())], |row| row.get(0))
        .optional()
}

/// Stores or deletes a record, and sweeps those that have expired.
pub(super) fn set(
    db: &Connection,
    key: &str,
    value: Option<&str>,
    ttl_ms: Option<u64>,
) -> Result<()> {
    let now = now_ms();
    db.prepare_cached("DELETE FROM records WHERE key = ? OR expiry_ms <= ?")?
        .execute(params![key, signed(now)])?;
    if let Some(value) = value {
        let expiry_ms = signed(now.saturating_add(ttl_ms.unwrap_or(u64::MAX)));
        db.prepare_cached("INSERT INTO records (key, expiry_ms, value) VALUES (?, ?, ?)")?
            .execute(params![key, expiry_ms, value])?;
    }
    Ok(())
}

pub(super) fn list(db: &Connection, prefix: &str) -> Result<Vec<(String, String)>> {
    db.prepare_cached(
        "SELECT key, value FROM records WHERE key >= ? AND +expiry_ms > ? ORDER BY key",
    )?
    .query_map(params![prefix, signed(now_ms())], |row| <(String, String)>::try_from(row))?
    .take_while(|row| row.as_ref().map_or(true, |(key, _)| key.starts_with(prefix)))
    .collect()
}
