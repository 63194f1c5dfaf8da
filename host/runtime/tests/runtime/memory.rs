//! The ledger in memory, with more counters than it has locks.

use witgate_runtime::Caller;
use witgate_runtime::ledger::{
    Counter, Entry, Ledger, LedgerError, MemoryLedger, Scope, Step, Window,
};

fn step(time_ms: u64, names: impl IntoIterator<Item = usize>, ceiling: u64) -> Step {
    let entry = |name: usize| {
        let (name, caller) = (name.to_string(), Caller::new("server", "agent"));
        let mut entry =
            Entry::new(Counter::new("p", &name, Scope::Grant, Window::Fixed(1), &caller), 1);
        entry.ceiling = ceiling;
        entry
    };
    Step::new(time_ms, "agent", names.into_iter().map(entry).collect())
}

/// The sum of what eight threads give, each told its number.
fn in_threads(work: impl Fn(usize) -> usize + Sync) -> usize {
    let work = &work;
    std::thread::scope(|scope| {
        let threads = Vec::from_iter((0..8).map(|number| scope.spawn(move || work(number))));
        threads.into_iter().map(|thread| thread.join().unwrap()).sum()
    })
}

#[test]
fn steps_that_name_counters_in_any_order_charge_all_or_none() {
    let ledger = MemoryLedger::new();
    let charged = in_threads(|number| {
        let step = step(0, (0..50).map(|name| (name * 7 + number * 13) % 50), 999);
        (0..200).filter(|_| ledger.apply(&step).unwrap().charged).count()
    });
    assert_eq!(charged, 1000);
    let used = Vec::from_iter(ledger.counters(0).iter().map(|(_, tally, _)| tally.used(0)));
    assert_eq!(used, [1000; 50]);
}

#[test]
fn a_quota_is_exact_across_threads_and_is_freed_by_expiry_and_reset() {
    let ledger = MemoryLedger::with_quota(500);
    let open = |time_ms, name| ledger.apply(&step(time_ms, [name], 0));
    for second in [0, 1000] {
        let opened = in_threads(|number| {
            (0..100)
                .filter(|name| open(second, second as usize + number * 100 + name).is_ok())
                .count()
        });
        assert_eq!((opened, ledger.counters(second).len()), (500, 500));
    }
    assert_eq!(open(1000, 9999), Err(LedgerError::Quota(500)));
    assert!(ledger.reset(&ledger.counters(1000)[0].0));
    assert!(open(1000, 9999).unwrap().charged);
}
