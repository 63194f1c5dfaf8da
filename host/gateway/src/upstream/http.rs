//! Requests to a server over HTTP.

use std::error::Error;

use bytes::Bytes;
use futures_util::TryStreamExt;
use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_TYPE};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, Response, StatusCode};
use parking_lot::Mutex;
use reqwest::redirect::{Attempt, Policy};
use url::Url;
use witgate_auth::Credentials;

use super::answer::Chunks;
use super::endpoint::Remote;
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

struct Client {
    remote: Remote,
    client: reqwest::Client,
    credentials: Option<Credentials>,
}

impl HttpUpstream {
    pub(super) fn new(
        remote: &Remote,
        credentials: Option<Credentials>,
        limits: Limits,
    ) -> anyhow::Result<Self> {
        // Only a redirect that keeps the method, and keeps the credentials where they belong.
        let origin = remote.url.origin();
        let redirects = Policy::custom(move |attempt: Attempt<'_>| {
            let keeps_method = matches!(attempt.status().as_u16(), 307 | 308);
            let safe =
                keeps_method && attempt.url().origin() == origin && attempt.previous().len() < 4;
            if safe { attempt.follow() } else { attempt.stop() }
        });
        let client =
            Client { remote: remote.clone(), client: remote.client(redirects)?, credentials };
        Ok(Self { route: Route::Own(client.into()), limits })
    }

    pub(crate) fn lent(request: Option<(Parts, Next)>, limits: Limits) -> Self {
        Self { route: Route::Lent(Mutex::new(request.map(Box::new))), limits }
    }

    pub(crate) fn is_lent(&self) -> bool {
        matches!(self.route, Route::Lent(_))
    }

    pub(super) fn url(&self) -> Option<&Url> {
        match &self.route {
            Route::Own(client) => Some(&client.remote.url),
            Route::Lent(_) => None,
        }
    }

    /// Sends a message, with the headers that mirror it.
    pub(crate) async fn post(
        &self,
        outbound: &Outbound,
        headers: HeaderMap,
    ) -> Result<Answer, Failure> {
        self.post_to(None, outbound, headers).await
    }

    pub(super) async fn post_to(
        &self,
        url: Option<&Url>,
        outbound: &Outbound,
        mut headers: HeaderMap,
    ) -> Result<Answer, Failure> {
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        mirror::set_standard(&mut headers, outbound.message());
        headers.extend(outbound.headers().clone());
        let body = Bytes::copy_from_slice(outbound.message().text().as_bytes());
        self.send(Method::POST, url, headers, Some(body)).await
    }

    /// Opens a standing stream, or resumes one.
    pub(crate) async fn get(&self, mut headers: HeaderMap) -> Result<Answer, Failure> {
        headers.insert(ACCEPT, HeaderValue::from_static("text/event-stream"));
        self.send(Method::GET, None, headers, None).await
    }

    /// Ends a session.
    pub(crate) async fn delete(&self, headers: HeaderMap) -> Result<Answer, Failure> {
        self.send(Method::DELETE, None, headers, None).await
    }

    async fn send(
        &self,
        method: Method,
        url: Option<&Url>,
        mut headers: HeaderMap,
        body: Option<Bytes>,
    ) -> Result<Answer, Failure> {
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        let response = match &self.route {
            Route::Own(client) => client.send(method, url, headers, body).await?,
            Route::Lent(request) => {
                let (head, next) = *request.lock().take().ok_or_else(Failure::lent)?;
                next.send(head, headers, body).await?
            }
        };
        Answer::new(response, self.limits)
    }
}

impl Client {
    async fn send(
        &self,
        method: Method,
        url: Option<&Url>,
        mut headers: HeaderMap,
        body: Option<Bytes>,
    ) -> Result<Response<Chunks>, Failure> {
        let url = url.unwrap_or(&self.remote.url);
        headers.extend(self.remote.headers.clone());
        let request = || {
            let request = self.client.request(method.clone(), url.clone()).headers(headers.clone());
            body.clone().into_iter().fold(request, reqwest::RequestBuilder::body)
        };
        let Some(credentials) = &self.credentials else {
            return request().send().await.map(streamed).map_err(unreachable);
        };
        // A 401 comes before the request is looked at, so a new token may try again. The first new
        // one can be another replica's that has died since; the second is fresh.
        let mut unsent = true;
        for _ in 0..3 {
            let token = credentials.bearer().await.map_err(|error| Failure {
                unsent,
                ..Failure::new(format!("cannot sign in to the server: {error}"))
            })?;
            let response = request().bearer_auth(&token).send().await.map_err(unreachable);
            let response = response
                .map_err(|failure| Failure { unsent: unsent && failure.unsent, ..failure })?;
            if response.status() != StatusCode::UNAUTHORIZED {
                return Ok(streamed(response));
            }
            credentials.rejected(&token);
            unsent = false;
        }
        Err(Failure::new("cannot sign in to the server: it refuses even a new token (HTTP 401)"))
    }
}

fn streamed(mut theirs: reqwest::Response) -> Response<Chunks> {
    let (status, headers) = (theirs.status(), std::mem::take(theirs.headers_mut()));
    let chunks = theirs.bytes_stream().map_err(|error| std::io::Error::other(error.without_url()));
    let mut response = Response::<Chunks>::new(Box::pin(chunks));
    (*response.status_mut(), *response.headers_mut()) = (status, headers);
    response
}

fn unreachable(error: reqwest::Error) -> Failure {
    let unsent = error.is_connect() || error.is_builder();
    // The URL may hold a token.
    let error = error.without_url();
    let cause = std::iter::successors(Some(&error as &dyn Error), |error| (*error).source()).last();
    let why = format!(
        "the server cannot be reached: {}",
        cause.map(ToString::to_string).unwrap_or_default()
    );
    Failure { unsent, ..Failure::new(why) }
}
