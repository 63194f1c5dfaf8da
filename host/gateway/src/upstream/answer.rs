//! A server's HTTP response, read as events.

use std::pin::Pin;

use async_compression::tokio::bufread::{GzipDecoder, ZlibDecoder};
use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use http::header::{CONTENT_ENCODING, CONTENT_TYPE, WWW_AUTHENTICATE};
use http::{HeaderMap, StatusCode};
use tokio_util::io::{ReaderStream, StreamReader};

use super::Failure;
use crate::Limits;
use crate::wire::{Bounded, Malformed, Message, Sender, sse};

/// A body as it arrives.
pub(super) type Chunks = Pin<Box<dyn Stream<Item = std::io::Result<Bytes>> + Send>>;

/// A response as a client gives it.
pub(super) struct Raw {
    pub(super) status: StatusCode,
    pub(super) headers: HeaderMap,
    /// What came of the body with the head, and the rest of it if there is more.
    pub(super) first: Option<Bytes>,
    pub(super) rest: Option<Chunks>,
}

/// A server's response, with its body still to be read.
pub(crate) struct Answer {
    pub(crate) status: StatusCode,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Body,
}

/// A decompressed body, as events. One that is not a stream is a single event.
pub(crate) struct Body {
    first: Option<Bytes>,
    rest: Option<Chunks>,
    has_ended: bool,
    decoder: Option<Box<sse::Decoder>>,
    whole: Bounded,
    limits: Limits,
}

impl Answer {
    pub(super) fn new(raw: Raw, limits: Limits) -> Result<Self, Failure> {
        let Raw { status, headers, mut first, mut rest } = raw;
        let text = |name| {
            let value = headers.get(name).and_then(|value| value.to_str().ok());
            value.unwrap_or_default().trim().to_ascii_lowercase()
        };
        // None was asked for, but some servers compress regardless.
        let encoding = text(CONTENT_ENCODING);
        if !matches!(&*encoding, "" | "identity") {
            let all = stream::iter(first.take().map(Ok)).chain(stream::iter(rest).flatten());
            rest = Some(decompressed(&encoding, Box::pin(all))?);
        }
        let is_stream = text(CONTENT_TYPE).starts_with("text/event-stream");
        let decoder = is_stream.then(|| sse::Decoder::new(limits).into());
        let body =
            Body { first, rest, has_ended: false, decoder, whole: Bounded::default(), limits };
        Ok(Self { status, headers, body })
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

fn decompressed(encoding: &str, raw: Chunks) -> Result<Chunks, Failure> {
    match encoding {
        "gzip" | "x-gzip" => {
            let mut decoder = GzipDecoder::new(StreamReader::new(raw));
            decoder.multiple_members(true);
            Ok(Box::pin(ReaderStream::new(decoder)))
        }
        "deflate" => Ok(Box::pin(ReaderStream::new(ZlibDecoder::new(StreamReader::new(raw))))),
        _ => Err(Failure::new("the server's reply is in an encoding that was not asked for")),
    }
}

impl Body {
    pub(crate) fn is_stream(&self) -> bool {
        self.decoder.is_some()
    }

    /// The next event, or `None` once the body has ended or broken. Dropping this future loses nothing.
    pub(crate) async fn next_event(&mut self) -> Option<sse::Event> {
        loop {
            if let Some(event) = self.decoder.as_mut().and_then(|decoder| decoder.pop()) {
                return Some(event);
            }
            let chunk = match (self.first.take(), &mut self.rest) {
                _ if self.has_ended => return None,
                (Some(first), _) => Some(Ok(first)),
                (None, Some(rest)) if !self.whole.is_over() => rest.next().await,
                (None, _) => None,
            };
            match (chunk, &mut self.decoder) {
                (Some(Ok(chunk)), Some(decoder)) => decoder.push(&chunk),
                (Some(Ok(chunk)), None) => self.whole.push(&chunk, &self.limits),
                (end, _) => {
                    (self.rest, self.has_ended) = (None, true);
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
