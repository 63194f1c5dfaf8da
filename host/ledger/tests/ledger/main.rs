//! The three stores, against real files and a real Redis.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::indexing_slicing)]

mod contract;
mod differential;
mod location;
mod processes;
mod redis;
mod server;
mod sqlite;
mod steps;
