//! Seeded histories give the same answers on SQLite and Redis as in the runtime's own ledger.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use witgate_ledger::{Budget, Options, Store, open_with};
use witgate_runtime::ledger::{Entry, MAX_AMOUNT, Step, Window};

use crate::server::Redis;
use crate::steps::{T0, counter_of, patient};

const WINDOWS: [Window; 6] = [
    Window::Fixed(1),
    Window::Fixed(7),
    Window::Sliding(2),
    Window::Sliding(30),
    Window::Month,
    Window::Lifetime,
];

#[derive(Clone, Debug)]
struct Event {
    advance_ms: i64,
    grant: &'static str,
    /// For each window that is used: the amount, the floor and the ceiling.
    entries: Vec<Option<(u64, u64, u64)>>,
    kind: u8,
    burst: u64,
}

/// Small amounts, and those around where a double or a 32-bit half gives out.
fn amount() -> impl Strategy<Value = u64> {
    let edge = prop::sample::select(vec![1 << 32, 1 << 53, 1 << 62, MAX_AMOUNT]);
    prop_oneof![12 => 0..5_u64, 2 => (edge, 0..3_u64).prop_map(|(edge, less)| edge - less), 1 => 0..MAX_AMOUNT]
}

fn history(earliest_ms: i64) -> impl Strategy<Value = Vec<Event>> {
    let floor = prop_oneof![9 => Just(0), 1 => amount()];
    let ceiling = prop_oneof![3 => Just(MAX_AMOUNT), 1 => amount(), 1 => 0..40_u64];
    let entries = prop::collection::vec(prop::option::weighted(0.4, (amount(), floor, ceiling)), 6);
    let advance = prop_oneof![0..20_i64, earliest_ms..1500];
    let burst = prop_oneof![2 => Just(1), 1 => 2..5_u64];
    let event = (advance, prop::sample::select(vec!["a", "b"]), entries, 0..12_u8, burst).prop_map(
        |(advance_ms, grant, entries, kind, burst)| Event {
            advance_ms,
            grant,
            entries,
            kind,
            burst,
        },
    );
    prop::collection::vec(event, 1..80)
}

fn budgets(store: &dyn Store, time_ms: u64) -> Vec<Budget> {
    let mut budgets = store.counters(time_ms).unwrap();
    budgets.sort_by_key(|budget| budget.counter.key());
    budgets
}

fn replay(store: &dyn Store, options: &Options, events: &[Event]) -> Result<(), TestCaseError> {
    let model = open_with("memory", options).unwrap();
    let (mut time_ms, mut charged, mut batch) = (T0, Vec::new(), Vec::new());
    for (index, event) in events.iter().enumerate() {
        time_ms = time_ms.strict_add_signed(event.advance_ms);
        let entries = WINDOWS.iter().zip(&event.entries).filter_map(|(&window, numbers)| {
            let (add, floor, ceiling) = (*numbers)?;
            let mut entry = Entry::new(counter_of(event.grant, "n", window), add);
            (entry.floor, entry.ceiling, entry.max) = (floor, ceiling, Some(ceiling));
            Some(entry)
        });
        let mut step = Step::new(time_ms, event.grant, entries.collect());
        step.charge = event.kind != 0;
        // Most steps reach the store together with the next, and some in a burst.
        for more in 0..event.burst {
            let mut step = step.clone();
            step.entries.iter_mut().for_each(|it| it.add = (it.add + more).min(MAX_AMOUNT));
            let expected = model.apply(&step);
            if expected.as_ref().is_ok_and(|applied| applied.charged) {
                charged.push(step.clone());
            }
            batch.push((step, expected));
        }
        if event.kind < 4 || index + 1 == events.len() {
            let (steps, expected): (Vec<_>, Vec<_>) = batch.drain(..).unzip();
            prop_assert_eq!(store.apply_all(&Vec::from_iter(&steps)), expected);
        }
        if event.kind < 3 && !charged.is_empty() {
            let undone = charged.remove(if event.kind == 1 { 0 } else { charged.len() - 1 });
            prop_assert_eq!(store.refund(&undone), model.refund(&undone));
        }
    }
    prop_assert_eq!(budgets(store, time_ms), budgets(&*model, time_ms));
    Ok(())
}

/// When expired counters go is each store's own affair, and only a clock that steps back can
/// tell. So a tight quota, which forces them out, is tried with a clock that does not.
fn agrees(location: &str) {
    for (quota, earliest_ms) in [(100, -700), (4, 0)] {
        let mut options = patient();
        options.counter_quota = quota;
        let store = open_with(location, &options).unwrap();
        let config = Config { cases: 60, failure_persistence: None, ..Config::default() };
        let seeded = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
        let outcome =
            TestRunner::new_with_rng(config, seeded).run(&history(earliest_ms), |events| {
                for budget in store.counters(0).unwrap() {
                    store.reset(&budget.counter).unwrap();
                }
                replay(&*store, &options, &events)
            });
        outcome.unwrap();
    }
}

#[test]
fn sqlite_agrees_with_the_memory_ledger() {
    let folder = tempfile::tempdir().unwrap();
    agrees(folder.path().join("ledger.db").to_str().unwrap());
}

#[test]
fn redis_agrees_with_the_memory_ledger() {
    let Some(redis) = Redis::start() else { return };
    agrees(&redis.url());
}
