//! Limits and sequences.

use witgate_runtime::{Call, Caller};

use crate::gate::{Gate, START, call, call_by, tools};

const HOUR: u64 = 3_600_000;
const SUCCESS: &str = r#"{"result":{"content":[]}}"#;

fn limit(keys: &str) -> Gate {
    Gate::new(tools(&format!("t: {{limits: [{{counter: n, {keys}}}]}}")))
}

/// One letter for each verdict.
fn verdicts(gate: &Gate, calls: impl IntoIterator<Item = Call>) -> String {
    calls.into_iter().map(|call| &gate.verdict_of(call)[..1]).collect()
}

fn with_args(gate: &Gate, args: &[&str]) -> String {
    verdicts(gate, args.iter().map(|args| call("t", args)))
}

fn to_tools(gate: &Gate, tools: &[&str]) -> String {
    verdicts(gate, tools.iter().map(|tool| call(tool, r#"{"q":"x"}"#)))
}

/// After one call: another session, another server, another grant, and all three.
fn neighbours(gate: &Gate) -> String {
    let callers =
        [("x", "g", "1"), ("x", "g", "2"), ("y", "g", "3"), ("x", "h", "4"), ("z", "i", "5")];
    let caller = |(server, grant, session): (&str, &str, &str)| {
        Caller::new(server, grant).with_session(session)
    };
    verdicts(gate, callers.map(|who| call_by(caller(who), "t", "{}")))
}

#[test]
fn each_scope_shares_a_count_among_its_own_callers() {
    for (scope, expected) in [
        ("session", "aaaaa"),
        ("grant", "adaaa"),
        ("caller", "addaa"),
        ("SERVER", "adada"),
        ("global", "adddd"),
    ] {
        assert_eq!(
            neighbours(&limit(&format!("window: day, max: 1, scope: {scope}"))),
            expected,
            "{scope}"
        );
    }
}

#[test]
fn each_spelling_has_its_default_scope_and_scope_overrides_it() {
    for (entry, expected) in [
        ("limits: [{counter: n, window: day, max: 1}]", "adaaa"),
        ("rate_limit: {max: 1, window: 60}", "aaaaa"),
        ("rate_limit: {max: 1, window: 60, scope: global}", "adddd"),
        ("rate_limit: 1/Hour", "adada"),
        ("rate_limit: 1/hour, scope: grant", "adaaa"),
    ] {
        assert_eq!(neighbours(&Gate::new(tools(&format!("t: {{{entry}}}")))), expected, "{entry}");
    }
}

#[test]
fn fixed_windows_are_aligned_to_utc() {
    let april = (29 * 24 + 14) * HOUR;
    for (window, edge) in [
        ("second", 1000),
        ("MINUTE", 60_000),
        ("hour", HOUR),
        ("day", 14 * HOUR),
        ("month", april),
        ("90", 90_000),
    ] {
        let calls = [1, edge - 1, edge].map(|ms| call("t", "{}").at(START + ms));
        assert_eq!(
            verdicts(&limit(&format!("window: {window}, max: 1")), calls),
            "ada",
            "{window}"
        );
    }
}

#[test]
fn fractions_beyond_a_millionth_round_against_the_caller() {
    let gate = limit("window: day, max: 0.0000029, increment_from: args.n");
    assert_eq!(
        with_args(
            &gate,
            &[
                r#"{"n":1e-300}"#,
                r#"{"n":0.0000011}"#,
                r#"{"n":1e-6}"#,
                r#"{"n":1e-9}"#,
                r#"{"n":0}"#
            ]
        ),
        "adada"
    );
}

#[test]
fn increment_from_sums_an_array_and_denies_any_bad_element() {
    let gate = limit("window: day, max: 10, increment_from: 'args.a[].n'");
    let bad = [
        r#"{"a":[{"n":20},{"n":-15}]}"#,
        r#"{"a":[{"n":1},{}]}"#,
        "{}",
        r#"{"a":[{"n":9e12},{"n":9e12},{"n":9e12}]}"#,
    ];
    assert_eq!(with_args(&gate, &bad), "dddd");
    assert_eq!(
        with_args(&gate, &[r#"{"a":[{"n":4},{"n":6}]}"#, r#"{"a":[]}"#, r#"{"a":[{"n":0.1}]}"#]),
        "aad"
    );
}

#[test]
fn per_counts_each_value_however_it_is_spelled() {
    let gate = limit("window: day, max: 1, per: args.to");
    let values =
        ["5", "5.0", r#""5""#, r#""a""#, r#""\u0061""#, r#""b""#, "true", "null", "[1]", "{}"];
    assert_eq!(
        verdicts(&gate, values.map(|it| call("t", &format!(r#"{{"to":{it}}}"#)))),
        "addadaaddd"
    );
    let gate = limit("window: day, max: 1, per: 'args.to[]'");
    assert_eq!(
        with_args(&gate, &[r#"{"to":[1,2]}"#, r#"{"to":[3,2]}"#, r#"{"to":[3]}"#, r#"{"to":[]}"#]),
        "adad"
    );
}

#[test]
fn tools_share_a_named_counter_and_a_pattern_pools_its_rate() {
    let shared = "{limits: [{counter: n, window: day, max: 1}]}";
    let gate = Gate::new(tools(&format!(
        "a: {shared}, b: {shared}, c: {{rate_limit: 1/day}}, d: {{rate_limit: 1/day}}, 'p*': {{action: allow, rate_limit: 1/day}}"
    )));
    assert_eq!(to_tools(&gate, &["a", "b", "c", "d", "p1", "p2"]), "adaaad");
}

#[test]
fn an_edit_keeps_every_count() {
    let rules = |max| {
        [
            format!("{{when: {{args.q: x, args.r: '.*'}}, rate_limit: {max}/day}}"),
            format!("{{name: n{max}, rate_limit: {max}/hour}}"),
            format!("{{limits: [{{counter: n, window: day, max: {max}}}]}}"),
            format!(
                "{{state: {{counter: n, window: day}}, conditions: [{{path: state.t.n, op: lte, value: {max}}}]}}"
            ),
        ]
    };
    for (before, after) in rules(2).iter().zip(rules(3)) {
        let mut gate = Gate::new(tools(&format!("t: {{rules: [{before}]}}")));
        assert_eq!(with_args(&gate, &[r#"{"q":"x","r":""}"#; 3]), "aad");
        let after = after.replace("args.q: x, args.r: '.*'", "args.r: '.*', args.q: x");
        gate.edit(&tools(&format!("u: {{}}, t: {{rules: [{{rate_limit: 9/minute}}, {after}]}}")));
        assert_eq!(with_args(&gate, &[r#"{"q":"x","r":""}"#; 2]), "ad", "{after}");
    }
}

#[test]
fn state_counters_are_per_tool_and_lt_stays_below_its_bound() {
    let rule = |tool, op, bound| {
        format!(
            "{{rules: [{{state: {{counter: n, window: day}}, conditions: [{{path: state.{tool}.n, op: {op}, value: {bound}}}]}}]}}"
        )
    };
    let source = format!(
        "tools: {{a.b: {}, c: {}, '*': {}}}",
        rule("a.b", "lt", 2),
        rule("c", "lte", 2),
        rule("_global", "lte", 4)
    );
    assert_eq!(
        to_tools(&Gate::new(source), &["a.b", "a.b", "c", "c", "c", "other", "other"]),
        "adaadad"
    );
}

#[test]
fn after_needs_a_recent_success_of_each_tool() {
    let gate = Gate::new(tools("a: {}, b: {}, t: {after: [a, b]}"));
    gate.reply(call("a", "{}"), SUCCESS);
    for failure in [
        r#"{"error":{"code":1,"message":""}}"#,
        r#"{"result":{"isError":"true"}}"#,
        r#"{"result":{"resultType":"input_required"}}"#,
    ] {
        gate.reply(call("b", "{}"), failure);
        assert_eq!(gate.rule("t", "{}"), "/tools/t/after/b");
    }
    gate.reply(call("b", "{}"), r#"{"result":{"isError":false,"resultType":"complete"}}"#);
    assert_eq!(
        verdicts(&gate, [HOUR - 1, 2 * HOUR].map(|ms| call("t", "{}").at(START + ms))),
        "ad"
    );
}

#[test]
fn not_after_watches_unlisted_tools_without_admitting_them() {
    let entry = "t: {not_after: {tools: ['read_*'], window: 60, scope: session}}";
    assert_eq!(to_tools(&Gate::new(tools(entry)), &["read_a", "t"]), "da");
    let gate = Gate::new(tools(entry).replace("deny", "allow"));
    assert_eq!(to_tools(&gate, &["t", "read_a", "t"]), "aad");
    assert_eq!(gate.verdict_of(call("t", "{}").at(START + 120_000)), "allow");
}

#[test]
fn not_after_spans_servers_for_a_day_and_may_name_its_own_tool() {
    let gate = Gate::new(tools("t: {not_after: [t]}"));
    let on =
        |server, hours: u64| call_by(Caller::new(server, "g"), "t", "{}").at(START + hours * HOUR);
    assert_eq!(verdicts(&gate, [on("x", 0), on("y", 23), on("y", 26)]), "ada");
}
