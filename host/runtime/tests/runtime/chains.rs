//! Several policies: verdicts, rewrites, replies and swaps.

use serde_json::{Value, json};
use witgate_runtime::{Caller, Chain, LiveChain, Release};

use crate::puppet::{allowed, assert_fault, call, denied, held, requires, run};

const REPLY: &str = r#"{"result":{"text":"a"}}"#;

#[test]
fn deny_outranks_hold_and_hold_outranks_allow() {
    let puppet = puppet!();
    let (allow, hold, deny) = (json!({}), json!({"verdict": "hold"}), json!({"verdict": "deny"}));
    assert_eq!(
        held(puppet.run(&puppet.chain([allow.clone(), hold.clone(), hold.clone()]), "t")),
        ["held", "held"]
    );
    let refusal = denied(puppet.run(&puppet.chain([hold, allow, deny]), "t"));
    assert_eq!(refusal.to_string(), "denied. [rule: denied, policy: p2]");
}

#[test]
fn an_empty_chain_denies_and_hides_everything() {
    let puppet = puppet!();
    assert_eq!(denied(puppet.run(&Chain::default(), "t")).rule(), "(no policy)");
    assert_eq!(Chain::default().shows(&Caller::new("s", "g"), [r#"{"name":"t"}"#]), [false]);
}

#[test]
fn every_policy_judges_the_final_arguments() {
    let puppet = puppet!();
    let set = |members| json!({"describe": requires("rewrites"), "set": members});
    let cleared = allowed(run(
        &puppet.chain([set(json!({"a": 1})), set(json!({"b": 2}))]),
        call("t", json!({"a": 0})),
        &*puppet.ledger,
    ));
    assert_eq!(
        serde_json::from_str::<Value>(cleared.call().args()).unwrap(),
        json!({"a": 1, "b": 2})
    );
    assert_eq!(cleared.call().original_args(), Some(r#"{"a":0}"#));

    for earlier in [
        json!({"deny_args": {"b": 2}}),
        json!({"describe": requires("rewrites"), "deny_args": {"b": 2}}),
    ] {
        assert_eq!(
            denied(puppet.run(&puppet.chain([earlier, set(json!({"b": 2}))]), "t")).rule(),
            "those arguments"
        );
    }
    let mended = json!({"describe": requires("rewrites"), "deny_args": {}});
    allowed(puppet.run(&puppet.chain([mended, set(json!({"b": 2}))]), "t"));
}

#[test]
fn changing_the_final_arguments_is_a_fault_but_respelling_them_is_not() {
    let puppet = puppet!();
    let set = |value| json!({"describe": requires("rewrites"), "set": {"n": value}});
    let outcome = |chain| run(&chain, call("t", json!({"n": 1})), &*puppet.ledger);
    assert_fault(&denied(outcome(puppet.chain([set(2), set(3)]))), "final arguments again");
    let restless = json!({"describe": requires("rewrites"), "increment": true});
    assert_fault(&denied(outcome(puppet.chain([restless]))), "final arguments again");
    let cleared = allowed(outcome(puppet.chain([set(1)])));
    assert_eq!((cleared.call().args(), cleared.call().original_args()), (r#"{"n":1}"#, None));
}

#[test]
fn replies_are_reviewed_in_order_by_the_versions_that_allowed_the_call() {
    let puppet = puppet!();
    let swap = |from, to| json!({"describe": requires("replies"), "swap": [from, to]});
    let live = LiveChain::new(puppet.chain([
        swap("\"a", "\"b"),
        json!({"withhold": true}),
        swap("\"b", "\"c"),
    ]));
    let cleared = allowed(puppet.run(&live.current(), "t"));
    live.swap(puppet.chain([json!({"verdict": "deny"})]));
    denied(puppet.run(&live.current(), "t"));
    let release = cleared.review(REPLY, 0, &*puppet.ledger);
    assert!(
        matches!(&release, Release::Replaced(reply) if reply == r#"{"result":{"text":"c"}}"#),
        "{release:?}"
    );
}

#[test]
fn a_fault_in_review_withholds_the_reply_and_later_costs_still_count() {
    let puppet = puppet!();
    let costs = json!({"describe": requires("replies"), "charges": [{"add": 5}]});
    let faults = [
        ("on_reply", json!("trap"), "trapped"),
        ("replace", json!("{"), "not JSON"),
        ("replace", json!({"result": {}, "id": 9}), "one object"),
        ("replace", json!({"result": 1}), "one object"),
    ];
    for (key, value, cause) in faults {
        let chain =
            puppet.chain([json!({"describe": requires("replies"), key: value}), costs.clone()]);
        let Release::Withheld(refusal) =
            allowed(puppet.run(&chain, "t")).review(REPLY, 0, &*puppet.ledger)
        else {
            panic!("{key} was not withheld");
        };
        assert_fault(&refusal, cause);
    }
    assert_eq!(puppet.counts(), [("p1:n".into(), 20)]);
}
