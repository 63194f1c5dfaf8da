//! witgate's MCP gateway.
//!
//! A message travels `wire` → `relay` → `gate` → `upstream`. The `stdio` and `http` modules only
//! frame it, and `reload` keeps what the gate enforces in step with the files on disk.
//!
//! This crate is the inside of the `witgate` binary, and its Rust interface is not stable. To embed
//! policies in another program, use `witgate-tower` or `witgate-runtime`.

pub mod adapter;
mod approvals;
mod audit;
mod config;
mod console;
mod gate;
mod gateway;
mod http;
mod in_order;
mod lock;
mod random;
mod record;
mod relay;
mod reload;
mod signals;
mod start;
mod stdio;
mod telemetry;
mod trial;
mod upstream;
mod wire;
mod workers;

pub use approvals::{
    Approval, ApprovalError, Approvals, Choice, HeldBy, WebhookConfig, WebhookFormat,
};
pub use config::{Config, GrantConfig, Limits, PolicyRef, ServerConfig, TlsConfig, Transport};
pub use console::{Role, User, UserError, Users};
pub use lock::{FieldChange, Lock, LockError, PinChange, PinState};
pub use record::{ReplayReport, Selection, replay};
pub use reload::{Loader, Source, check_config};
pub use start::run;
pub use trial::{CALL_KEYS, Trial};
pub use upstream::{Endpoint, ProbeError, Survey, probe};
pub use wire::answer::Stop;
