//! The parser, against fixed cases and against serde_json.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::indexing_slicing)]

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;
use witgate_json::{
    Fault, Kind, Lookup, Number, Parser, Value, canonical, parse, printable, quote, same,
};
use witgate_json::{one_line, with_member, without_member};

fn fault(text: &str) -> Fault {
    parse(text).unwrap_err().fault
}

#[test]
fn a_repeated_key_is_refused_at_any_depth_and_through_escapes() {
    for text in
        [r#"{"a":1,"b":2,"a":1}"#, r#"[{"x":{"a":1,"\u0061":2}}]"#, r#"{"😀":1,"\ud83d\ude00":2}"#]
    {
        assert_eq!(fault(text), Fault::RepeatedKey, "{text}");
    }
    assert!(parse(r#"{"a":{"a":1},"b":{"a":1}}"#).is_ok());
}

#[test]
fn what_parsers_disagree_on_is_refused() {
    for text in
        ["1e999", "-1e309", "1.8e308", "1e-999", "1e99999999999999999999999", &"9".repeat(400)]
    {
        assert_eq!(fault(text), Fault::NumberOutOfRange, "{text}");
        assert!(Parser::new().tolerant().parse(text).is_ok());
    }
    for text in ["1.7976931348623157e308", "5e-324", "0e999", "123456789012345678901234567890"] {
        assert!(parse(text).is_ok(), "{text}");
    }
    assert_eq!(fault(r#""\ud83d""#), Fault::LoneSurrogate);
    assert_eq!(
        Parser::new().tolerant().parse(r#""\ud83dx""#).unwrap().as_str().unwrap(),
        "\u{fffd}x"
    );
    for text in
        ["\u{feff}{}", "NaN", "01", "1.", "+1", "[1,]", "{} {}", "\"\t\"", "", r#""\u+123""#]
    {
        assert!(matches!(fault(text), Fault::Expected(_)), "{text}");
    }
}

#[test]
fn depth_is_bounded() {
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    assert!(parse(&nested(128)).is_ok());
    assert_eq!(fault(&nested(129)), Fault::TooDeep(128));
    assert_eq!(fault(&"[".repeat(1_000_000)), Fault::TooDeep(128));
}

#[test]
fn numbers_compare_exactly() {
    let rising =
        ["-1e3", "-0.5", "0", "1e-30", "0.1", "1", "9007199254740992", "9007199254740993", "1e30"];
    let rising = rising.map(|text| Number::parse(text).unwrap());
    assert!(rising.is_sorted_by(|a, b| a < b));
    for (a, b) in [
        ("-0.0", "0"),
        ("1.50", "1.5"),
        ("1e2", "100"),
        ("0.00120e1", "0.012"),
        ("1000.5e-1", "100.05"),
    ] {
        assert_eq!(Number::parse(a), Number::parse(b));
        assert_eq!(Number::parse(a).unwrap().canonical(), b);
    }
}

#[test]
fn amounts_round_up_to_a_millionth() {
    let micros = |text| Number::parse(text).unwrap().micros();
    assert_eq!(micros("0.99"), Some(990_000));
    assert_eq!(micros("1.0000001"), Some(1_000_001));
    assert_eq!(micros("1e-300"), Some(1));
    assert_eq!(micros("-0"), Some(0));
    assert_eq!(micros("9223372036854.775807"), Some(i64::MAX as u64));
    assert_eq!(micros("9223372036854.7758071"), None);
    assert_eq!(micros("-0.0000001"), None);
}

#[test]
fn a_key_in_another_case_is_ambiguous() {
    for key in ["Kiss", "\u{212a}iss", "ki\u{17f}s", "k\u{131}ss", "K\u{130}SS", "kiß"] {
        let text = json!({"kiss": 1, key: 2}).to_string();
        assert!(matches!(parse(&text).unwrap().lookup("kiss"), Lookup::Ambiguous), "{key}");
    }
    for text in [r#"{"\u004biss":1}"#, r#"{"a":{"kiss":1}, "KISS" : 2}"#] {
        assert!(matches!(parse(text).unwrap().lookup("kiss"), Lookup::Ambiguous), "{text}");
    }
    assert!(matches!(parse(r#"{"kiss":1}"#).unwrap().lookup("\u{212a}iss"), Lookup::Ambiguous));
    assert!(matches!(parse(r#"{"\u006biss":1}"#).unwrap().lookup("kiss"), Lookup::Found(_)));
    assert!(matches!(parse(r#"{"kis":1,"kissé":2}"#).unwrap().lookup("kiss"), Lookup::Absent));
}

#[test]
fn edits_keep_the_other_bytes() {
    let object = parse("{\"a\": 1.0,\r\n\"b\" :[ 2 ] }").unwrap();
    assert_eq!(with_member(object, "a", "7"), "{\"a\": 7,\r\n\"b\" :[ 2 ] }");
    assert_eq!(one_line(&with_member(object, "c", "7")), r#"{"a": 1.0,  "b" :[ 2 ],"c":7}"#);
    assert_eq!(with_member(parse("{ }").unwrap(), "c", "7"), r#"{"c":7}"#);
    assert_eq!(without_member(object, "a"), r#"{"b":[ 2 ]}"#);
    assert!(same(object, parse(r#"{"b":[2],"\u0061":1}"#).unwrap()));
    assert!(!same(object, parse(r#"{"b":[2],"a":"1"}"#).unwrap()));
}

#[test]
fn terminal_escapes_are_spelled_out() {
    assert_eq!(printable("é\u{1b}[2J\n\u{202e}"), r"é\u{1b}[2J\n\u{202e}");
}

fn tree(value: Value<'_>) -> serde_json::Value {
    match value.kind() {
        Kind::Object => value.members().map(|(key, value)| (key, tree(value))).collect(),
        Kind::Array => value.elements().map(tree).collect(),
        Kind::String => value.as_str().unwrap().into(),
        _ => serde_json::from_str(value.text()).unwrap(),
    }
}

fn any_json() -> impl Strategy<Value = serde_json::Value> {
    let text = r#"(?s)([a-c"\\{}\[\],: ]|.){0,12}"#;
    let leaf = prop_oneof![
        Just(json!(null)),
        any::<bool>().prop_map(Into::into),
        any::<i64>().prop_map(Into::into),
        text.prop_map(Into::into)
    ];
    leaf.prop_recursive(4, 32, 5, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..5).prop_map(Into::into),
            prop::collection::vec((text, inner), 0..5)
                .prop_map(|members| members.into_iter().collect()),
        ]
    })
}

proptest! {
    #![proptest_config(Config { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn text_means_what_it_means_to_serde_json(expected in any_json()) {
        for text in [format!("{expected}"), format!("{expected:#}")] {
            let value = parse(&text).unwrap();
            prop_assert_eq!(&tree(value), &expected);
            prop_assert_eq!(&serde_json::from_str::<serde_json::Value>(&canonical(value)).unwrap(), &expected);
            prop_assert_eq!(serde_json::from_str::<String>(&quote(&text)).unwrap(), text);
        }
    }

    #[test]
    fn values_are_the_same_when_their_canonical_forms_are(
        value in any_json(), place: prop::sample::Index, change in r#"(0|\.0|e0|a|,1|"a":1,| )?"#
    ) {
        let text = format!("{value:#}");
        let mut characters: Vec<String> = text.chars().map(Into::into).collect();
        *place.get_mut(&mut characters) += &change;
        let (changed, sorted) = (characters.concat(), canonical(parse(&text).unwrap()));
        if let Ok(changed) = parse(&changed) {
            let (original, expected) = (Value::trusted(&sorted), canonical(changed) == sorted);
            prop_assert_eq!([same(original, changed), same(changed, original)], [expected; 2]);
        }
    }

    #[test]
    fn numbers_agree_with_whole_arithmetic(a in -20_000i64..20_000, b in -20_000i64..20_000, shift in 0u32..9) {
        let spell = |n: i64| format!("{}{}.{:03}0e{}", if n < 0 { "-" } else { "" }, n.abs() / 1000, n.abs() % 1000, i64::from(shift) - 5);
        let (x, y) = (spell(a), spell(b));
        let (x, y) = (Number::parse(&x).unwrap(), Number::parse(&y).unwrap());
        prop_assert_eq!(x.cmp(&y), a.cmp(&b));
        prop_assert_eq!(x.micros(), u64::try_from(a).ok().map(|a| (a * 10u64.pow(shift)).div_ceil(100)));
    }

    #[test]
    fn damaged_text_is_accepted_only_as_serde_json_reads_it(
        value in any_json(), place: prop::sample::Index, damage in r#"["\\{}\[\],:0e. u-]{0,2}"#
    ) {
        let mut characters: Vec<String> = value.to_string().chars().map(Into::into).collect();
        *place.get_mut(&mut characters) = damage;
        let text = characters.concat();
        match (parse(&text), serde_json::from_str::<serde_json::Value>(&text)) {
            (Ok(ours), theirs) => prop_assert_eq!(tree(ours), theirs.unwrap()),
            (Err(error), Ok(_)) => prop_assert!(matches!(error.fault, Fault::RepeatedKey | Fault::NumberOutOfRange)),
            (Err(_), Err(_)) => drop(canonical(Value::trusted(&text))),
        }
    }
}
