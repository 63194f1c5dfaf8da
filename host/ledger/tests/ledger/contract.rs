//! What every store promises. Each claim runs in memory, on SQLite and on Redis.

use witgate_ledger::{Heartbeat, PolicyStatus, ServerStatus, Store, open_with};
use witgate_runtime::ledger::{Entry, LedgerError, MAX_AMOUNT, Step, Window};

use crate::server::Redis;
use crate::steps::{T0, counter, counter_of, limited, patient, spend, step, used, wait_until};

const QUOTA: usize = 5;

fn run(location: &str, claim: fn(&dyn Store)) {
    let mut options = patient();
    options.counter_quota = QUOTA;
    claim(&*open_with(location, &options).unwrap());
}

macro_rules! contract {
    ($($claim:ident,)*) => {$(
        mod $claim {
            #[test]
            fn in_memory() {
                super::run("memory", super::$claim);
            }

            #[test]
            fn on_sqlite() {
                let folder = tempfile::tempdir().unwrap();
                super::run(folder.path().join("ledger.db").to_str().unwrap(), super::$claim);
            }

            #[test]
            fn on_redis() {
                let Some(redis) = super::Redis::start() else { return };
                super::run(&redis.url(), super::$claim);
            }
        }
    )*};
}

contract! {
    a_refused_step_charges_none_of_its_counters,
    exactly_50_of_400_concurrent_steps_pass_a_limit_of_50,
    amounts_are_exact_over_the_whole_range,
    windows_follow_the_callers_clock,
    a_clock_that_steps_back_opens_no_window_twice,
    a_refund_takes_back_its_own_charge,
    a_grant_at_its_quota_keeps_its_counters_and_gets_no_new_one,
    budgets_are_listed_and_reset_one_by_one,
    records_are_text_whatever_they_hold,
    one_of_many_racing_writers_wins_a_record,
    records_expire,
    a_heartbeat_is_seen_until_it_is_withdrawn,
}

fn a_refused_step_charges_none_of_its_counters(store: &dyn Store) {
    let (wide, narrow) = (counter("wide", Window::Month), counter("narrow", Window::Month));
    let mut both = Step::new(T0, "alice", vec![limited(&wide, 1, 9), limited(&narrow, 1, 1)]);
    both.charge = false;
    assert!(!store.apply(&both).unwrap().charged);
    both.charge = true;
    assert!(store.apply(&both).unwrap().charged);
    assert!(!store.apply(&both).unwrap().charged);
    assert_eq!((used(store, &wide, T0), used(store, &narrow, T0)), (1, 1));
}

fn exactly_50_of_400_concurrent_steps_pass_a_limit_of_50(store: &dyn Store) {
    let calls = counter("calls", Window::Sliding(60));
    let caller = || (0..8).filter(|_| spend(store, &calls, T0, 1, 50)).count();
    let passed: usize = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..50).map(|_| scope.spawn(caller)).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).sum()
    });
    assert_eq!((passed, used(store, &calls, T0)), (50, 50));
}

fn amounts_are_exact_over_the_whole_range(store: &dyn Store) {
    let money = counter("money", Window::Lifetime);
    assert!(spend(store, &money, T0, MAX_AMOUNT - 2, MAX_AMOUNT - 1));
    assert!(!spend(store, &money, T0, 2, MAX_AMOUNT - 1));
    assert!(spend(store, &money, T0, 1, MAX_AMOUNT - 1));
    assert_eq!(used(store, &money, T0), MAX_AMOUNT - 1);
    assert_eq!(store.counters(T0).unwrap()[0].max, Some(MAX_AMOUNT - 1));
    store.apply(&step(T0, Entry::new(money.clone(), MAX_AMOUNT))).unwrap();
    assert_eq!(used(store, &money, T0), MAX_AMOUNT);
}

fn windows_follow_the_callers_clock(store: &dyn Store) {
    for (window, end) in [(Window::Fixed(60), T0 + 60_000), (Window::Sliding(60), T0 + 61_000)] {
        let calls = counter("calls", window);
        assert!(spend(store, &calls, T0 + 1000, 1, 1));
        let refused = store.apply(&step(end - 1, limited(&calls, 1, 1))).unwrap();
        assert_eq!((refused.charged, refused.readings[0].relief_ms), (false, Some(end)));
        assert!(spend(store, &calls, end, 1, 1));
    }
}

fn a_clock_that_steps_back_opens_no_window_twice(store: &dyn Store) {
    let calls = counter("calls", Window::Fixed(60));
    assert!(spend(store, &calls, T0, 1, 2));
    assert!(spend(store, &calls, T0 - 3_600_000, 1, 2));
    assert!(!spend(store, &calls, T0 - 3_600_000, 1, 2));
    assert!(!spend(store, &calls, T0, 1, 2));
}

fn a_refund_takes_back_its_own_charge(store: &dyn Store) {
    let money = counter("money", Window::Fixed(60));
    let (early, late) =
        (step(T0, limited(&money, 7, 99)), step(T0 + 60_000, limited(&money, 3, 99)));
    for each in [&early, &late, &late] {
        store.apply(each).unwrap();
    }
    store.refund(&early).unwrap();
    store.refund(&late).unwrap();
    assert_eq!(used(store, &money, T0 + 60_000), 3);
}

fn a_grant_at_its_quota_keeps_its_counters_and_gets_no_new_one(store: &dyn Store) {
    let numbered = |number: usize| counter(&number.to_string(), Window::Fixed(60));
    assert!((0..QUOTA).all(|number| spend(store, &numbered(number), T0, 1, 9)));

    let entries = vec![limited(&numbered(0), 1, 9), limited(&numbered(QUOTA), 1, 9)];
    let mut one_more = Step::new(T0, "alice", entries);
    assert_eq!(store.apply(&one_more), Err(LedgerError::Quota(QUOTA)));
    assert_eq!(used(store, &numbered(0), T0), 1);
    assert!(spend(store, &numbered(0), T0, 1, 9));
    assert!(spend(store, &counter_of("bob", "0", Window::Fixed(60)), T0, 1, 9));

    assert!(store.reset(&numbered(1)).unwrap());
    assert!(spend(store, &numbered(99), T0, 1, 9));
    one_more.within_quota = false;
    assert!(store.apply(&one_more).unwrap().charged);
    assert!((100..100 + QUOTA).all(|number| spend(store, &numbered(number), T0 + 60_000, 1, 9)));
}

fn budgets_are_listed_and_reset_one_by_one(store: &dyn Store) {
    let (odd, past) = (counter("a\"*[\0é", Window::Lifetime), counter("past", Window::Fixed(60)));
    assert!(spend(store, &odd, T0, 2, 9) && spend(store, &past, T0, 1, 9));
    store.apply(&step(T0, Entry::new(odd.clone(), 1))).unwrap();
    let listed = |time_ms| -> Vec<_> {
        let budgets = store.counters(time_ms).unwrap().into_iter();
        budgets.map(|budget| (budget.counter, budget.used, budget.max, budget.clears_ms)).collect()
    };
    assert_eq!(listed(T0 + 60_000), [(odd.clone(), 3, Some(9), None)]);
    assert_eq!((store.reset(&odd), store.reset(&odd)), (Ok(true), Ok(false)));
    assert_eq!(listed(T0), [(past, 1, Some(9), Some(T0 + 60_000))]);
}

fn records_are_text_whatever_they_hold(store: &dyn Store) {
    let records = [("a*%[é/1", ""), ("a*%[é/2", "=\0'\"\n"), ("ab%[é/3", "x"), ("b", "y")];
    for (key, value) in records.iter().rev() {
        assert_eq!(store.put_record(key, value, None, true).unwrap(), *value);
        assert_eq!(store.put_record(key, "other", None, true).unwrap(), *value);
    }
    let owned = records.map(|(key, value)| (key.to_owned(), value.to_owned()));
    assert_eq!(store.records("a*%[é").unwrap(), owned[..2]);
    assert_eq!(store.records("").unwrap(), owned);
    assert_eq!(store.get_records(&["none".into(), "b".into()]).unwrap(), [None, Some("y".into())]);

    assert_eq!(store.swap_record("a*%[é/1", None, Some("x"), None), Ok(false));
    assert_eq!(store.swap_record("a*%[é/1", Some(""), None, None), Ok(true));
    assert_eq!(store.get_record("a*%[é/1"), Ok(None));
    assert_eq!((store.delete_record("b"), store.delete_record("b")), (Ok(true), Ok(false)));
}

fn one_of_many_racing_writers_wins_a_record(store: &dyn Store) {
    store.put_record("approval", "pending", None, false).unwrap();
    let decide = || store.swap_record("approval", Some("pending"), Some("done"), None).unwrap();
    let winners: usize = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..16).map(|_| scope.spawn(decide)).collect();
        threads.into_iter().map(|thread| usize::from(thread.join().unwrap())).sum()
    });
    assert_eq!(winners, 1);
}

fn records_expire(store: &dyn Store) {
    store.put_record("kept", "x", Some(30), false).unwrap();
    store.put_record("kept", "x", Some(u64::MAX), false).unwrap();
    store.put_record("put", "x", Some(30), false).unwrap();
    store.swap_record("swapped", None, Some("x"), Some(30)).unwrap();
    wait_until(|| store.get_record("swapped").unwrap().is_none());
    assert_eq!(store.records("").unwrap(), [("kept".into(), "x".into())]);
    assert_eq!(store.put_record("put", "y", None, true).unwrap(), "y");
}

fn a_heartbeat_is_seen_until_it_is_withdrawn(store: &dyn Store) {
    let (mut first, second) = (Heartbeat::new(), Heartbeat::new());
    first.servers.push(ServerStatus::new("files", vec![PolicyStatus::new("rules", "sha256:00")]));
    first.publish(store).unwrap();
    second.publish(store).unwrap();
    second.withdraw(store).unwrap();
    assert_eq!(Heartbeat::all(store).unwrap(), [first]);
}
