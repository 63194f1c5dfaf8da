//! What the gateway tells monitoring systems: Prometheus metrics and OpenTelemetry traces.
//!
//! Neither ever holds an argument's value.

mod decisions;
mod metrics;
mod traces;

pub use metrics::{Metrics, OpenSession};
pub use traces::{CallSpan, Traces, init};

/// The longest tool or rule name reported, in bytes. MCP asks for tool names of at most 128.
const MAX_NAME: usize = 128;

/// Stands in for names past a cap on their length or number.
const OTHER: &str = "(other)";

/// A name that is too long is replaced, not cut, so that it cannot pose as a shorter one.
fn bounded(name: &str) -> &str {
    if name.len() > MAX_NAME || name.contains(char::is_control) { OTHER } else { name }
}
