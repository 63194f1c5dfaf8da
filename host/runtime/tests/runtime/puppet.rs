//! Builds `tests/puppet`, and loads it with the settings that a test gives.

use std::process::Command;
use std::sync::{Arc, LazyLock};

use serde_json::{Value, json};
use witgate_runtime::ledger::{Ledger, MemoryLedger};
use witgate_runtime::{
    Call, Caller, Chain, Cleared, Config, LoadError, Options, Outcome, Policy, Refusal, Runtime,
};

const BUILD: &str = r#"
    source tests/setup/wasm.sh || exit 3
    PATH=${WITGATE_GUEST_PATH:+$WITGATE_GUEST_PATH:}$PATH CARGO_PROFILE_GUEST_LTO=false \
        cargo build --quiet --locked --profile guest --target wasm32-unknown-unknown --target-dir "$0" -p witgate-puppet
"#;

pub static COMPONENT: LazyLock<Option<Vec<u8>>> = LazyLock::new(|| {
    let target = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap();
    let root = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
    let status =
        Command::new("bash").args(["-c", BUILD]).arg(target).current_dir(root).status().unwrap();
    if status.code() == Some(3) && std::env::var("CI").as_deref() != Ok("true") {
        eprintln!("skipped: no Rust here builds WebAssembly");
        return None;
    }
    assert!(status.success(), "the puppet does not build");
    let module =
        std::fs::read(target.join("wasm32-unknown-unknown/guest/witgate_puppet.wasm")).unwrap();
    Some(wit_component::ComponentEncoder::default().module(&module).unwrap().encode().unwrap())
});

pub struct Puppet {
    pub runtime: Runtime,
    pub ledger: Arc<MemoryLedger>,
}

impl Puppet {
    pub fn new(adjust: impl FnOnce(&mut Config)) -> Option<Self> {
        COMPONENT.as_ref()?;
        let mut config = Config::default();
        config.time_limit = std::time::Duration::from_secs(60);
        config.cache_dir = Some(concat!(env!("CARGO_TARGET_TMPDIR"), "/code").into());
        adjust(&mut config);
        Some(Self { runtime: Runtime::new(config).unwrap(), ledger: Arc::default() })
    }

    pub fn load(&self, options: Options, settings: Value) -> Result<Policy, LoadError> {
        self.runtime.load(COMPONENT.as_ref().unwrap(), options.settings(settings.to_string()))
    }

    /// A chain of puppets named `p0`, `p1` and so on.
    pub fn chain<const N: usize>(&self, settings: [Value; N]) -> Chain {
        let load = |(place, settings)| {
            self.load(Options::default().name(format!("p{place}")), settings).unwrap()
        };
        Chain::new(settings.into_iter().enumerate().map(load)).unwrap()
    }

    pub fn run(&self, chain: &Chain, tool: &str) -> Outcome {
        run(chain, call(tool, json!({})), &*self.ledger)
    }

    /// Each counter's owner, name and reading.
    pub fn counts(&self) -> Vec<(String, u64)> {
        let counters = self.ledger.counters(0).into_iter();
        let mut counts = Vec::from_iter(counters.map(|(counter, tally, _)| {
            (format!("{}:{}", counter.policy, counter.name), tally.used(0))
        }));
        counts.sort();
        counts
    }
}

pub fn call(tool: &str, args: Value) -> Call {
    Call::new(Caller::new("server", "agent"), tool, args.to_string()).unwrap().at(1000)
}

pub fn run(chain: &Chain, call: Call, ledger: &dyn Ledger) -> Outcome {
    chain.judge(call).settle(ledger)
}

pub fn requires(requirement: &str) -> Value {
    json!({"requires": [requirement]})
}

#[track_caller]
pub fn allowed(outcome: Outcome) -> Cleared {
    let Outcome::Allowed(cleared) = outcome else { panic!("not allowed: {outcome:?}") };
    cleared
}

#[track_caller]
pub fn denied(outcome: Outcome) -> Refusal {
    let Outcome::Denied(denied) = outcome else { panic!("not denied: {outcome:?}") };
    denied.refusal().clone()
}

/// The rules that hold the call.
#[track_caller]
pub fn held(outcome: Outcome) -> Vec<String> {
    let Outcome::Held(held) = outcome else { panic!("not held: {outcome:?}") };
    held.holds().map(|hold| hold.rule().into()).collect()
}

#[track_caller]
pub fn assert_fault(refusal: &Refusal, cause: &str) {
    assert_eq!(refusal.rule(), Refusal::FAULT);
    assert!(refusal.message().contains(cause), "{cause:?} is not in {:?}", refusal.message());
}
