//! The module that `witgate new --lang rust` writes, with a fresh instance for each call.

use wasmtime::component::{Component, Linker};
use wasmtime::{Enabled, Engine, PoolingAllocationConfig, Store};
use witgate_runtime::ledger::MemoryLedger;
use witgate_runtime::{Chain, Options};

use crate::rounds::{Case, serve, time};
use crate::{allows, caller, runtime};
use exports::witgate::policy::judge as wit;

wasmtime::component::bindgen!({
    path: "../../wit",
    world: "policy",
    ownership: Borrowing { duplicate_if_necessary: false },
});

const SETTINGS: &str = r#"{"daily":1e12}"#;

/// The last is held for a person.
fn cases() -> [Case; 4] {
    [20, 100, 5, 101].map(|amount| Case {
        tool: "refund".into(),
        args: format!(r#"{{"amount":{amount},"customer":"cus_8Hq2","note":"March invoice"}}"#),
        allowed: amount <= 100,
    })
}

pub fn in_witgate(component: &[u8]) {
    let policy = runtime().load(component, Options::default().settings(SETTINGS)).unwrap();
    let (chain, caller, ledger) = (Chain::new([policy]).unwrap(), caller(), MemoryLedger::new());
    serve(|| time(&cases(), |case| allows(&chain, &caller, &ledger, case)));
}

/// wasmtime set up for fast instances, with no limits, no check of the arguments and no ledger.
pub fn bare(component: &[u8]) {
    let mut pool = PoolingAllocationConfig::new();
    if PoolingAllocationConfig::is_pagemap_scan_available() {
        pool.pagemap_scan(Enabled::Yes)
            .linear_memory_keep_resident(2 << 20)
            .table_keep_resident(64 << 10);
    }
    let engine = Engine::new(wasmtime::Config::new().allocation_strategy(pool)).unwrap();
    let mut linker = Linker::new(&engine);
    let mut log = linker.instance("witgate:policy/log@1.0.0").unwrap();
    log.func_wrap("write", |_, (_,): (String,)| Ok(())).unwrap();
    let linked = linker.instantiate_pre(&Component::new(&engine, component).unwrap());
    let linked = PolicyPre::new(linked.unwrap()).unwrap();

    let (settings, context) = (&SETTINGS.into(), &"{}".into());
    let allows = |case: &Case| {
        let mut store = Store::new(&engine, ());
        let instance = linked.instantiate(&mut store).unwrap();
        let judge = instance.witgate_policy_judge();
        judge.call_configure(&mut store, settings).unwrap().unwrap();
        let caller = wit::Caller { server: "billing", grant: "agent", session: None, context };
        let call = wit::Call { caller, tool: &case.tool, args: &case.args, time_ms: 0, context };
        matches!(judge.call_on_call(&mut store, call).unwrap().verdict, wit::Verdict::Allow)
    };
    serve(|| time(&cases(), allows));
}
