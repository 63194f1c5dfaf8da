//! Requests to a server over HTTP.

use std::error::Error;
use std::pin::Pin;

use async_compression::tokio::bufread::{GzipDecoder, ZlibDecoder};
use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt};
use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_TYPE, WWW_AUTHENTICATE};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use reqwest::redirect::{Attempt, Policy};
use tokio_util::io::{ReaderStream, StreamReader};
use url::Url;
use witgate_auth::Credentials;

use super::Failure;
use super::endpoint::Remote;
use crate::Limits;
use crate::relay::Outbound;
use crate::wire::{Bounded, Malformed, Message, Sender, mirror, sse};

pub(crate) struct HttpUpstream {
    remote: Remote,
    client: reqwest::Client,
    credentials: Option<Credentials>,
    pub(super) limits: Limits,
}

/// A server's response, with its body still to be read.
pub(crate) struct Answer {
    pub(crate) status: StatusCode,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Body,
}

/// A decompressed body, as events. One that is not a stream is a single event.
pub(crate) struct Body {
    chunks: Option<Pin<Box<dyn Stream<Item = std::io::Result<Bytes>> + Send>>>,
    decoder: Option<sse::Decoder>,
    whole: Bounded,
    limits: Limits,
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
        Ok(Self { remote: remote.clone(), client: remote.client(redirects)?, credentials, limits })
    }

    pub(super) fn url(&self) -> &Url {
        &self.remote.url
    }

    /// Sends a message, with the headers that mirror it.
    pub(crate) async fn post(
        &self,
        outbound: &Outbound,
        headers: HeaderMap,
    ) -> Result<Answer, Failure> {
        self.post_to(self.url(), outbound, headers).await
    }

    pub(super) async fn post_to(
        &self,
        url: &Url,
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
        self.send(Method::GET, self.url(), headers, None).await
    }

    /// Ends a session.
    pub(crate) async fn delete(&self, headers: HeaderMap) -> Result<Answer, Failure> {
        self.send(Method::DELETE, self.url(), headers, None).await
    }

    async fn send(
        &self,
        method: Method,
        url: &Url,
        mut headers: HeaderMap,
        body: Option<Bytes>,
    ) -> Result<Answer, Failure> {
        headers.extend(self.remote.headers.clone());
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        let request = || {
            let request = self.client.request(method.clone(), url.clone()).headers(headers.clone());
            body.clone().into_iter().fold(request, reqwest::RequestBuilder::body)
        };
        let Some(credentials) = &self.credentials else {
            return Answer::new(request().send().await.map_err(unreachable)?, self.limits);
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
                return Answer::new(response, self.limits);
            }
            credentials.rejected(&token);
            unsent = false;
        }
        Err(Failure::new("cannot sign in to the server: it refuses even a new token (HTTP 401)"))
    }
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

impl Answer {
    fn new(mut response: reqwest::Response, limits: Limits) -> Result<Self, Failure> {
        let (status, headers) = (response.status(), std::mem::take(response.headers_mut()));
        let text = |name| {
            headers
                .get(name)
                .and_then(|value| value.to_str().ok())
                .unwrap_or_default()
                .to_ascii_lowercase()
        };
        let raw =
            response.bytes_stream().map_err(|error| std::io::Error::other(error.without_url()));
        // None was asked for, but some servers compress regardless.
        let chunks: Pin<Box<dyn Stream<Item = _> + Send>> = match text(CONTENT_ENCODING).trim() {
            "" | "identity" => Box::pin(raw),
            "gzip" | "x-gzip" => {
                let mut decoder = GzipDecoder::new(StreamReader::new(raw));
                decoder.multiple_members(true);
                Box::pin(ReaderStream::new(decoder))
            }
            "deflate" => Box::pin(ReaderStream::new(ZlibDecoder::new(StreamReader::new(raw)))),
            _ => {
                return Err(Failure::new(
                    "the server's reply is in an encoding that was not asked for",
                ));
            }
        };
        let decoder = text(CONTENT_TYPE)
            .trim_start()
            .starts_with("text/event-stream")
            .then(|| sse::Decoder::new(limits));
        Ok(Self {
            status,
            headers,
            body: Body { chunks: Some(chunks), decoder, whole: Bounded::default(), limits },
        })
    }

    /// The failure to report if the body holds no answer.
    pub(crate) fn failure(&self) -> Failure {
        let challenge = self
            .headers
            .get(WWW_AUTHENTICATE)
            .and_then(|value| value.to_str().ok())
            .unwrap_or_default();
        let why = match self.status {
            status if status.is_success() => {
                "the server ended its response without an answer".into()
            }
            status => format!("the server answered HTTP {status}"),
        };
        Failure {
            challenge: (self.status == StatusCode::UNAUTHORIZED).then(|| challenge.into()),
            ..Failure::new(why)
        }
    }
}

impl Body {
    pub(crate) fn is_stream(&self) -> bool {
        self.decoder.is_some()
    }

    /// The next event, or `None` once the body has ended or broken. Dropping this future loses nothing.
    pub(crate) async fn next_event(&mut self) -> Option<sse::Event> {
        loop {
            if let Some(event) = self.decoder.as_mut().and_then(sse::Decoder::pop) {
                return Some(event);
            }
            let chunk =
                if self.whole.is_over() { None } else { self.chunks.as_mut()?.next().await };
            match (chunk, &mut self.decoder) {
                (Some(Ok(chunk)), Some(decoder)) => decoder.push(&chunk),
                (Some(Ok(chunk)), None) => self.whole.push(&chunk, &self.limits),
                (end, _) => {
                    self.chunks = None;
                    let data = Some(std::mem::take(&mut self.whole))
                        .filter(|data| end.is_none() && !data.is_blank());
                    return data.map(|data| sse::Event { data: Some(data), ..Default::default() });
                }
            }
        }
    }

    /// The next event, and the message in it if it has one.
    pub(crate) async fn next(
        &mut self,
    ) -> Option<(sse::Event, Option<Result<Message, Malformed>>)> {
        let mut event = self.next_event().await?;
        // Clients read no message from an event with another name.
        let named = event.name.as_deref().is_some_and(|name| !matches!(name, "" | "message"));
        let data = event.data.take().filter(|data| !named && !data.is_blank());
        Some((event, data.map(|data| data.parse(Sender::Server, &self.limits))))
    }
}
