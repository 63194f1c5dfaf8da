//! The one decision path: judge, settle, review.

mod chain;
mod meter;
mod refusal;
mod review;
mod settle;

pub use chain::{Chain, LiveChain};
pub use refusal::Refusal;
pub use review::{Cleared, Release};
pub use settle::{Denied, Held, Judged, Outcome};
