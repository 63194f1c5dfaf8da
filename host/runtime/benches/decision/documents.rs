//! Decisions by a document, on the calls that the peers get.

use serde_json::{Value, json};
use witgate_runtime::ledger::MemoryLedger;
use witgate_runtime::{Caller, Chain, LiveChain, Options, Runtime};

use crate::rounds::{cap, cases, serve, time};
use crate::{allows, caller, runtime};

/// Loads a document as a gateway does.
pub fn load(runtime: &Runtime, document: &str) -> Chain {
    let compiled = witgate_compiler::compile(document.as_bytes(), "bench.json").unwrap();
    let digest = witgate_runtime::digest(&compiled.component());
    let options = Options::default().settings(compiled.engine_settings()).digest(digest);
    Chain::new([runtime.load(witgate_compiler::ENGINE, options).unwrap()]).unwrap()
}

pub fn listing(tools: impl IntoIterator<Item = Value>) -> String {
    let named = tools.into_iter().enumerate().map(|(n, rules)| format!(r#""tool_{n}":{rules}"#));
    format!(r#"{{"version":"1","default":"deny","tools":{{{}}}}}"#, Vec::from_iter(named).join(","))
}

/// Two conditions for each tool.
pub fn document(tools: usize, counted: bool) -> String {
    let limit = counted.then(|| json!({"counter": "calls", "window": "day", "max": 1e12}));
    listing((0..tools).map(|tool| {
        json!({
            "require": [{"conditions": [{"path": "args.currency", "op": "in", "value": ["usd", "eur"]}]}],
            "deny_if": [{"conditions": [{"path": "args.amount", "op": "gt", "value": cap(tool)}]}],
            "limits": limit.as_slice(),
        })
    }))
}

pub fn tools(listed: usize, called: usize, counted: bool) {
    let chain = load(&runtime(), &document(listed, counted));
    let (caller, ledger, cases) = (caller(), MemoryLedger::new(), cases(called));
    serve(|| time(&cases, |case| allows(&chain, &caller, &ledger, case)));
}

/// The time between decisions, when threads with a grant each share one chain and one ledger.
pub fn threads(count: usize, counted: bool) {
    let live = LiveChain::new(load(&runtime(), &document(40, counted)));
    let (ledger, cases) = (MemoryLedger::new(), cases(40));
    // Longer than other rounds, since new threads take a moment to reach cores of their own.
    let rate = |number| {
        let caller = Caller::new("billing", format!("agent-{number}"));
        let round = |_| time(&cases, |case| allows(&live.current(), &caller, &ledger, case));
        (0..4).map(round).map(f64::recip).sum::<f64>() / 4.0
    };
    serve(|| {
        std::thread::scope(|scope| {
            let threads = Vec::from_iter((0..count).map(|it| scope.spawn(move || rate(it))));
            threads.into_iter().map(|thread| thread.join().unwrap()).sum::<f64>().recip()
        })
    });
}
