//! Guests that misbehave.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::json;
use witgate_runtime::{Caller, LoadError, Options};

use crate::puppet::{Puppet, allowed, assert_fault, call, denied, requires, run};

fn impatient() -> Option<Puppet> {
    Puppet::new(|config| config.time_limit = Duration::from_millis(1500))
}

#[test]
fn a_guest_that_fails_denies_the_call_with_the_cause_and_the_next_is_unharmed() {
    let Some(puppet) = Puppet::new(|config| config.memory_limit = 32 << 20) else { return };
    for reusable in [false, true] {
        let chain = puppet.chain([json!({"describe": {"reusable": reusable}})]);
        for (tool, cause) in [
            ("recurse", "overflowed its stack"),
            ("hoard", "memory limit of 33554432 bytes"),
            ("trap", "trapped: wasm `unreachable`"),
            ("panic", "no such account at src/lib.rs:7"),
            ("garble", "broken answer: invalid utf-8"),
        ] {
            let refusal = denied(puppet.run(&chain, tool));
            assert_fault(&refusal, cause);
            assert_eq!(refusal.policy().unwrap().name(), "p0");
            allowed(puppet.run(&chain, "fine"));
        }
    }
}

#[test]
fn a_policy_that_never_returns_denies_the_call_while_others_are_judged() {
    let Some(puppet) = impatient() else { return };
    let chain = puppet.chain([json!({"describe": {"reusable": true}})]);
    std::thread::scope(|scope| {
        let looping = scope.spawn(|| denied(puppet.run(&chain, "loop")));
        let mut meanwhile = 0;
        while !looping.is_finished() {
            allowed(puppet.run(&chain, "fine"));
            meanwhile += 1;
            std::thread::sleep(Duration::from_millis(10));
        }
        assert_fault(&looping.join().unwrap(), "time limit of 1.5s");
        assert!(meanwhile > 2);
    });
    allowed(puppet.run(&chain, "fine"));
}

#[test]
fn a_policy_that_hangs_or_traps_in_configure_does_not_load() {
    let Some(puppet) = impatient() else { return };
    for (how, cause) in [("loop", "time limit"), ("trap", "trapped"), ("recurse", "stack")] {
        let error = puppet.load(Options::default(), json!({"configure": how})).unwrap_err();
        assert!(matches!(&error, LoadError::Start(why) if why.contains(cause)), "{error}");
    }
}

#[test]
fn nonsense_in_an_answer_is_a_fault() {
    let puppet = puppet!();
    let rewriting = |args: &str| json!({"describe": requires("rewrites"), "args": args});
    for (settings, cause) in [
        (rewriting("{"), "not JSON"),
        (rewriting("[]"), "not a JSON object"),
        (rewriting(r#"{"a":1,"a":2}"#), "repeats a key"),
        (json!({"args": {"a": 1}}), "without requiring `rewrites`"),
        (json!({"meters": [{"add": 1u64 << 63}]}), "2^63"),
        (json!({"meters": [{"at_most": u64::MAX}]}), "2^63"),
        (json!({"meters": [{"add": 1, "seconds": 0}]}), "zero seconds"),
        (json!({"meters": vec![json!({"add": 1}); 1025]}), "more than 1024 meters"),
    ] {
        assert_fault(&denied(puppet.run(&puppet.chain([settings]), "fine")), cause);
    }
    assert_eq!(puppet.counts(), []);
}

#[test]
fn nothing_passes_between_calls_unless_the_policy_is_reusable() {
    let puppet = puppet!();
    let count = |chain| denied(puppet.run(chain, "count")).rule().to_owned();
    let (fresh, warm) =
        (puppet.chain([json!({})]), puppet.chain([json!({"describe": {"reusable": true}})]));
    assert_eq!([count(&fresh), count(&fresh)], ["1", "1"]);
    assert_eq!([count(&warm), count(&warm)], ["1", "2"]);
    let elsewhere = std::thread::scope(|scope| scope.spawn(|| count(&warm)).join().unwrap());
    assert_eq!(elsewhere, "3", "an idle instance serves any thread");
    denied(puppet.run(&warm, "trap"));
    assert_eq!(count(&warm), "1", "a trapped instance is dropped");
}

#[test]
fn what_a_guest_says_is_bounded() {
    let lines = Arc::new(Mutex::new(Vec::new()));
    let sink = lines.clone();
    let log = Arc::new(move |policy: &str, line: &str| {
        sink.lock().unwrap().push((policy.to_owned(), line.len()))
    });
    let Some(puppet) = Puppet::new(|config| config.log = Some(log)) else { return };
    let chain = puppet.chain([json!({})]);
    allowed(puppet.run(&chain, "chatter"));
    let lines = lines.lock().unwrap();
    assert_eq!(lines[0], ("p0".into(), 2048));
    assert!(lines.len() < 500, "{} of 1000 lines were passed on", lines.len());

    let refusal = denied(puppet.run(&chain, "shout"));
    assert_eq!((refusal.rule().len(), refusal.message().len()), (512, 8192));
}

#[test]
fn a_tool_on_which_a_policy_fails_is_hidden() {
    let Some(puppet) = impatient() else { return };
    let chain = puppet.chain([json!({}), json!({"hide": "b"})]);
    let mut tools = Vec::from(
        ["a", "b", "trap", "c", "loop", "d"].map(|name| json!({"name": name}).to_string()),
    );
    tools.insert(0, r#"{"name":"a","name":"b"}"#.into());
    let shown = chain.shows(&Caller::new("server", "agent"), tools.iter().map(String::as_str));
    assert_eq!(shown, [false, true, false, false, true, false, false]);
}

#[test]
fn only_a_policy_that_requires_definitions_is_given_one() {
    let puppet = puppet!();
    let caller = Caller::new("server", "agent").with_claims(r#"{"sub":"x"}"#).unwrap();
    let described = witgate_runtime::Call::new(caller, "context", "{}").unwrap();
    let described =
        described.with_meta(r#"{"k":1}"#).unwrap().with_definition(r#"{"name":"t"}"#).unwrap();
    let seen = |settings, call| {
        denied(run(&puppet.chain([settings]), call, &*puppet.ledger)).message().to_owned()
    };
    assert_eq!(seen(json!({}), call("context", json!({}))), "{} {}");
    assert_eq!(seen(json!({}), described.clone()), r#"{"claims":{"sub":"x"}} {"meta":{"k":1}}"#);
    assert_eq!(
        seen(json!({"describe": requires("definitions")}), described),
        r#"{"claims":{"sub":"x"}} {"meta":{"k":1},"definition":{"name":"t"}}"#
    );
}
