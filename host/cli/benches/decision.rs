//! One decision from JSON text, beside serde_json parsing the same text and deciding nothing.
#![allow(clippy::unwrap_used)]

use std::hint::black_box;
use std::time::Instant;

use serde_json::json;
use witgate_gateway::{Limits, Loader, PolicyRef};
use witgate_runtime::ledger::MemoryLedger;
use witgate_runtime::{Call, Caller, Chain, Outcome};

const ROUNDS: usize = 15;
const CALLS: u32 = 40_000;

/// Each call's arguments, and whether it is allowed.
const ARGS: [(&str, bool); 4] = [
    (r#"{"amount":120,"currency":"usd","customer":"cus_8Hq2","note":"March invoice"}"#, true),
    (r#"{"amount":499.99,"currency":"eur","customer":"cus_1Kd9","note":"Refund"}"#, true),
    (r#"{"amount":20,"currency":"usd","customer":"cus_77Za","note":"April invoice"}"#, true),
    (r#"{"amount":501,"currency":"usd","customer":"cus_8Hq2","note":"Too much"}"#, false),
];

fn chain(loader: &Loader, tools: usize, limited: bool) -> Chain {
    let limits =
        Vec::from_iter(limited.then(|| json!({"counter": "calls", "window": "day", "max": 1e12})));
    let rules = json!({
        "require": [{"conditions": [{"path": "args.currency", "op": "in", "value": ["usd", "eur"]}]}],
        "deny_if": [{"conditions": [{"path": "args.amount", "op": "gt", "value": 500}]}],
        "limits": limits,
    });
    let tools: serde_json::Map<_, _> =
        (0..tools).map(|tool| (format!("tool_{tool}"), rules.clone())).collect();
    let document = json!({"version": "1", "default": "deny", "tools": tools}).to_string();
    Chain::new([loader.load_bytes(document.as_bytes(), &PolicyRef::new("bench.json")).unwrap()])
        .unwrap()
}

/// Microseconds for each call.
fn time(mut work: impl FnMut(&str, &str, bool)) -> f64 {
    let names = Vec::from_iter((0..39).map(|tool| format!("tool_{tool}")));
    let calls = names.iter().cycle().zip(ARGS.iter().cycle()).take(CALLS as usize);
    let started = Instant::now();
    calls.for_each(|(tool, (args, allowed))| work(tool, args, *allowed));
    started.elapsed().as_secs_f64() * 1e6 / f64::from(CALLS)
}

fn main() {
    let loader = Loader::new(&Limits::default(), Default::default()).unwrap();
    let (caller, ledger) = (Caller::new("billing", "agent"), MemoryLedger::new());
    let mut rows = [
        ("serde_json parsing the arguments", None, Vec::new()),
        ("decision, 40 tools, two conditions", Some(chain(&loader, 40, false)), Vec::new()),
        ("the same with a counter in memory", Some(chain(&loader, 40, true)), Vec::new()),
        ("decision, 10,000 tools", Some(chain(&loader, 10_000, false)), Vec::new()),
    ];
    // In turns, so that a busy moment falls on every row alike.
    for _ in 0..ROUNDS {
        for (_, chain, times) in &mut rows {
            times.push(time(|tool, args, allowed| match chain {
                None => drop(black_box(
                    serde_json::from_str::<serde_json::Value>(black_box(args)).unwrap(),
                )),
                Some(chain) => {
                    let outcome =
                        chain.judge(Call::new(caller.clone(), tool, args).unwrap()).settle(&ledger);
                    assert_eq!(matches!(outcome, Outcome::Allowed(_)), allowed);
                }
            }));
        }
    }
    let mut baseline = None;
    for (name, _, mut times) in rows {
        times.sort_by(f64::total_cmp);
        let median = *times.get(ROUNDS / 2).unwrap();
        println!("{name:40} {median:6.2} µs  {:5.1} x", median / *baseline.get_or_insert(median));
    }
}
