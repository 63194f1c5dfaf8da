//! The SQLite file when something is wrong with it.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

use rusqlite::Connection;
use tempfile::TempDir;
use witgate_ledger::{Store, StoreError, open_with};
use witgate_runtime::ledger::{Counter, Window};

use crate::steps::{T0, counter, limited, patient, spend, step, used, with_timeout};

fn calls() -> Counter {
    counter("calls", Window::Lifetime)
}

/// A ledger in which [`calls`] reads 1.
fn ledger() -> (TempDir, String, Arc<dyn Store>) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("state/ledger.db").to_str().unwrap().to_owned();
    let store = open_with(&path, &patient()).unwrap();
    assert!(spend(&*store, &calls(), T0, 1, 9));
    (folder, path, store)
}

fn refusal(store: &dyn Store) -> String {
    store.apply(&step(T0, limited(&calls(), 1, 9))).unwrap_err().to_string()
}

fn assert_refused_untouched(path: &str, words: &str) {
    let before = fs::read(path).unwrap();
    let Err(error @ StoreError::Format { .. }) = open_with(path, &patient()) else {
        panic!("not refused as `{words}`");
    };
    assert!(
        error.to_string().contains(words) && error.to_string().contains("ledger.db"),
        "{error}"
    );
    assert!(fs::read(path).unwrap() == before);
}

#[test]
fn only_the_owner_can_read_the_files() {
    let (folder, path, _store) = ledger();
    let mode = |path: &str| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!(mode(folder.path().join("state").to_str().unwrap()), 0o700);
    for suffix in ["", "-wal", "-shm"] {
        assert_eq!(mode(&format!("{path}{suffix}")), 0o600);
    }
}

#[test]
fn a_newer_foreign_or_damaged_file_is_refused_and_left_alone() {
    let (_folder, path, store) = ledger();
    drop(store);
    let sound = fs::read(&path).unwrap();

    Connection::open(&path).unwrap().pragma_update(None, "user_version", 2).unwrap();
    assert_refused_untouched(&path, "has ledger format 2");

    let mut overwritten = sound.clone();
    overwritten[4096..8192].fill(0xa5);
    for bytes in [&overwritten[..], &sound[..6000], b"version: 1\ndefault: deny\n", b"\n"] {
        fs::write(&path, bytes).unwrap();
        assert_refused_untouched(&path, "is damaged");
    }

    fs::write(&path, "").unwrap();
    Connection::open(&path).unwrap().execute_batch("CREATE TABLE customers (name)").unwrap();
    assert_refused_untouched(&path, "another program's database");
}

#[test]
fn a_backup_can_be_used_as_a_ledger() {
    let (_folder, path, _store) = ledger();
    let copy = format!("{path}.copy");
    Connection::open(&path).unwrap().execute("VACUUM INTO ?", [&copy]).unwrap();
    assert_eq!(used(&*open_with(&copy, &patient()).unwrap(), &calls(), T0), 1);
}

#[test]
fn a_locked_file_refuses_charges_but_still_answers_for_records() {
    let (_folder, path, _first) = ledger();
    let store = open_with(&path, &with_timeout(300)).unwrap();
    let other = Connection::open(&path).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| assert!(refusal(&*store).contains("locked")));
        }
    });
    assert_eq!(store.get_record("grant/a"), Ok(None));
    other.execute_batch("ROLLBACK").unwrap();
    assert_eq!(used(&*store, &calls(), T0), 1);
}

#[test]
fn a_file_deleted_in_use_never_becomes_two_ledgers() {
    let (_folder, path, old) = ledger();
    fs::remove_file(&path).unwrap();
    assert!(refusal(&*old).contains("deleted or replaced"));

    let new = open_with(&path, &patient()).unwrap();
    assert!(spend(&*new, &calls(), T0, 5, 9));
    assert!(refusal(&*old).contains("deleted or replaced"));
    assert!(old.ping().is_err());
    drop(old);
    assert_eq!(used(&*new, &calls(), T0), 5);
}

#[test]
fn a_deleted_log_is_noticed_too() {
    let (_folder, path, store) = ledger();
    fs::remove_file(format!("{path}-wal")).unwrap();
    assert!(refusal(&*store).contains("deleted or replaced"));
}

#[test]
fn a_damaged_counter_is_never_read_as_zero() {
    let (_folder, path, store) = ledger();
    Connection::open(&path).unwrap().execute_batch("UPDATE counters SET tally = x'00'").unwrap();
    assert!(refusal(&*store).contains("is damaged"));
}

#[test]
fn expired_counters_do_not_pile_up() {
    let (_folder, path, store) = ledger();
    for minute in 0..500 {
        let fresh = counter(&minute.to_string(), Window::Fixed(60));
        assert!(spend(&*store, &fresh, T0 + minute * 60_000, 1, 9));
    }
    let query = "SELECT count(*), (SELECT sum(counters) FROM owners) FROM counters";
    let db = Connection::open(&path).unwrap();
    let rows: (u32, u32) = db.query_row(query, [], |row| row.try_into()).unwrap();
    // The lifetime counter, the live one, and those of the last ten minutes.
    assert_eq!(rows, (12, 12));
}
