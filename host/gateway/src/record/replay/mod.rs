//! Judges a recording again, a line at a time.

mod book;
mod event;
mod names;
mod recent;
mod report;
mod retrial;

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, bail, ensure};
use witgate_runtime::{Chain, Requirement};

use self::event::Event;
pub use self::report::ReplayReport;
use self::retrial::Retrial;
use super::{VERSION, is_recording, without_mark};

/// A longer line is taken for damage.
const LINE_LIMIT: u64 = 256 << 20;

/// Which calls the candidate judges. The rest stay as they were, charges included.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Selection {
    /// Only calls to this server.
    pub server: Option<String>,
    /// Only calls by this grant.
    pub grant: Option<String>,
}

impl Selection {
    fn has(&self, event: &Event<'_>) -> bool {
        self.server.as_deref().is_none_or(|server| event.server.as_deref() == Some(server))
            && self.grant.as_deref().is_none_or(|grant| event.grant.as_deref() == Some(grant))
    }
}

/// Finds what `chain` would have changed in a recording. This blocks, and touches no ledger.
pub fn replay(recording: &Path, chain: &Chain, only: &Selection) -> anyhow::Result<ReplayReport> {
    let input = File::open(recording).map(|file| BufReader::with_capacity(256 << 10, file));
    input
        .map_err(Into::into)
        .and_then(|input| read(input, chain, only))
        .with_context(|| format!("cannot replay {}", recording.display()))
}

fn read(mut input: impl BufRead, chain: &Chain, only: &Selection) -> anyhow::Result<ReplayReport> {
    ensure!(is_recording(input.fill_buf()?), "it is not a recording made with --record, in UTF-8");
    let mut retrial = Retrial::new(chain, only);
    let (mut text, mut first_damaged, mut defined) = (Vec::new(), None, false);
    for line in 1.. {
        text.clear();
        match input.by_ref().take(LINE_LIMIT).read_until(b'\n', &mut text)? as u64 {
            0 => break,
            LINE_LIMIT if !text.ends_with(b"\n") => _ = input.skip_until(b'\n')?,
            _ => {}
        }
        let text = without_mark(&text).trim_ascii();
        if text.is_empty() {
            continue;
        }
        let event = Event::read(text);
        if let Some(version) = event.as_ref().and_then(|event| event.version)
            && version != VERSION
        {
            bail!(
                "line {line} has recording format {version}, and this witgate reads only \
                 {VERSION}; upgrade witgate"
            );
        }
        defined |= event.as_ref().is_some_and(|event| event.definition.is_some());
        if event.and_then(|event| retrial.take(&event, line)).is_none() {
            retrial.report.damaged += 1;
            first_damaged.get_or_insert(line);
        }
    }

    let mut report = retrial.into_report();
    // A misspelt name must not pass for a candidate that changes nothing.
    ensure!(
        report.calls + report.skipped > 0 || report.left_out == 0,
        "none of its {} calls is of that server and grant",
        report.left_out
    );
    let wants = [(Requirement::Replies, report.replies > 0), (Requirement::Definitions, defined)];
    for (wanted, _) in wants.into_iter().filter(|(wanted, had)| chain.requires(*wanted) && !had) {
        report.notes.push(format!(
            "The candidate reads {}, and was shown none. To record them, run it with --shadow.",
            wanted.name()
        ));
    }
    report.finish(first_damaged.unwrap_or_default());
    Ok(report)
}
