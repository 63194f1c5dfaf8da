//! What must hold of witgate's parsers and framers for any input.
//!
//! Each property takes bytes and panics if it is broken. It returns whether the input was accepted
//! and so tested in depth, which lets the quick tests show that they are not idle.

// The gateway's own source, since depending on its crate would put wasmtime in the fuzzers' build.
#[allow(dead_code, unused_imports)]
#[path = "../../../host/gateway/src/wire/mod.rs"]
mod wire;
extern crate self as witgate_runtime;

mod documents;
mod forwarded;
mod framing;
mod headers;
mod input;
mod json;
mod messages;
mod responses;
mod stand_ins;
mod tree;

pub use documents::{document, patch};
pub use forwarded::forwarded;
pub use framing::{lines, sse};
pub use headers::headers;
pub use json::json;
pub use messages::message;
pub use responses::response;
use stand_ins::{Limits, Refusal};
