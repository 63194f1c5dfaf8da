//! Counters in SQLite. Whatever writes here runs inside a transaction.

use rusqlite::{Connection, OptionalExtension, Result, params};
use witgate_runtime::ledger::{Applied, Counter, LedgerError, Step, Tally};

use crate::packed::{pack, unpack};
use crate::store::GRACE_MS;
use crate::{Budget, StoreError};

/// How many expired counters are deleted for each step that opens one.
const SWEEP_BATCH: usize = 16;

pub(super) struct Row {
    key: String,
    id: Option<i64>,
    expiry_ms: u64,
}

/// A row and a tally for each entry of a step.
type Loaded = (Vec<Row>, Vec<Tally>);

/// SQLite's integers are signed. Nothing stored here reaches 2^63.
pub(super) fn signed(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

/// A damaged tally fails its own step, and not the others in the transaction.
pub(super) fn read(db: &Connection, counter: &Counter) -> Result<Result<(Row, Tally), StoreError>> {
    let (mut select, key) =
        (db.prepare_cached("SELECT id, tally FROM counters WHERE key = ?")?, counter.key());
    let found: Option<(i64, Vec<u8>)> = select.query_row([&key], |r| r.try_into()).optional()?;
    let (id, bytes) = found.unzip();
    let tally = unpack(&key, &bytes.unwrap_or_default());
    Ok(tally.map(|tally| (Row { key, id, expiry_ms: tally.expiry_ms() }, tally)))
}

fn load(db: &Connection, step: &Step) -> Result<Result<Loaded, StoreError>> {
    step.entries.iter().map(|entry| read(db, &entry.counter)).collect()
}

pub(super) fn apply(
    db: &Connection,
    step: &Step,
    quota: usize,
) -> Result<Result<Applied, LedgerError>> {
    let (rows, mut tallies) = match load(db, step)? {
        Ok(loaded) => loaded,
        Err(error) => return Ok(Err(error.into())),
    };
    let applied = step.run(&mut tallies);
    if !applied.charged {
        return Ok(Ok(applied));
    }
    let charged = || step.entries.iter().zip(&rows).zip(&tallies).filter(|((e, _), _)| e.add > 0);
    let is_live = |row: &Row| row.expiry_ms > step.time_ms;

    let new = charged().filter(|((_, row), _)| !is_live(row)).count();
    if new > 0 {
        sweep(db, step.time_ms.saturating_sub(GRACE_MS), SWEEP_BATCH.max(new))?;
        while step.within_quota && opened(db, &step.grant)?.saturating_add(new) > quota {
            if sweep(db, step.time_ms, SWEEP_BATCH)? == 0 {
                return Ok(Err(LedgerError::Quota(quota)));
            }
        }
    }
    for ((entry, row), tally) in charged() {
        let max = entry.max.map(signed);
        if is_live(row) {
            update(db, row, tally, max)?;
            continue;
        }
        delete(db, &row.key)?;
        db.prepare_cached(
            "INSERT INTO counters (key, owner, expiry_ms, max, tally) VALUES (?, ?, ?, ?, ?)",
        )?
        .execute(params![
            row.key,
            step.grant,
            signed(tally.expiry_ms()),
            max,
            pack(tally)
        ])?;
    }
    Ok(Ok(applied))
}

pub(super) fn refund(db: &Connection, step: &Step) -> Result<Result<(), StoreError>> {
    let (rows, mut tallies) = match load(db, step)? {
        Ok(loaded) => loaded,
        Err(error) => return Ok(Err(error)),
    };
    step.undo(&mut tallies);
    for (row, tally) in rows.iter().zip(&tallies) {
        if tally.parts().is_empty() {
            delete(db, &row.key)?;
        } else {
            update(db, row, tally, None)?;
        }
    }
    Ok(Ok(()))
}

pub(super) fn update(db: &Connection, row: &Row, tally: &Tally, max: Option<i64>) -> Result<()> {
    db.prepare_cached("UPDATE counters SET tally = ?, max = coalesce(?, max) WHERE id = ?")?
        .execute(params![pack(tally), max, row.id])?;
    // Apart, because setting it rewrites a page of the index even when it is unchanged.
    if tally.expiry_ms() != row.expiry_ms {
        db.prepare_cached("UPDATE counters SET expiry_ms = ? WHERE id = ?")?
            .execute(params![signed(tally.expiry_ms()), row.id])?;
    }
    Ok(())
}

pub(super) fn delete(db: &Connection, key: &str) -> Result<bool> {
    Ok(db.prepare_cached("DELETE FROM counters WHERE key = ?")?.execute([key])? > 0)
}

fn opened(db: &Connection, owner: &str) -> Result<usize> {
    let mut select = db.prepare_cached("SELECT counters FROM owners WHERE owner = ?")?;
    let count: Option<u32> = select.query_row([owner], |row| row.get(0)).optional()?;
    Ok(count.unwrap_or(0) as usize)
}

fn sweep(db: &Connection, before_ms: u64, at_most: usize) -> Result<usize> {
    db.prepare_cached(
        "DELETE FROM counters WHERE id IN (SELECT id FROM counters WHERE expiry_ms <= ? LIMIT ?)",
    )?
    .execute([signed(before_ms), signed(at_most as u64)])
}

/// Entries that cannot be read are left out: the calls that meet them report them.
pub(super) fn list(db: &Connection, time_ms: u64) -> Result<Vec<Budget>> {
    let mut select = db.prepare("SELECT key, tally, max FROM counters WHERE expiry_ms > ?")?;
    let rows = select.query_map([signed(time_ms)], |row| row.try_into())?;
    let budget = |(key, bytes, max): (String, Vec<u8>, Option<i64>)| {
        let (counter, tally) = (Counter::from_key(&key)?, unpack(&key, &bytes).ok()?);
        Budget::live(counter, &tally, max.map(i64::unsigned_abs), time_ms)
    };
    rows.filter_map(|row| row.map(budget).transpose()).collect()
}
