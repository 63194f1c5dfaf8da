//! Inputs on which anything quadratic would never finish.

use serde_json::json;

use crate::gate::{Gate, call, tools};

const SIZE: usize = 16 << 20;

fn requires(test: &str) -> Gate {
    Gate::new(tools(&format!("t: {{require: [{{conditions: [{{{test}}}]}}]}}")))
}

#[test]
fn the_largest_string_is_read_to_its_end_by_each_operator() {
    let path = format!(r#"{{"x":"/{}../b\n"}}"#, "a/".repeat(SIZE / 2 - 20));
    for test in [
        "op: regex, value: '(a|a/)*b\\n$'",
        "op: contains, value: a/a/a/../b",
        "op: within, value: /a",
        "op: max_length, value: 16777216",
    ] {
        assert_eq!(
            requires(&format!("path: args.x, {test}")).verdict("t", &path),
            "allow",
            "{test}"
        );
    }
}

#[test]
fn a_glob_does_not_backtrack() {
    let gate = requires("path: args.x, op: glob, value: '**a*a**a*a**a*b'");
    assert_eq!(
        gate.rule("t", &json!({"x": "a".repeat(1 << 20)}).to_string()),
        "/tools/t/require/args.x-glob"
    );
}

#[test]
fn a_million_elements_are_each_tested_summed_and_rewritten() {
    let gate = Gate::new(tools(
        "t: {set: {'args.a[].m': 1}, deny_if: [{conditions: [{path: 'args.a[].n', op: not_in, value: [1, 2]}]}], \
         limits: [{counter: n, window: day, max: 999999, increment_from: 'args.a[].n'}]}",
    ));
    let args = format!(r#"{{"a":[{}{{"n":1}}]}}"#, r#"{"n":1},"#.repeat(999_999));
    assert_eq!(gate.rule("t", &args), "/tools/t/limits/n");
}

#[test]
fn a_number_of_millions_of_digits_compares_exactly() {
    let args = format!(r#"{{"x":1.{}1}}"#, "0".repeat(4 << 20));
    assert_eq!(requires("path: args.x, op: gt, value: 1").verdict("t", &args), "allow");
    assert_eq!(requires("path: args.x, op: lt, value: 1e999999999").verdict("t", &args), "allow");
}

#[test]
fn the_largest_reply_is_masked_to_its_end() {
    let reply = |secret| {
        format!(r#"{{"error":{{"message":"{}{secret}"}}}}"#, "line\\n".repeat(SIZE / 6 - 20))
    };
    let gate = Gate::new(tools(r"t: {redact: ['sk-\w+']}"));
    assert!(gate.reply(call("t", "{}"), &reply("sk-1")) == reply("[REDACTED]"));
}

#[test]
fn text_that_makes_each_search_reread_the_rest_is_masked_whole() {
    let reply = json!({"error": {"message": "a ".repeat(1 << 19)}}).to_string();
    let masked = Gate::new(tools("t: {redact: ['a.*b|a']}")).reply(call("t", "{}"), &reply);
    assert!(masked.len() < 1000 && masked.ends_with(r#"[REDACTED]"}}"#), "{}", masked.len());
}
