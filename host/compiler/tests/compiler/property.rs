//! Random documents and calls, judged by the guest and by the plain evaluator.

use std::cell::RefCell;
use std::collections::HashMap;

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use serde_json::{Value, json};

use crate::gate::Gate;
use crate::plain;

fn one_of(values: Value) -> BoxedStrategy<Value> {
    prop::sample::select(values.as_array().unwrap().clone()).boxed()
}

fn condition() -> impl Strategy<Value = Value> {
    let path = one_of(json!([
        "args.a",
        "args.a",
        "args.b",
        "args.a.b",
        "args.a[]",
        "args.a[0]",
        "args.b[].a",
        "args.b[]?.a"
    ]));
    let op = prop_oneof![
        (one_of(json!(["eq", "neq", "contains"])), one_of(json!([1, 2, "1", "ab", "a", true]))),
        (one_of(json!(["lt", "lte", "gt", "gte", "max_length"])), one_of(json!([0, 1, 2]))),
        (one_of(json!(["in", "not_in"])), one_of(json!([[2, 1], ["b", "ab", "1"], [true]]))),
        (Just(json!("regex")), one_of(json!(["^a", "b$", "[0-9]"]))),
        (Just(json!("exists")), one_of(json!([true, false]))),
    ];
    let test =
        (path, op).prop_map(|(path, (op, value))| json!({"path": path, "op": op, "value": value}));
    test.prop_recursive(3, 4, 2, |inner| {
        prop_oneof![
            inner.clone().prop_map(|inner| json!({"not": inner})),
            vec(inner.clone(), 0..3).prop_map(|list| json!({"any": list})),
            vec(inner, 0..3).prop_map(|list| json!({"all": list})),
        ]
    })
}

fn entry() -> impl Strategy<Value = Value> {
    let clauses = || {
        let clause = vec(condition(), 1..3).prop_map(|list| json!({"conditions": list}));
        prop_oneof![3 => Just(Vec::new()), 1 => vec(clause, 1..3)]
    };
    let counted = one_of(json!([
        {"counter": "calls"}, {"counter": "calls"}, {"counter": "other"},
        {"counter": "one", "increment_from": "args.a"}, {"counter": "sum", "increment_from": "args.b[]?.a"},
    ]));
    let limit = (counted, 0..12u8, one_of(json!(["deny", "approve"]))).prop_map(
        |(mut limit, max, on_exceed): (Value, u8, Value)| {
            (limit["window"], limit["max"], limit["on_exceed"]) =
                ("day".into(), max.into(), on_exceed);
            limit
        },
    );
    let action = one_of(json!([
        null,
        null,
        null,
        null,
        "allow",
        "allow",
        "allow",
        "deny",
        "require_approval"
    ]));
    let limits = prop_oneof![2 => Just(Vec::new()), 1 => vec(limit, 1..3)];
    (clauses(), clauses(), clauses(), limits, action).prop_map(|(require, deny_if, approve_if, limits, action)| {
        let mut entry = json!({"require": require, "deny_if": deny_if, "approve_if": approve_if, "limits": limits});
        if !action.is_null() {
            entry["action"] = action;
        }
        entry
    })
}

fn policy() -> impl Strategy<Value = Value> {
    let tools = btree_map(prop::sample::select(vec!["x", "xy", "z", "x*", "*"]), entry(), 1..4);
    let all_tools = prop_oneof![2 => Just(json!({})), 1 => entry()];
    let hide = one_of(json!([[], [], [], ["z"], ["xy*"]]));
    (one_of(json!(["allow", "deny"])), tools, all_tools, hide).prop_map(|(default, tools, all_tools, hide)| {
        json!({"version": "1", "default": default, "tools": tools, "all_tools": all_tools, "hide": hide})
    })
}

fn args() -> impl Strategy<Value = Value> {
    let object = |inner: BoxedStrategy<Value>| {
        let key = prop::sample::select(vec!["a", "a", "a", "b", "b", "b", "A", "c"]);
        btree_map(key, inner, 0..3).prop_map(|members| json!(members))
    };
    let scalar = one_of(json!([0, 1, 1, 2, 0.5, -1, "1", "a", "ab", "true", true, false, null]));
    let value = scalar.prop_recursive(2, 6, 2, move |inner| {
        prop_oneof![vec(inner.clone(), 0..3).prop_map(Value::from), object(inner)]
    });
    object(value.boxed())
}

#[test]
fn compiled_documents_agree_with_a_plain_evaluator() {
    let config = Config { cases: 500, failure_persistence: None, ..Config::default() };
    let mut runner =
        TestRunner::new_with_rng(config, TestRng::from_seed(RngAlgorithm::ChaCha, &[7; 32]));
    let calls = vec((prop::sample::select(vec!["x", "xy", "z"]), args()), 30);
    let seen = RefCell::new(HashMap::<&str, usize>::new());
    let agree = |(policy, calls): (Value, Vec<(&str, Value)>)| {
        let (gate, mut counts) = (Gate::new(policy.to_string()), HashMap::new());
        for (tool, args) in calls {
            let expected = plain::verdict(&policy, &mut counts, tool, &args);
            prop_assert_eq!(
                gate.verdict(tool, &args.to_string()),
                expected,
                "{} {} under {}",
                tool,
                args,
                policy
            );
            *seen.borrow_mut().entry(expected).or_default() += 1;
        }
        Ok(())
    };
    runner.run(&(policy(), calls), agree).unwrap();
    assert!(
        ["allow", "deny", "hold"].iter().all(|verdict| seen.borrow()[verdict] > 500),
        "{seen:?}"
    );
}
