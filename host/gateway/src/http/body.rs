//! Reads a request's body: bounded in size and time, and in agreement with its headers.

use bytes::Bytes;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue};
use http_body::Body;
use http_body_util::BodyExt;

use crate::Limits;
use crate::config::seconds;
use crate::wire::answer::{INVALID_PARAMS, INVALID_REQUEST};
use crate::wire::{Bounded, Malformed, Message, Sender, VERSION_KEY, mirror};

/// Whether a stateless request must come with the headers that repeat its body.
#[derive(Clone, Copy)]
pub(super) enum Mirrors {
    Required,
    /// A proxy that only asks for a verdict may not pass them on.
    Optional,
}

pub(super) async fn read(
    headers: &HeaderMap,
    body: impl Body<Data = Bytes>,
    limits: &Limits,
    mirrors: Mirrors,
) -> Result<Message, Malformed> {
    let invalid = |kind, why: &str| Malformed::new(INVALID_REQUEST, kind, why);
    let (mut bytes, mut body) = (Bounded::default(), std::pin::pin!(body));
    // Some excess is read and dropped, since a client that is cut off while sending never sees the error.
    let mut allowance = limits.message_bytes.saturating_mul(4).max(16 << 20);
    let hopeless = body.size_hint().lower() > allowance as u64;
    let reading = async {
        while allowance > 0
            && !hopeless
            && !body.is_end_stream()
            && let Some(frame) = body.frame().await.map(|frame| frame.map_err(drop))
        {
            let chunk = frame
                .map_err(|()| invalid("syntax", "the body was cut off"))?
                .into_data()
                .unwrap_or_default();
            allowance = allowance.saturating_sub(chunk.len());
            bytes.push(&chunk, limits);
        }
        Ok(())
    };
    let slow = || {
        invalid(
            "slow",
            &format!(
                "the body took longer than the limit of {} s (`read_seconds`)",
                limits.read_seconds
            ),
        )
    };
    tokio::time::timeout(seconds(limits.read_seconds), reading).await.map_err(|_| slow())??;
    if hopeless {
        return Err(Bounded::too_large(limits));
    }
    if !is_plain_json(headers) {
        return Err(invalid(
            "media_type",
            "the body must be `application/json` in UTF-8, and not compressed",
        ));
    }
    let message = bytes.parse(Sender::Client, limits)?;
    let of_message =
        |malformed| Malformed { id: message.request_id().map(|id| id.text().into()), ..malformed };
    if headers.get_all(mirror::SESSION).iter().count() > 1 {
        return Err(of_message(invalid("header", "there is more than one `Mcp-Session-Id`")));
    }
    let checked = match mirrors {
        Mirrors::Required => mirror::check_standard(headers, &message),
        Mirrors::Optional => {
            let mut all = HeaderMap::new();
            mirror::set_standard(&mut all, &message);
            all.extend(headers.clone());
            mirror::check_standard(&all, &message)
        }
    };
    checked.map_err(of_message)?;
    Ok(message)
}

/// Makes sure that a GET or DELETE has no body, which a lax server might run.
pub(super) async fn none(
    headers: &HeaderMap,
    body: impl Body<Data = Bytes>,
    limits: &Limits,
) -> Result<(), Malformed> {
    let mut body = std::pin::pin!(body);
    let is_empty = async {
        while let Some(frame) = body.frame().await.map(Result::ok) {
            if frame.is_none_or(|frame| frame.data_ref().is_some_and(|data| !data.is_empty())) {
                return false;
            }
        }
        true
    };
    let declared = headers.get_all(CONTENT_LENGTH).iter().any(|length| length != "0");
    if declared || tokio::time::timeout(seconds(limits.read_seconds), is_empty).await != Ok(true) {
        return Err(Malformed::new(INVALID_REQUEST, "envelope", "only a POST may have a body"));
    }
    Ok(())
}

/// The error for a request that is of the stateless era by its header, but not by its body.
pub(super) fn half_stateless(headers: &HeaderMap) -> Option<Malformed> {
    headers.get(mirror::VERSION).filter(|version| mirror::is_stateless(version.as_bytes()))?;
    Some(Malformed::new(
        INVALID_PARAMS,
        "envelope",
        format!("`params._meta` has no `{VERSION_KEY}`"),
    ))
}

fn is_plain_json(headers: &HeaderMap) -> bool {
    let text = |value: &HeaderValue| {
        value.to_str().unwrap_or_default().to_ascii_lowercase().replace([' ', '\t', '"'], "")
    };
    let is_json = |value: &HeaderValue| {
        if value == "application/json" {
            return true;
        }
        let text = text(value);
        let mut parts = text.split(';');
        parts.next() == Some("application/json")
            && parts
                .filter_map(|part| part.strip_prefix("charset="))
                .all(|charset| matches!(charset, "utf-8" | "utf8"))
    };
    headers.contains_key(CONTENT_TYPE)
        && headers.get_all(CONTENT_TYPE).iter().all(is_json)
        && headers.get_all(CONTENT_ENCODING).iter().all(|encoding| text(encoding) == "identity")
}
