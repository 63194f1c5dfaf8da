//! Refusals that wait to be fetched, for a proxy that cannot change the status of one.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::{HeaderMap, Response};
use parking_lot::Mutex;
use witgate_runtime::{Caller, digest};

/// A proxy comes back at once, so these are met only if it never does.
const MOST: usize = 1024;
const LIFETIME: Duration = Duration::from_secs(10);

/// The oldest is first.
#[derive(Default)]
pub(crate) struct Kept(Mutex<VecDeque<(Instant, Key, Response<Bytes>)>>);

/// Tells one request from any other that could have another answer.
#[derive(PartialEq, Eq)]
pub(super) struct Key {
    grant: String,
    session: Option<String>,
    body: String,
}

pub(super) fn key(caller: &Caller, headers: &HeaderMap, body: &[u8]) -> Key {
    let session = headers.get("mcp-session-id").map(|session| digest(session.as_bytes()));
    Key { grant: caller.grant().into(), session, body: digest(body) }
}

impl Kept {
    pub(super) fn put(&self, key: Key, refusal: Response<Bytes>) {
        let mut kept = self.0.lock();
        if kept.len() == MOST {
            kept.pop_front();
        }
        kept.push_back((Instant::now(), key, refusal));
    }

    pub(super) fn take(&self, wanted: &Key) -> Option<Response<Bytes>> {
        let mut kept = self.0.lock();
        kept.retain(|(since, ..)| since.elapsed() < LIFETIME);
        let place = kept.iter().position(|(_, key, _)| key == wanted)?;
        kept.remove(place).map(|(.., refusal)| refusal)
    }
}
