//! Which rule speaks first, what is listed, the short spellings, and rewrites.

use witgate_runtime::Outcome;

use crate::gate::{Gate, call, tools};

fn given(key: &str) -> String {
    format!("[{{conditions: [{{path: args.{key}, op: exists, value: true}}]}}]")
}

#[test]
fn the_first_denial_in_the_fixed_order_is_reported_and_holds_come_last() {
    let spent =
        |name| format!("[{{counter: {name}, window: day, max: 0, increment_from: args.{name}}}]");
    let gate = Gate::new(format!(
        "version: 1\ndefault: deny\nhide: [gone]\nall_tools: {{limits: {}, require: {}}}\ntools:\n  \
         gone: {{action: deny}}\n  \
         t: {{approve_if: {}, limits: {}, deny_if: {}, rules: [{{when: {{args.seq: y}}, after: [t]}}, \
         {{when: {{args.act: y}}, action: deny}}], set: {{args.o.p: 1}}}}",
        spent("all"),
        given("need"),
        given("hold"),
        spent("own"),
        given("bad"),
    ));
    let mut args = serde_json::json!({"o": 1, "act": "y", "bad": 1, "seq": "y", "own": 1, "all": 1, "hold": 1});
    for (rule, key, mended) in [
        ("/tools/t/set/args.o.p", "o", None),
        ("/tools/t/action", "act", None),
        ("/all_tools/require/args.need-exists", "need", Some(1)),
        ("/tools/t/deny_if/args.bad-exists", "bad", None),
        ("/tools/t/after/t", "seq", None),
        ("/tools/t/limits/own", "own", Some(0)),
        ("/all_tools/limits/all", "all", Some(0)),
        ("/tools/t/approve_if/args.hold-exists", "hold", None),
        ("allow", "", None),
    ] {
        assert_eq!(gate.rule("t", &args.to_string()), rule);
        args[key] = mended.into();
    }
    assert_eq!([gate.rule("gone", "{}"), gate.rule("other", "{}")], ["(hidden)", "(default deny)"]);
}

#[test]
fn a_hidden_tool_is_unlisted_and_a_denied_one_stays_listed() {
    let listed = |gate: &Gate| {
        ["a b.c-d", "denied", "x", "drop_y", "get_z", "put_z"].map(|it| gate.shows(it))
    };
    let source = tools(
        "a b.c-d: {}, denied: {action: deny}, x: {hide: true}, get_*: {action: allow}, put_*: {}",
    );
    let source = source + "hide: ['d*p_*']\n";
    assert_eq!(listed(&Gate::new(&source)), [true, true, false, false, true, true]);
    assert_eq!(
        listed(&Gate::new(source + "hide_unlisted: true")),
        [true, true, false, false, true, false]
    );
    let gate = Gate::new("{version: 1, default: allow, hide: ['*']}");
    assert_eq!((listed(&gate), gate.rule("a", "{}").as_str()), ([false; 6], "(hidden)"));
}

#[test]
fn a_pattern_admits_only_with_action_allow_and_a_bare_star_never() {
    let gate = Gate::new(tools(
        "'get_*': {action: allow}, '*_key': {action: deny}, 'a*a': {rules: [{action: allow}]}, \
         'q*': {action: allow, when: {args.q: ^ok}}, '*': {action: allow}",
    ));
    let verdicts =
        ["get_", "get_a/b", "get_key", "xget_a", "aa", "a", "q"].map(|it| gate.verdict(it, "{}"));
    assert_eq!(verdicts, ["allow", "allow", "deny", "deny", "allow", "deny", "deny"]);
    assert_eq!([r#"{"q":"ok"}"#, r#"{"q":1}"#].map(|it| gate.verdict("q", it)), ["allow", "deny"]);
}

#[test]
fn an_allow_with_when_skips_later_unconditional_denies_in_its_list_and_nothing_else() {
    let allow = "{when: {'args.q[]': ^ok}, action: allow}";
    let gate = Gate::new(tools(&format!(
        "later: {{rules: [{allow}, {{action: deny}}]}}, earlier: {{rules: [{{action: deny}}, {allow}]}}, \
         outer: {{action: deny, rules: [{allow}]}}, held: {{rules: [{allow}, {{action: require_approval}}]}}, \
         guarded: {{rules: [{allow}, {{when: {{'args.q[]': k}}, action: deny}}]}}, \
         bare: {{rules: [{{action: allow}}, {{action: deny}}]}}"
    )));
    let verdicts = ["later", "earlier", "outer", "held", "guarded", "bare"]
        .map(|it| gate.verdict(it, r#"{"q":["ok"]}"#));
    assert_eq!(verdicts, ["allow", "deny", "deny", "hold", "deny", "deny"]);
    assert_eq!(gate.verdict("later", r#"{"q":["ok","no"]}"#), "deny");
}

#[test]
fn an_unclear_when_applies_denies_holds_and_limits() {
    let gate = Gate::new(tools(
        "d: {when: {args.q: x}, action: deny}, h: {when: {args.q: x}, action: require_approval}, \
         l: {when: {args.q: x}, rate_limit: 1/day}",
    ));
    let verdicts = |args| ["d", "h", "l", "l"].map(|tool| gate.verdict(tool, args));
    assert_eq!(verdicts(r#"{"q":"y"}"#), ["allow"; 4]);
    assert_eq!(verdicts(r#"{"Q":"y"}"#), ["deny", "hold", "allow", "deny"]);
}

#[test]
fn a_refusal_carries_the_authors_message_and_never_an_arguments_value() {
    let gate = Gate::new(tools(
        "a: {action: Deny, reason: Not here.}, \
         b: {rules: [{name: small, conditions: [{path: args.n, op: LTE, value: 5}], on_deny: Too big.}]}, \
         c: {deny_if: [{conditions: [{path: args.n, op: eq, value: hunter2}]}]}, \
         d: {limits: [{counter: n, window: day, max: 0, per: args.n}]}, \
         e: {require: [{conditions: [{path: args.n, op: exists}, {path: args.n, op: lte, value: 5}]}]}",
    ));
    let said =
        ["a", "b", "c", "d", "e"].map(|tool| match gate.settle(call(tool, r#"{"n":"hunter2"}"#)) {
            Outcome::Denied(refusal) => format!("{}: {}", refusal.rule(), refusal.message()),
            other => panic!("{other:?}"),
        });
    assert_eq!(said[..2], ["/tools/a/action: Not here.", "/tools/b/rules/small: Too big."]);
    assert!(said[4].starts_with("/tools/e/require/args.n-lte: This call is allowed only when `args.n` is at most 5. An argument"));
    assert!(!said.concat().contains("hunter2"), "{said:?}");
}

#[test]
fn every_hold_is_shown_and_must_be_waived() {
    let over = |n| format!("{{conditions: [{{path: args.n, op: gt, value: {n}}}]}}");
    let gate = Gate::new(tools(&format!("t: {{approve_if: [{}, {}]}}", over(1), over(2))));
    let Outcome::Held(held) = gate.settle(call("t", r#"{"n":3}"#)) else { panic!("not held") };
    let rules: Vec<_> = held.holds().map(|hold| hold.rule()).collect();
    assert_eq!(rules, ["/tools/t/approve_if/args.n-gt", "/tools/t/approve_if/args.n-gt #2"]);
    let ledger = witgate_runtime::ledger::MemoryLedger::new();
    let release = |waived: &[&str]| {
        gate.chain
            .judge(call("t", r#"{"n":3}"#))
            .waive(|hold| waived.contains(&hold.rule()))
            .settle(&ledger)
    };
    assert!(matches!(release(&rules[..1]), Outcome::Held(_)));
    assert!(matches!(release(&rules), Outcome::Allowed(_)));
}

#[test]
fn set_changes_only_its_paths_and_denies_an_unclear_one() {
    let gate = Gate::new(tools(
        "t: {set: {args.o.dry: true}}, each: {set: {'args.a[].n': 0}}, some: {set: {'args.a[]?.n': 0}}, \
         first: {set: {'args.a[0]': {k: 1.50}}}, 'fir*': {set: {'args.a[0]': 2}}",
    ));
    for (tool, args, sent) in [
        ("t", "{}", Some(r#"{"o":{"dry":true}}"#)),
        ("t", r#"{"o":null}"#, Some(r#"{"o":{"dry":true}}"#)),
        (
            "t",
            r#"{"id": 9007199254740993, "o": {"dry": 0, "s": "\u00e9"}}"#,
            Some(r#"{"id": 9007199254740993, "o": {"dry": true, "s": "\u00e9"}}"#),
        ),
        ("t", r#"{"o":{"dry":true,"DRY":false}}"#, None),
        ("t", r#"{"o":"{}"}"#, None),
        ("each", r#"{"a":[{"n":5},{}]}"#, Some(r#"{"a":[{"n":0},{"n":0}]}"#)),
        ("each", "{}", Some("{}")),
        ("each", r#"{"a":[{},5]}"#, None),
        ("some", r#"{"a":[{"n":5},{}]}"#, Some(r#"{"a":[{"n":0},{}]}"#)),
        ("first", r#"{"a":[7,8]}"#, Some(r#"{"a":[{"k":1.50},8]}"#)),
        ("first", r#"{"a":[]}"#, None),
    ] {
        let outcome = gate.settle(call(tool, args));
        let got = if let Outcome::Allowed(cleared) = &outcome {
            Some(cleared.call().args())
        } else {
            None
        };
        assert_eq!(got, sent, "{tool} {args}");
    }
}
