//! Runs witgate policies: sandboxed, chained and swappable.
//!
//! A [`Runtime`] loads a WebAssembly component as a [`Policy`]. A [`Chain`] of policies judges a
//! [`Call`], and the [`ledger`] settles its meters. Only that path makes a [`Cleared`] call, and
//! every failure on it is a denial.
//!
//! ```no_run
//! use witgate_runtime::ledger::MemoryLedger;
//! use witgate_runtime::{Call, Caller, Chain, Config, LiveChain, Options, Outcome, Runtime};
//!
//! let runtime = Runtime::new(Config::default())?;
//! let policy = runtime.load(&std::fs::read("policy.wasm")?, Options::default())?;
//! let (live, ledger) = (LiveChain::new(Chain::new([policy])?), MemoryLedger::new());
//!
//! let call = Call::new(Caller::new("billing", "agent-7"), "pay", r#"{"amount": 5}"#)?;
//! match live.current().judge(call).settle(&ledger) {
//!     Outcome::Allowed(cleared) => println!("send {}", cleared.call().args()),
//!     Outcome::Denied(refusal) => println!("{refusal}"),
//!     Outcome::Held(held) => println!("{}", held.first()),
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod call;
mod config;
mod digest;
mod error;
mod judge;
pub mod ledger;
mod policy;
mod runtime;
mod sandbox;

pub use call::{BadJson, Call, Caller};
pub use config::{Config, LogSink, Options};
pub use digest::digest;
pub use error::LoadError;
pub use judge::{Chain, Cleared, Denied, Held, Judged, LiveChain, Outcome, Refusal, Release};
pub use policy::{Policy, Requirement};
pub use runtime::Runtime;
