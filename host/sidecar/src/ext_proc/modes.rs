//! The configurations of Envoy under which nothing can pass unseen.

use std::collections::BTreeSet;

use http::StatusCode;
use parking_lot::Mutex;

use super::proto::ProcessingRequest;
use crate::answer::Problem;

/// How Envoy sends a body. In both, it holds the headers back until it is told what to do with it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    /// In one message, which follows the answer to the headers.
    Buffered,
    /// In pieces as they come. Only what is sent back goes on.
    Duplex,
}

#[derive(Clone, Copy)]
pub(super) struct Modes {
    pub(super) request: Mode,
    pub(super) response: Mode,
}

impl Modes {
    /// Reads the first message of a stream.
    pub(super) fn of(first: &ProcessingRequest) -> Result<Self, Problem> {
        if first.observability_mode {
            return Err(misconfigured(
                "`observability_mode` is on, so Envoy lets every call through unjudged",
            ));
        }
        let config = first.protocol_config.as_ref().ok_or_else(|| {
            misconfigured("this Envoy is too old to send `protocol_config`, which tells its modes")
        })?;
        Ok(Self {
            request: mode("request_body_mode", config.request_body_mode)?,
            response: mode("response_body_mode", config.response_body_mode)?,
        })
    }
}

fn mode(setting: &str, number: i32) -> Result<Mode, Problem> {
    let name = match number {
        2 => return Ok(Mode::Buffered),
        4 => return Ok(Mode::Duplex),
        0 => "NONE",
        1 => "STREAMED",
        3 => "BUFFERED_PARTIAL",
        _ => "unknown here",
    };
    Err(misconfigured(&format!(
        "`{setting}` is {name}, and must be FULL_DUPLEX_STREAMED or BUFFERED"
    )))
}

/// The error for a fault of Envoy's configuration. The operator is told of each once.
pub(super) fn misconfigured(fault: &str) -> Problem {
    static TOLD: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let why = format!("Envoy's ext_proc filter is misconfigured: {fault}");
    if TOLD.lock().insert(fault.into()) {
        tracing::error!("{why}");
    }
    Problem::new(StatusCode::INTERNAL_SERVER_ERROR, why)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ext_proc::proto::ProtocolConfiguration;

    /// No Envoy that the end-to-end tests can install sends either of these.
    #[test]
    fn modes_that_are_untold_or_unknown_are_refused() {
        let unknown = ProtocolConfiguration { request_body_mode: 4, response_body_mode: 5 };
        for (protocol_config, named) in
            [(None, "`protocol_config`"), (Some(unknown), "`response_body_mode`")]
        {
            let first = ProcessingRequest { protocol_config, ..Default::default() };
            assert!(format!("{:?}", Modes::of(&first).err()).contains(named));
        }
    }
}
