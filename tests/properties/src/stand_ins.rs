//! What the `wire` module names outside itself.

use std::fmt;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub message_bytes: usize,
    pub message_depth: usize,
}

impl Limits {
    pub const USUAL: Self = Self { message_bytes: 16 << 20, message_depth: 128 };
    /// With these, short inputs pass the limits too.
    pub const ALL: [Self; 3] = [
        Self::USUAL,
        Self { message_bytes: 3000, message_depth: 128 },
        Self { message_bytes: 60, message_depth: 3 },
    ];
}

/// There are none here: no policy runs.
pub enum Refusal {}

impl Refusal {
    pub fn rule(&self) -> &str {
        match *self {}
    }

    pub fn message(&self) -> &str {
        match *self {}
    }

    pub fn name(&self) -> &str {
        match *self {}
    }

    pub fn policy(&self) -> Option<&Self> {
        match *self {}
    }

    pub fn remaining(&self) -> Option<u64> {
        match *self {}
    }

    pub fn retry_after_ms(&self) -> Option<u64> {
        match *self {}
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {}
    }
}
