//! The servers' side. Everything here sends only an [`Outbound`], which the relay alone can make.

mod answer;
mod child;
mod client;
mod connection;
mod direct;
mod endpoint;
mod http;
mod http_link;
mod legacy;
mod name;
mod next;
mod pool;
mod probe;
mod request;

use std::error::Error;
use std::sync::Arc;

use tokio::sync::mpsc;
use witgate_auth::{Credentials, OAuthConfig};
use witgate_ledger::Store;

pub(crate) use answer::{Answer, Body};
pub use endpoint::Endpoint;
pub(crate) use http::HttpUpstream;
pub use next::Next;
pub(crate) use probe::survey;
pub use probe::{ProbeError, Survey, probe};

use crate::relay::Outbound;
use crate::wire::{Malformed, Message};
use crate::{Config, Limits};
use endpoint::Kind;

/// All that an upstream is made from: the endpoint, its OAuth settings and their secret file.
pub(crate) type Recipe = (Endpoint, Option<OAuthConfig>, Option<Vec<u8>>);

/// One server.
pub(crate) struct Upstream {
    name: String,
    pub(crate) recipe: Recipe,
    limits: Limits,
    http: Option<Arc<HttpUpstream>>,
}

/// A two-way channel to a server. Dropping `sender` closes it, and [`Event::Closed`] follows.
pub(crate) struct Link {
    pub(crate) sender: mpsc::Sender<Outbound>,
    pub(crate) events: mpsc::Receiver<Event>,
}

/// What comes from a link.
#[derive(Debug)]
pub(crate) enum Event {
    Message(Message),
    /// The server wrote something that cannot be used.
    Malformed(Malformed),
    /// The request with this id will get no answer.
    Failed(String, Failure),
    /// The last event. A child's exit code comes with it.
    Closed(String, Option<i32>),
}

/// Why a server gave no answer. The text holds no secret.
#[derive(Clone, Debug)]
pub(crate) struct Failure {
    pub(crate) why: String,
    /// True only if no byte of the request can have reached the server.
    pub(crate) unsent: bool,
    /// The `WWW-Authenticate` of a 401, empty if it had none.
    pub(crate) challenge: Option<String>,
}

impl Failure {
    pub(crate) fn new(why: impl Into<String>) -> Self {
        Self { why: why.into(), unsent: false, challenge: None }
    }

    pub(crate) fn unsent(why: impl Into<String>) -> Self {
        Self { unsent: true, ..Self::new(why) }
    }

    pub(crate) fn timeout(seconds: u32) -> Self {
        Self::new(format!(
            "the server did not answer within the limit of {seconds} s (`call_seconds`)"
        ))
    }

    fn unreachable(error: &(dyn Error + 'static), unsent: bool) -> Self {
        let cause = std::iter::successors(Some(error), |error| (*error).source()).last();
        let why = format!("the server cannot be reached: {}", cause.unwrap_or(error));
        Self { unsent, ..Self::new(why) }
    }

    fn lent() -> Self {
        Self::unsent("an adapter cannot ask the server by itself")
    }

    pub(crate) fn overdue() -> Self {
        Self::new("the gateway is stopping, and the server did not answer within `drain_seconds`")
    }

    pub(crate) fn malformed(malformed: &Malformed) -> Self {
        Self::new(format!("the server's reply cannot be used: {}", malformed.why))
    }
}

impl Event {
    fn read(parsed: Result<Message, Malformed>) -> Self {
        parsed.map_or_else(Self::Malformed, Self::Message)
    }

    fn failed(outbound: &Outbound, failure: Failure) -> Option<Self> {
        Some(Self::Failed(outbound.id()?, failure))
    }
}

impl Upstream {
    pub(crate) fn new(
        name: &str,
        recipe: Recipe,
        limits: Limits,
        credentials: Option<Credentials>,
    ) -> anyhow::Result<Self> {
        let http = recipe
            .0
            .remote()
            .map(|remote| HttpUpstream::new(remote, credentials, limits))
            .transpose()?;
        let http = http.or_else(|| recipe.0.is_lent().then(|| HttpUpstream::lent(None, limits)));
        Ok(Self { name: name.into(), recipe, limits, http: http.map(Arc::new) })
    }

    pub(crate) fn configured(
        name: &str,
        recipe: Recipe,
        config: &Config,
        store: &Arc<dyn Store>,
    ) -> anyhow::Result<Self> {
        let credentials = recipe.1.as_ref().zip(recipe.0.remote()).map(|(oauth, remote)| {
            let client = remote.client()?;
            anyhow::Ok(Credentials::new(
                oauth,
                &config.base,
                name,
                remote.url.as_str(),
                client,
                store.clone(),
            )?)
        });
        let credentials = credentials.transpose()?;
        Self::new(name, recipe, config.limits, credentials)
    }

    /// The server, if it speaks Streamable HTTP. An HTTP client then needs no link to it.
    pub(crate) fn streamable(&self) -> Option<&Arc<HttpUpstream>> {
        self.http
            .as_ref()
            .filter(|_| self.recipe.0.remote().is_none_or(|remote| !remote.legacy_sse))
    }

    /// Whether a session opened on `other` is still good here: only credentials may differ.
    pub(crate) fn continues(&self, other: &Self) -> bool {
        match (self.streamable(), other.streamable()) {
            (Some(new), Some(old)) => new.url() == old.url(),
            _ => self.recipe == other.recipe,
        }
    }

    /// Starts a child, or prepares a connection.
    pub(crate) fn connect(&self) -> Result<Link, Failure> {
        let (sender, outbox) = mpsc::channel(64);
        let (inbox, events) = mpsc::channel(64);
        match (&self.recipe.0.0, self.http.clone()) {
            (Kind::Program(program), _) => {
                child::start(&self.name, program, self.limits, outbox, inbox)?
            }
            (Kind::Remote(remote), Some(http)) if remote.legacy_sse => {
                drop(tokio::spawn(legacy::run(http, outbox, inbox)))
            }
            (Kind::Remote(_), Some(http)) => {
                drop(tokio::spawn(http_link::run(http, outbox, inbox)))
            }
            (Kind::Lent, _) => return Err(Failure::lent()),
            (Kind::Remote(_), None) => {
                return Err(Failure::unsent("the server has no HTTP client"));
            }
        }
        Ok(Link { sender, events })
    }
}

/// Ends a link: what was still waiting to be sent fails as unsent.
async fn close(
    mut outbox: mpsc::Receiver<Outbound>,
    inbox: &mpsc::Sender<Event>,
    why: String,
    code: Option<i32>,
) {
    outbox.close();
    while let Some(outbound) = outbox.recv().await {
        if let Some(event) = Event::failed(&outbound, Failure::unsent(&why)) {
            let _ = inbox.send(event).await;
        }
    }
    let _ = inbox.send(Event::Closed(why, code)).await;
}
