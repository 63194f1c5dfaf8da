//! Recordings. Every use of the ledger by a live call passes through here.

use witgate_ledger::Store;
use witgate_runtime::ledger::{Ledger, LedgerError};
use witgate_runtime::{Call, Chain, Cleared, Judged, Outcome, Release};

use crate::Config;

pub(crate) struct Recorder;

/// Ties a reply or a refund to its call in the recording.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Mark;

impl Recorder {
    pub(crate) fn open(config: &Config, _store: &dyn Store) -> anyhow::Result<Self> {
        anyhow::ensure!(config.record.is_none(), "this build cannot record");
        Ok(Self)
    }

    pub(crate) fn settle(&self, judged: Judged, ledger: &dyn Ledger) -> (Outcome, Mark) {
        (judged.settle(ledger), Mark)
    }

    pub(crate) fn review(
        &self,
        _mark: Mark,
        (chain, call): (&Chain, &Call),
        reply: &str,
        time_ms: u64,
        ledger: &dyn Ledger,
    ) -> Release {
        chain.review(call, reply, time_ms, ledger)
    }

    pub(crate) fn refund(
        &self,
        _mark: Mark,
        cleared: Cleared,
        ledger: &dyn Ledger,
    ) -> Result<(), LedgerError> {
        cleared.refund(ledger)
    }
}
