//! Typed arguments and amounts.

use serde::Deserialize;
use witgate_guest::prelude::*;

#[derive(Debug, Deserialize, PartialEq)]
struct Push {
    force: Option<bool>,
    #[serde(default)]
    refs: Vec<Ref>,
}

#[derive(Debug, Deserialize, PartialEq)]
struct Ref {
    kind: Kind,
    depth: Option<u8>,
}

#[derive(Debug, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Branch,
    Tag(String),
}

fn why(args: &str) -> String {
    Call::new("push", args).args::<Push>().unwrap_err().to_string()
}

#[test]
fn arguments_are_read_into_the_authors_types() {
    let args = r#"{"force": null, "other": [1], "refs": [{"kind": "branch", "depth": 2.0}, {"kind": {"tag": "v\u0031"}}]}"#;
    let refs = vec![
        Ref { kind: Kind::Branch, depth: Some(2) },
        Ref { kind: Kind::Tag("v1".into()), depth: None },
    ];
    assert_eq!(Call::new("push", args).args(), Ok(Push { force: None, refs }));
}

#[test]
fn a_key_in_another_case_is_an_error_at_any_depth_and_never_absent() {
    let call = Call::new("push", json!({"Force": true}));
    assert_eq!(call.arg::<Option<bool>>("other"), Ok(None));
    assert_eq!(
        call.arg::<bool>("other").unwrap_err().to_string(),
        "the argument `other` is missing"
    );
    assert!(call.arg::<Option<bool>>("force").unwrap_err().to_string().contains("another case"));
    assert!(call.with_arg("force", false).is_err());
    assert!(
        why(r#"{"force": false, "FORCE": true}"#).contains("`force` is written in another case")
    );
    assert!(
        why(r#"{"refs": [{"kind": "branch", "\u212aind": 1}]}"#)
            .contains("`refs`: `kind` is written")
    );
}

#[test]
fn an_error_names_the_argument_and_not_its_value() {
    assert_eq!(why(r#"{"force": "hunter2"}"#), "arguments: `force`: expected a boolean");
    assert_eq!(
        why(r#"{"refs": [{"kind": "hunter2"}]}"#),
        "arguments: `refs`: `kind`: expected one of: branch, tag"
    );
    assert_eq!(
        why(r#"{"refs": [{"kind": "branch", "depth": 777}]}"#),
        "arguments: `refs`: `depth`: expected u8"
    );
    assert_eq!(why(r#"{"refs": [["branch", 1]]}"#), "arguments: `refs`: expected an object");
}

#[test]
fn an_amount_is_exact_and_only_ever_a_number_in_range() {
    let read = |text: &str| Call::new("pay", format!(r#"{{"n": {text}}}"#)).arg::<Amount>("n");
    for (text, shown) in [
        ("0", "0"),
        ("1e2", "100"),
        ("0.0000001", "0.000001"),
        ("9007199254740.993001", "9007199254740.993001"),
    ] {
        assert_eq!(read(text).unwrap().to_string(), shown);
    }
    for text in ["-1", "\"1\"", "null", "true", "1e13", "[1]"] {
        assert!(read(text).unwrap_err().to_string().contains("zero or more"), "{text}");
    }
    assert_eq!(read("0.1").unwrap().checked_add(read("0.2").unwrap()), read("0.3").ok());
    assert_eq!(Amount::from(u64::MAX).checked_add(Amount::ONE), None);
    assert_eq!(serde_json::from_str::<Amount>("0.3").ok(), read("0.3").ok());
}

#[test]
fn with_arg_leaves_every_other_byte() {
    let call = Call::new("get", r#"{"id": 9007199254740993.0, "limit": 500}"#);
    let decision = Decision::allow().rewrite(&call.with_arg("limit", 50).unwrap());
    assert_eq!(decision.args(), Some(r#"{"id": 9007199254740993.0, "limit": 50}"#));
}

#[test]
fn claims_are_typed_and_may_be_missing() {
    let call = Call::new("get", "{}");
    assert_eq!(call.caller().claim::<String>("sub"), Ok(None));
    let call = call.with_claims(json!({"sub": "ann"}));
    assert_eq!(call.caller().claim("sub"), Ok(Some("ann".to_owned())));
    assert_eq!(call.caller().claim::<String>("org"), Ok(None));
}
