//! A policy on the bare bindings that does what its settings say, and misbehaves as the tool's name says.
#![cfg(target_arch = "wasm32")]

use std::hint::black_box;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};

use exports::witgate::policy::judge::{
    Call, Caller, Charge, Decision, Guest, Meter, Reason, Refusal, Release, Review, Scope, Verdict,
    Window,
};
use serde_json::{Value, json};

wit_bindgen::generate!({ path: "../../wit", world: "policy" });

static SETTINGS: OnceLock<Value> = OnceLock::new();
static CALLS: AtomicU32 = AtomicU32::new(0);

struct Puppet;
export!(Puppet);

impl Guest for Puppet {
    fn configure(settings: String) -> Result<(), String> {
        let settings = SETTINGS.get_or_init(|| serde_json::from_str(&settings).unwrap());
        misbehave(text(&settings["configure"]));
        settings["refuse"].as_str().map_or(Ok(()), |why| Err(why.into()))
    }

    fn describe() -> String {
        raw(&setting("describe")).unwrap_or("{}".into())
    }

    fn shows(_: Caller, tool: String, _: String) -> bool {
        misbehave(&tool);
        tool != text(&setting("hide"))
    }

    fn on_call(call: Call) -> Decision {
        misbehave(&call.tool);
        let mut args: Value = serde_json::from_str(&call.args).unwrap();
        let denies = setting("deny_args") == args;
        let verdict = match (call.tool.as_str(), text(&setting("verdict"))) {
            ("count", _) => {
                Verdict::Deny(reason(&(CALLS.fetch_add(1, Ordering::Relaxed) + 1).to_string()))
            }
            ("context", _) => {
                Verdict::Deny(reason(&format!("{} {}", call.caller.context, call.context)))
            }
            ("shout", _) => Verdict::Deny(reason(&"é".repeat(1 << 20))),
            ("garble", _) => Verdict::Deny(Reason { rule: garbage(), message: String::new() }),
            (_, "deny") => Verdict::Deny(reason("denied")),
            (_, "hold") => Verdict::Hold(reason("held")),
            _ if denies => Verdict::Deny(reason("those arguments")),
            _ => Verdict::Allow,
        };
        let mut rewritten = raw(&setting("args"));
        if let Some(members) = setting("set").as_object() {
            args.as_object_mut().unwrap().extend(members.clone());
            rewritten = Some(format!("{args:#}"));
        }
        if setting("increment") == true {
            rewritten = Some(json!({"n": args["n"].as_u64().unwrap() + 1}).to_string());
        }
        Decision {
            verdict,
            meters: list("meters").iter().map(meter).collect(),
            args: rewritten,
            extra: None,
        }
    }

    fn on_reply(_: Call, reply: String) -> Review {
        misbehave(text(&setting("on_reply")));
        let release = match (raw(&setting("replace")), setting("swap").as_array()) {
            (Some(reply), _) => Release::Replaced(reply),
            (_, Some(pair)) => Release::Replaced(reply.replace(text(&pair[0]), text(&pair[1]))),
            _ if setting("withhold") == true => Release::Withheld(reason("withheld")),
            _ => Release::Unchanged,
        };
        Review { release, charges: list("charges").iter().map(charge).collect(), extra: None }
    }
}

fn misbehave(how: &str) {
    match how {
        "loop" => while black_box(true) {},
        "recurse" => drop(black_box(recurse(0))),
        "hoard" => loop {
            std::mem::forget(black_box(Vec::<u8>::with_capacity(1 << 20)));
        },
        "trap" => core::arch::wasm32::unreachable(),
        "panic" => {
            witgate::policy::log::write("panic: no such account at src/lib.rs:7");
            core::arch::wasm32::unreachable()
        }
        "chatter" => (0..1000).for_each(|_| witgate::policy::log::write(&"x".repeat(10_000))),
        _ => {}
    }
}

fn recurse(depth: u32) -> u32 {
    // Through a pointer, so that it cannot become a loop.
    black_box(recurse as fn(u32) -> u32)(depth + 1) ^ depth
}

fn garbage() -> String {
    // SAFETY: it is not; this guest exists to hand the host text that is not UTF-8.
    unsafe { String::from_utf8_unchecked(black_box(vec![0xff, 0xfe])) }
}

fn meter(meter: &Value) -> Meter {
    let reason = reason(meter["rule"].as_str().unwrap_or("limit"));
    Meter {
        charge: charge(meter),
        at_least: meter["at_least"].as_u64(),
        at_most: meter["at_most"].as_u64(),
        otherwise: if meter["hold"] == true {
            Refusal::Hold(reason)
        } else {
            Refusal::Deny(reason)
        },
    }
}

fn charge(charge: &Value) -> Charge {
    Charge {
        counter: charge["counter"].as_str().unwrap_or("n").into(),
        scope: Scope::Grant,
        window: charge["seconds"]
            .as_u64()
            .map_or(Window::Lifetime, |seconds| Window::Fixed(seconds as u32)),
        add: charge["add"].as_u64().unwrap_or(0),
    }
}

fn reason(rule: &str) -> Reason {
    Reason { rule: rule.into(), message: rule.into() }
}

fn setting(key: &str) -> Value {
    SETTINGS.get().unwrap()[key].clone()
}

fn list(key: &str) -> Vec<Value> {
    setting(key).as_array().cloned().unwrap_or_default()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A value as JSON, or a string as it is, so that a test can have broken JSON returned.
fn raw(value: &Value) -> Option<String> {
    (!value.is_null()).then(|| value.as_str().map_or_else(|| value.to_string(), Into::into))
}
