//! One server's gate. Every transport brings its calls and replies here.

mod decide;
mod review;
mod rules;
mod settle;
mod shadow;
mod turns;

use std::cell::Cell;
use std::sync::Arc;

use arc_swap::ArcSwap;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use witgate_ledger::{Store, Trips};
use witgate_runtime::Judged;

pub(crate) use review::Reviewer;
pub(crate) use rules::{Guard, Rules};
pub(crate) use shadow::Shadows;

use crate::Limits;
use crate::approvals::Holds;
use crate::audit::{Audit, Line};
use crate::record::Recorder;
use crate::relay::{Deferrals, Definitions};
use crate::telemetry::Metrics;
use crate::upstream::Upstream;
use crate::wire::Malformed;

/// What all of a gateway's servers share, for as long as it runs.
pub(crate) struct Shared {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) audit: Arc<Audit>,
    pub(crate) metrics: Metrics,
    pub(crate) limits: Limits,
    pub(crate) recorder: Recorder,
    pub(crate) holds: Arc<Holds>,
    pub(crate) shadows: Shadows,
    pub(crate) deferrals: Deferrals,
    pub(crate) trips: Trips<Judged, settle::Unclaimed>,
    pub(crate) turns: turns::Turns,
    /// The gateway is stopping, and will wait no longer for servers.
    pub(crate) overdue: CancellationToken,
    /// Every caller is the grant `local`.
    pub(crate) anonymous: bool,
}

/// A server with its rules. It lasts across swaps, until the server is removed or replaced.
pub(crate) struct Gate {
    pub(crate) name: String,
    pub(crate) shared: Arc<Shared>,
    pub(crate) rules: ArcSwap<Rules>,
    pub(crate) upstream: ArcSwap<Upstream>,
    /// The tools of an HTTP server, as callers without a session see them.
    pub(crate) definitions: Arc<Definitions>,
    /// Marked when a swap may have changed what `tools/list` shows.
    pub(crate) changed: watch::Sender<()>,
    pub(crate) retired: CancellationToken,
}

impl Gate {
    pub(crate) fn new(
        name: &str,
        shared: Arc<Shared>,
        upstream: Arc<Upstream>,
        rules: Arc<Rules>,
    ) -> Self {
        Self {
            name: name.into(),
            shared,
            rules: rules.into(),
            upstream: upstream.into(),
            definitions: Arc::default(),
            changed: watch::Sender::new(()),
            retired: CancellationToken::new(),
        }
    }

    /// Records a client's message that was refused before any policy saw it.
    pub(crate) fn report_refused(&self, grant: &str, malformed: &Malformed) {
        self.shared.metrics.refused_message(&self.name, malformed.kind);
        let line = Line::new("refused").text("server", &self.name).text("grant", grant);
        self.shared.audit.note(line.text("kind", malformed.kind).text("reason", &malformed.why));
    }
}

thread_local! {
    static IN_PLACE: Cell<bool> = const { Cell::new(false) };
}

/// Runs `work` on a thread that may block. What it polls stays there, and takes no turns.
pub(crate) fn in_place<T>(work: impl FnOnce() -> T) -> T {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            IN_PLACE.set(self.0);
        }
    }
    let _restore = Restore(IN_PLACE.replace(true));
    work()
}

/// Runs `work` here if it is known to be quick, and otherwise where it cannot stall other calls.
///
/// `None` if it did not finish, which callers treat as a fault.
pub(crate) async fn aside<T: Send + 'static>(
    quick: bool,
    work: impl FnOnce() -> T + Send + 'static,
) -> Option<T> {
    if quick || IN_PLACE.get() {
        Some(work())
    } else {
        tokio::task::spawn_blocking(work).await.ok()
    }
}

/// The time, in milliseconds since the Unix epoch.
pub(crate) fn now_ms() -> u64 {
    u64::try_from(jiff::Timestamp::now().as_millisecond()).unwrap_or_default()
}
