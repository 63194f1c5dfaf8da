//! Bytes to messages and back.

pub(crate) mod answer;
pub(crate) mod http1;
mod lines;
mod message;
pub(crate) mod mirror;
mod salvage;
pub(crate) mod sse;

pub(crate) use lines::Lines;
pub(crate) use message::{Malformed, Message, Sender, VERSION_KEY, object};
pub(crate) use salvage::Bounded;
