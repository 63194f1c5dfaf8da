//! What loads, and under which name.

use serde_json::json;
use witgate_runtime::{Chain, Config, LoadError, Options, Runtime, digest};

use crate::puppet::{COMPONENT, Puppet, requires};

#[test]
fn what_is_not_a_policy_is_refused_with_the_cause() {
    let runtime = Runtime::new(Config::default()).unwrap();
    let load = |bytes: &[u8]| runtime.load(bytes, Options::default()).unwrap_err().to_string();
    let wat = |text| load(&wat::parse_str(text).unwrap());
    for (error, cause) in [
        (load(b""), "magic number"),
        (load(b"\0asm\x0d\0\x01\0\x01\xff"), "not a valid WebAssembly component"),
        (wat("(module)"), "core module"),
        (wat("(component)"), "witgate:policy/judge@1.0.0"),
        (
            wat(r#"(component (import "acme:net/dial" (instance (export "dial" (func)))))"#),
            "acme:net/dial",
        ),
    ] {
        assert!(error.contains(cause), "{cause:?} is not in {error:?}");
    }
}

#[test]
fn a_component_past_the_limit_is_refused() {
    let Some(puppet) = Puppet::new(|config| config.component_limit = 1000) else { return };
    assert_eq!(puppet.load(Options::default(), json!({})).unwrap_err(), LoadError::TooLarge(1000));
}

#[test]
fn bad_settings_and_descriptions_stop_the_load() {
    let puppet = puppet!();
    let error = |settings| puppet.load(Options::default(), settings).unwrap_err();
    assert_eq!(error(json!({"refuse": "no\u{1b}[2J"})), LoadError::Settings(r"no\u{1b}[2J".into()));
    assert_eq!(
        error(json!({"describe": requires("telepathy")})),
        LoadError::Requires("telepathy".into())
    );
    for description in
        [json!("{"), json!([]), json!({"requires": "replies"}), json!({"reusable": "yes"})]
    {
        assert!(
            matches!(error(json!({"describe": description})), LoadError::Description(_)),
            "{description}"
        );
    }
    for name in ["", "(shadow) p", "a\nb"] {
        assert_eq!(error(json!({"describe": {"name": name}})), LoadError::Name(name.into()));
    }
    assert!(
        puppet.load(Options::default(), json!({"describe": {"later": 1, "name": null}})).is_ok()
    );
}

#[test]
fn the_name_is_the_operators_then_its_own_then_the_fallback() {
    let puppet = puppet!();
    let (fallback, own) =
        (Options::default().fallback_name("stem"), json!({"describe": {"name": "own"}}));
    assert_eq!(puppet.load(fallback.clone().name("given"), own.clone()).unwrap().name(), "given");
    assert_eq!(puppet.load(fallback.clone(), own).unwrap().name(), "own");
    let policy = puppet.load(fallback, json!({})).unwrap();
    assert_eq!((policy.name(), policy.digest()), ("stem", &*digest(COMPONENT.as_ref().unwrap())));
    assert_eq!(
        Chain::new([policy.clone(), policy]).unwrap_err(),
        LoadError::SameName("stem".into())
    );
}

#[test]
fn a_digest_is_sha256_in_hexadecimal() {
    assert_eq!(
        digest(b"abc"),
        "sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
    );
}
