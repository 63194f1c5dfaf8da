//! The binary's commands, run as a user would run them.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::indexing_slicing)]

mod access;
mod author;
mod document;
mod survey;
