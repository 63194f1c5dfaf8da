//! Meters and the ledger.

use serde_json::json;
use witgate_runtime::ledger::{
    Applied, Ledger, LedgerError, MemoryLedger, Step, Tally, UNIT, Window,
};
use witgate_runtime::{Outcome, Refusal, Release};

use crate::puppet::{allowed, call, denied, held, requires, run};

#[test]
fn a_refused_or_held_call_is_charged_nothing_in_any_policy() {
    let puppet = puppet!();
    let counts = json!({"meters": [{"add": 1}]});
    denied(
        puppet.run(
            &puppet.chain([counts.clone(), json!({"meters": [{"add": 2, "at_most": 1}]})]),
            "t",
        ),
    );
    denied(puppet.run(&puppet.chain([counts.clone(), json!({"meters": [{"at_least": 1}]})]), "t"));
    held(puppet.run(&puppet.chain([counts.clone(), json!({"verdict": "hold"})]), "t"));
    held(puppet.run(
        &puppet.chain([counts, json!({"meters": [{"add": 2, "at_most": 1, "hold": true}]})]),
        "t",
    ));
    assert_eq!(puppet.counts(), []);
}

#[test]
fn a_counter_named_twice_is_charged_once_and_each_bound_sees_its_own_amount() {
    let puppet = puppet!();
    let meter = |add, at_most, rule| json!({"meters": [{"counter": "shared/n", "add": add, "at_most": at_most, "rule": rule}]});
    let chain = puppet.chain([meter(1, 6, "small"), meter(5, 100, "large")]);
    allowed(puppet.run(&chain, "t"));
    allowed(puppet.run(&chain, "t"));
    assert_eq!(denied(puppet.run(&chain, "t")).rule(), "small");
    assert_eq!(puppet.counts(), [(":shared/n".into(), 10)]);
}

#[test]
fn a_counter_named_twice_among_many_is_charged_once() {
    let puppet = puppet!();
    let meters = |add| (10..40).map(move |name| json!({"counter": format!("{name}"), "add": add}));
    let chain = puppet.chain([json!({"meters": Vec::from_iter(meters(2).chain(meters(3).rev()))})]);
    allowed(puppet.run(&chain, "t"));
    assert_eq!(puppet.counts(), Vec::from_iter((10..40).map(|name| (format!("p0:{name}"), 3))));
}

#[test]
fn a_denial_says_what_is_left_and_when_to_retry() {
    let puppet = puppet!();
    let chain = |add| {
        puppet.chain([json!({"meters": [{"add": add, "at_most": 5 * UNIT / 2, "seconds": 60}]})])
    };
    allowed(puppet.run(&chain(2 * UNIT), "t"));
    assert_eq!(
        denied(puppet.run(&chain(UNIT), "t")).to_string(),
        "limit. 0.5 left. Retry in 59 s. [rule: limit, policy: p0]"
    );
    assert_eq!(denied(puppet.run(&chain(3 * UNIT), "t")).retry_after_ms(), None);
}

#[test]
fn waiving_lifts_only_the_approved_holds_and_still_charges() {
    let puppet = puppet!();
    let meters = json!([{"add": 4, "at_most": 1, "hold": true, "rule": "ask"}, {"add": 4, "at_most": 5, "rule": "cap"}]);
    let chain = puppet.chain([json!({"verdict": "hold", "meters": meters})]);
    let release = |rules: &[&str]| {
        chain
            .judge(call("t", json!({})))
            .waive(|hold| rules.contains(&hold.rule()))
            .settle(&*puppet.ledger)
    };
    assert_eq!(held(release(&["held"])), ["ask"]);
    allowed(release(&["held", "ask"]));
    assert_eq!(denied(release(&["held", "ask", "cap"])).rule(), "cap");
    assert_eq!(puppet.counts(), [("p0:n".into(), 4)]);
}

#[test]
fn a_refund_gives_the_room_back() {
    let puppet = puppet!();
    let chain = puppet.chain([json!({"meters": [{"add": 1, "at_most": 1}]})]);
    allowed(puppet.run(&chain, "t")).refund(&*puppet.ledger).unwrap();
    allowed(puppet.run(&chain, "t"));
    denied(puppet.run(&chain, "t"));
}

#[test]
fn a_limit_is_exact_across_threads() {
    let puppet = puppet!();
    let chain = puppet
        .chain([json!({"describe": {"reusable": true}, "meters": [{"add": 1, "at_most": 50}]})]);
    let passes =
        || (0..50).filter(|_| matches!(puppet.run(&chain, "t"), Outcome::Allowed(_))).count();
    let passed: usize = std::thread::scope(|scope| {
        [(); 8].map(|()| scope.spawn(passes)).map(|thread| thread.join().unwrap())
    })
    .iter()
    .sum();
    assert_eq!(passed, 50);
}

#[test]
fn a_shadow_has_its_own_counters_and_its_own_quota() {
    let puppet = puppet!();
    let ledger = MemoryLedger::with_quota(1);
    let chain =
        puppet.chain([json!({"meters": [{"counter": "shared/n", "add": 1, "at_most": 1}]})]);
    allowed(run(&chain.clone().into_shadow(), call("t", json!({})), &ledger));
    allowed(run(&chain, call("t", json!({})), &ledger));
    let another = puppet.chain([json!({"meters": [{"add": 1}]})]);
    assert!(
        denied(run(&another, call("t", json!({})), &ledger))
            .message()
            .contains("limit of 1 live counters")
    );
}

#[test]
fn long_counter_names_stay_apart() {
    let puppet = puppet!();
    let meter = |last| json!({"counter": "é".repeat(5000) + last, "add": 1});
    allowed(puppet.run(&puppet.chain([json!({"meters": [meter("a"), meter("b")]})]), "t"));
    assert_eq!(
        Vec::from_iter(puppet.counts().iter().map(|(name, used)| (name.len() < 400, *used))),
        [(true, 1); 2]
    );
}

struct Broken(Result<Applied, LedgerError>);

impl Ledger for Broken {
    fn apply(&self, _: &Step) -> Result<Applied, LedgerError> {
        self.0.clone()
    }

    fn refund(&self, _: &Step) -> Result<(), LedgerError> {
        Ok(())
    }
}

#[test]
fn a_broken_ledger_stops_what_it_should_have_counted_and_nothing_else() {
    let puppet = puppet!();
    let down = Broken(Err(LedgerError::Unavailable("down".into())));
    let metered = puppet.chain([json!({"meters": [{"add": 1}]})]);
    for ledger in [&down, &Broken(Ok(Applied::new(Vec::new(), true)))] {
        assert_eq!(denied(run(&metered, call("t", json!({})), ledger)).rule(), Refusal::LEDGER);
    }
    let costs = puppet.chain([json!({"describe": requires("replies"), "charges": [{"add": 1}]})]);
    let release =
        allowed(run(&costs, call("t", json!({})), &down)).review(r#"{"result":{}}"#, 0, &down);
    assert!(matches!(release, Release::Withheld(refusal) if refusal.rule() == Refusal::LEDGER));
}

#[test]
fn a_month_ends_when_the_calendar_says() {
    const DAY: u64 = 86_400_000;
    // Days since 1970 of 2024-02-01, 2024-03-01, 2100-02-01, 2100-03-01, 2400-02-01 and 2400-03-01.
    for (first, next) in [(0, 31), (19_754, 19_783), (47_513, 47_541), (157_085, 157_114)] {
        assert_eq!(
            [first * DAY, next * DAY - 1].map(|time| Window::Month.expiry_ms(time)),
            [next * DAY; 2]
        );
    }
}

#[test]
fn a_clock_that_steps_back_opens_no_window_twice() {
    let mut tally = Tally::default();
    tally.charge(Window::Fixed(60), 61_000, 1);
    tally.charge(Window::Fixed(60), 59_000, 1);
    assert_eq!([59_000, 61_000, 120_000].map(|time| tally.used(time)), [2, 2, 0]);
}

#[test]
fn a_sliding_counter_stays_small_and_never_reads_low() {
    let mut tally = Tally::default();
    for time in (0..200_000).step_by(10) {
        tally.charge(Window::Sliding(60), time, 1);
    }
    assert!(tally.parts().len() <= 251);
    assert!((6000..=6024).contains(&tally.used(199_990)), "{}", tally.used(199_990));
}
