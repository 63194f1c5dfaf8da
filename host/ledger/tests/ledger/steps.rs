//! Short ways to write steps.

use witgate_ledger::{Options, Store};
use witgate_runtime::Caller;
use witgate_runtime::ledger::{Counter, Entry, Scope, Step, Window};

/// 2001-09-09, far from every real clock.
pub const T0: u64 = 1_000_000_020_000;

pub fn counter(name: &str, window: Window) -> Counter {
    counter_of("alice", name, window)
}

pub fn counter_of(grant: &str, name: &str, window: Window) -> Counter {
    Counter::new("policy", name, Scope::Grant, window, &Caller::new("server", grant))
}

/// Adds `add` if the counter then reads at most `max`.
pub fn limited(counter: &Counter, add: u64, max: u64) -> Entry {
    let mut entry = Entry::new(counter.clone(), add);
    (entry.ceiling, entry.max) = (max - add, Some(max));
    entry
}

pub fn step(time_ms: u64, entry: Entry) -> Step {
    Step::new(time_ms, &entry.counter.grant.clone(), vec![entry])
}

pub fn spend(store: &dyn Store, counter: &Counter, time_ms: u64, add: u64, max: u64) -> bool {
    store.apply(&step(time_ms, limited(counter, add, max))).unwrap().charged
}

pub fn used(store: &dyn Store, counter: &Counter, time_ms: u64) -> u64 {
    store.apply(&step(time_ms, Entry::new(counter.clone(), 0))).unwrap().readings[0].used
}

/// Options that a busy machine cannot time out.
pub fn patient() -> Options {
    with_timeout(60_000)
}

pub fn with_timeout(ms: u64) -> Options {
    let mut options = Options::default();
    options.timeout = std::time::Duration::from_millis(ms);
    options
}

pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let started = std::time::Instant::now();
    while !condition() {
        assert!(started.elapsed().as_secs() < 60, "waited a minute in vain");
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
}
