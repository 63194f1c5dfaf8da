//! The console: a page with its assets built in, and the JSON API behind it.

mod api;
mod assets;
mod controls;
mod documents;
mod feed;
mod file;
mod history;
mod problem;
mod serve;
mod setup;
mod users;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use serde_json::{Value, json};
use witgate_ledger::now_ms;

pub(crate) use feed::Feed;
pub(crate) use serve::handle;
pub(crate) use setup::announce;
pub use users::{Role, User, UserError, Users};

use crate::Loader;
use crate::gateway::Gateway;

/// What one process's console keeps in memory. Users and history are in the ledger.
#[derive(Default)]
pub(crate) struct Console {
    setup: Mutex<setup::Setup>,
    /// Held from the check of a file's revision to its replacement.
    saving: Mutex<()>,
    /// By path, the revision last saved here and who saved it, until it comes into force.
    authors: Mutex<HashMap<String, (String, String)>>,
    failed_reload: Mutex<Option<Value>>,
    surveys: Mutex<HashMap<String, Arc<Mutex<Option<api::Surveyed>>>>>,
    /// Drafts run in a runtime of their own, so that they take no instance from live calls.
    loader: OnceLock<Result<Loader, String>>,
}

impl Console {
    pub(crate) fn note_failed_reload(&self, why: &str) {
        *self.failed_reload.lock() = Some(json!({"time_ms": now_ms(), "reason": why}));
    }
}

/// Adds the documents that have just come into force to their histories.
pub(crate) fn note_in_force(gateway: &Gateway) {
    if gateway.shared.audit.feed.is_none() {
        return;
    }
    for document in documents::all(&gateway.deployment()) {
        let saved = gateway.console.authors.lock().get(&document.path).cloned();
        let by = saved.filter(|(revision, _)| *revision == document.revision()).map(|(_, by)| by);
        if by.is_some() {
            gateway.console.authors.lock().remove(&document.path);
        }
        if let Err(error) = history::add(&*gateway.shared.store, &document, by) {
            tracing::warn!("this version of {} is not in its history: {error}", document.path);
        }
    }
}
