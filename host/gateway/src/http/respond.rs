//! HTTP responses.

use std::convert::Infallible;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use http::header::{CACHE_CONTROL, CONTENT_TYPE};
use http::{HeaderValue, StatusCode};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::Frame;

use crate::wire::answer::{self, INTERNAL_ERROR, INVALID_REQUEST};
use crate::wire::{Malformed, sse};

/// How long a stream may be silent before a comment keeps it open.
pub(super) const QUIET: Duration = Duration::from_secs(15);

/// A response for the client.
pub type Response = http::Response<UnsyncBoxBody<Bytes, Infallible>>;

pub(super) fn empty(status: StatusCode) -> Response {
    let mut response = Response::default();
    *response.status_mut() = status;
    response
}

pub(crate) fn whole(status: StatusCode, content_type: &'static str, body: String) -> Response {
    let mut response = empty(status).map(|_| Full::new(Bytes::from(body)).boxed_unsync());
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

pub(crate) fn json(status: StatusCode, body: String) -> Response {
    whole(status, "application/json", body)
}

/// A JSON-RPC error, for the request with this id if one is known.
pub(super) fn error(status: StatusCode, id: Option<&str>, why: &str) -> Response {
    json(
        status,
        answer::error(
            id,
            if status.is_server_error() { INTERNAL_ERROR } else { INVALID_REQUEST },
            why,
        ),
    )
}

pub(super) fn refused(malformed: &Malformed) -> Response {
    let status = match malformed.kind {
        "size" => StatusCode::PAYLOAD_TOO_LARGE,
        "media_type" => StatusCode::UNSUPPORTED_MEDIA_TYPE,
        "slow" => StatusCode::REQUEST_TIMEOUT,
        _ => StatusCode::BAD_REQUEST,
    };
    json(status, answer::refused(malformed))
}

/// An event stream, which ends early if `cut` resolves.
pub(super) fn events(
    events: impl Stream<Item = Bytes> + Send + 'static,
    cut: impl Future<Output = ()> + Send + 'static,
) -> Response {
    let kept_alive = stream::unfold(Box::pin(events), |mut events| async move {
        let event =
            tokio::time::timeout(QUIET, events.next()).await.unwrap_or(Some(sse::KEEP_ALIVE));
        Some((Ok(Frame::data(event?)), events))
    });
    let mut response = Response::new(StreamBody::new(kept_alive.take_until(cut)).boxed_unsync());
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("text/event-stream"));
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-cache"));
    headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
    response
}
