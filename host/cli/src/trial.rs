//! Runs calls that are written as JSON against a chain, counting in memory.

pub use witgate_gateway::{CALL_KEYS as KEYS, Trial};
