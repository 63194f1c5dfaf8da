//! The runtime, with real guests.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::indexing_slicing)]

/// The puppet, or else a return from a test that cannot run here.
macro_rules! puppet {
    () => {
        match crate::puppet::Puppet::new(|_| {}) {
            Some(puppet) => puppet,
            None => return,
        }
    };
}

mod cache;
mod chains;
mod counting;
mod loading;
mod memory;
mod precompiled;
mod puppet;
mod sandbox;
