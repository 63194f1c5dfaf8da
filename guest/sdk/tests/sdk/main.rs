//! The SDK as an author uses it, natively. The compiler's tests run its checks and masking as Wasm.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::indexing_slicing)]

mod arguments;
mod contract;
