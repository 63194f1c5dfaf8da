//! Several processes on one SQLite file. Each is this test binary, started again.

use std::io::{BufRead, BufReader, Lines};
use std::process::{Child, ChildStdout, Command, Stdio};

use witgate_ledger::open_with;
use witgate_runtime::ledger::Window;

use crate::steps::{T0, counter, patient, spend, used};

const LIMIT: u64 = 2000;

#[test]
#[ignore = "the other tests in this file run it as a child"]
fn spender() {
    let Ok(path) = std::env::var("WITGATE_TEST_LEDGER") else { return };
    std::io::read_to_string(std::io::stdin()).unwrap();
    let store = open_with(&path, &patient()).unwrap();
    while spend(&*store, &counter("calls", Window::Lifetime), T0, 1, LIMIT) {
        println!("\ncharged");
    }
}

/// The child waits until its standard input is closed.
fn spawn(path: &str) -> (Child, Lines<BufReader<ChildStdout>>) {
    let mut child = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "processes::spender", "--ignored", "--nocapture"])
        .env("WITGATE_TEST_LEDGER", path)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let lines = BufReader::new(child.stdout.take().unwrap()).lines();
    (child, lines)
}

fn charges(lines: impl Iterator<Item = std::io::Result<String>>, at_most: usize) -> u64 {
    lines.filter(|line| line.as_ref().unwrap() == "charged").take(at_most).count() as u64
}

#[test]
fn processes_racing_to_create_the_file_share_one_exact_count() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("new/folder/ledger.db");
    let mut children: Vec<_> = (0..12).map(|_| spawn(path.to_str().unwrap())).collect();
    children.iter_mut().for_each(|(child, _)| drop(child.stdin.take()));
    let mut total = 0;
    for (mut child, lines) in children {
        total += charges(lines, usize::MAX);
        assert!(child.wait().unwrap().success());
    }
    assert_eq!(total, LIMIT);
}

#[test]
fn every_charge_that_was_answered_survives_kill_9() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("ledger.db");
    let path = path.to_str().unwrap();
    let (mut child, mut lines) = spawn(path);
    drop(child.stdin.take());
    let mut answered = charges(&mut lines, 100);
    child.kill().unwrap();
    child.wait().unwrap();
    answered += charges(lines, usize::MAX);

    let store = open_with(path, &patient()).unwrap();
    let stored = used(&*store, &counter("calls", Window::Lifetime), T0);
    assert!(answered >= 100 && (answered..=answered + 1).contains(&stored), "{answered} {stored}");
}
