//! Requests to a server over HTTP.

use http::request::Parts;
use http::{HeaderMap, Method};
use parking_lot::Mutex;
use url::Url;
use witgate_auth::Credentials;

use super::client::Client;
use super::endpoint::Remote;
use super::request::Request;
use super::{Answer, Failure, Next};
use crate::Limits;
use crate::relay::Outbound;
use crate::wire::mirror;

pub(crate) struct HttpUpstream {
    route: Route,
    pub(super) limits: Limits,
}

enum Route {
    Own(Box<Client>),
    /// An adapter's program sends the client's request, and can send no other.
    Lent(Mutex<Option<Box<(Parts, Next)>>>),
}

impl HttpUpstream {
    pub(super) fn new(
        remote: &Remote,
        credentials: Option<Credentials>,
        limits: Limits,
    ) -> anyhow::Result<Self> {
        Ok(Self { route: Route::Own(Client::new(remote, credentials)?.into()), limits })
    }

    pub(crate) fn lent(request: Option<(Parts, Next)>, limits: Limits) -> Self {
        Self { route: Route::Lent(Mutex::new(request.map(Box::new))), limits }
    }

    pub(crate) fn is_lent(&self) -> bool {
        matches!(self.route, Route::Lent(_))
    }

    pub(super) fn url(&self) -> Option<&Url> {
        match &self.route {
            Route::Own(client) => Some(client.url()),
            Route::Lent(_) => None,
        }
    }

    /// Sends a message, with the headers that mirror it.
    pub(crate) fn post<'a>(
        &'a self,
        outbound: &'a Outbound,
        headers: HeaderMap,
    ) -> impl Future<Output = Result<Answer, Failure>> + 'a {
        self.post_to(None, outbound, headers)
    }

    pub(super) fn post_to<'a>(
        &'a self,
        url: Option<&'a Url>,
        outbound: &'a Outbound,
        mut headers: HeaderMap,
    ) -> impl Future<Output = Result<Answer, Failure>> + 'a {
        mirror::set_standard(&mut headers, outbound.message());
        for (name, value) in outbound.headers() {
            headers.insert(name, value.clone());
        }
        self.send(Request { method: Method::POST, url, headers, body: outbound.message().text() })
    }

    /// Opens a standing stream, or resumes one.
    pub(crate) fn get(&self, headers: HeaderMap) -> impl Future<Output = Result<Answer, Failure>> {
        self.send(Request { method: Method::GET, url: None, headers, body: "" })
    }

    /// Ends a session.
    pub(crate) fn delete(
        &self,
        headers: HeaderMap,
    ) -> impl Future<Output = Result<Answer, Failure>> {
        self.send(Request { method: Method::DELETE, url: None, headers, body: "" })
    }

    async fn send(&self, mut request: Request<'_>) -> Result<Answer, Failure> {
        let raw = match &self.route {
            Route::Own(client) => client.send(&mut request).await?,
            Route::Lent(lent) => {
                let lent = lent.lock().take().ok_or_else(Failure::lent)?;
                Box::pin(async move { lent.1.send(lent.0, request).await }).await?
            }
        };
        Answer::new(raw, self.limits)
    }
}
