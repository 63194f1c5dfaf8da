//! witgate's lines for the operator, queued for Python's `logging`.

use std::fmt::{self, Write as _};
use std::sync::{Condvar, Mutex, PoisonError};

use pyo3::prelude::*;
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;

/// How many lines may wait before later ones are dropped.
const QUEUE: usize = 2048;

static LINES: Mutex<Vec<(u8, String)>> = Mutex::new(Vec::new());
static ARRIVED: Condvar = Condvar::new();

/// The lines since the last call, each with its level in `logging`.
#[pyfunction]
pub fn take_log(py: Python<'_>, wait: bool) -> Vec<(u8, String)> {
    py.detach(|| {
        let lines = LINES.lock().unwrap_or_else(PoisonError::into_inner);
        let lines = ARRIVED.wait_while(lines, |lines| wait && lines.is_empty());
        std::mem::take(&mut *lines.unwrap_or_else(PoisonError::into_inner))
    })
}

pub fn start() {
    let _ = tracing_subscriber::registry().with(Queue).try_init();
}

struct Queue;

impl<S: Subscriber> Layer<S> for Queue {
    // Libraries log URLs and headers, which can hold secrets.
    fn enabled(&self, metadata: &Metadata<'_>, _: Context<'_, S>) -> bool {
        metadata.target().starts_with("witgate") && *metadata.level() <= Level::INFO
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let level = match *event.metadata().level() {
            Level::ERROR => 40,
            Level::WARN => 30,
            _ => 20,
        };
        let mut text = Text(String::new());
        event.record(&mut text);
        let line = Vec::from_iter(text.0.lines().map(witgate_json::printable)).join("\n");
        let mut lines = LINES.lock().unwrap_or_else(PoisonError::into_inner);
        if lines.len() < QUEUE {
            lines.push((level, line));
        }
        ARRIVED.notify_one();
    }
}

struct Text(String);

impl Visit for Text {
    fn record_debug(&mut self, _: &Field, value: &dyn fmt::Debug) {
        let _ = write!(self.0, "{value:?}");
    }
}
