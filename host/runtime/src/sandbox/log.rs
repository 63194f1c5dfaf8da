//! A policy's lines for the operator, bounded in length and rate.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::LogSink;

pub(super) const LINE_LIMIT: usize = 2048;
const LINES_A_SECOND: u32 = 20;

pub(super) struct Log {
    policy: String,
    sink: Option<LogSink>,
    /// When the current second began, and the lines offered in it.
    second: Mutex<(Instant, u32)>,
}

impl Log {
    pub(super) fn new(policy: &str, sink: Option<LogSink>) -> Self {
        Self { policy: policy.into(), sink, second: Mutex::new((Instant::now(), 0)) }
    }

    pub(super) fn write(&self, line: &str) {
        let Some(sink) = &self.sink else { return };
        let offered = {
            let mut second = self.second.lock();
            if second.0.elapsed() >= Duration::from_secs(1) {
                *second = (Instant::now(), 0);
            }
            second.1 = second.1.saturating_add(1);
            second.1
        };
        if offered <= LINES_A_SECOND {
            sink(&self.policy, super::clip(line, LINE_LIMIT));
        } else if offered == LINES_A_SECOND + 1 {
            sink(&self.policy, "(further lines in this second are dropped)");
        }
    }
}
