//! Envoy's headers as `http`'s, and changes to them as Envoy's mutations.

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, HOST, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response, StatusCode, Uri};

use super::modes::misconfigured;
use super::proto::{self, HeaderMutation, HeaderValueOption, OVERWRITE_IF_EXISTS_OR_ADD};
use crate::answer::Problem;

pub(super) fn request(sent: &proto::HeaderMap) -> Result<Request<()>, Problem> {
    let invalid = || Problem::bad_request("the request's method, path or headers are not valid");
    let mut request = Request::new(());
    *request.method_mut() = Method::from_bytes(&pseudo(sent, ":method")?).map_err(|_| invalid())?;
    *request.uri_mut() = Uri::from_maybe_shared(pseudo(sent, ":path")?).map_err(|_| invalid())?;
    *request.headers_mut() = ordinary(sent).ok_or_else(invalid)?;
    Ok(request)
}

pub(super) fn response(sent: &proto::HeaderMap) -> Result<Response<()>, Problem> {
    let invalid = || Problem::new(StatusCode::BAD_GATEWAY, "the server's headers are not valid");
    let mut response = Response::new(());
    *response.status_mut() =
        StatusCode::from_bytes(&pseudo(sent, ":status")?).map_err(|_| invalid())?;
    *response.headers_mut() = ordinary(sent).ok_or_else(invalid)?;
    Ok(response)
}

fn pseudo(sent: &proto::HeaderMap, name: &str) -> Result<Bytes, Problem> {
    let header = sent.headers.iter().find(|header| header.key == name);
    header.map(value).ok_or_else(|| misconfigured(&format!("`forward_rules` leaves out `{name}`")))
}

fn ordinary(sent: &proto::HeaderMap) -> Option<HeaderMap> {
    let mut headers = HeaderMap::new();
    for header in &sent.headers {
        let name = match header.key.as_str() {
            ":authority" => HOST,
            name if name.starts_with(':') => continue,
            name => HeaderName::try_from(name).ok()?,
        };
        headers.try_append(name, HeaderValue::from_maybe_shared(value(header)).ok()?).ok()?;
    }
    Some(headers)
}

fn value(header: &proto::HeaderValue) -> Bytes {
    if header.raw_value.is_empty() { &header.value } else { &header.raw_value }.clone()
}

/// Makes headers agree with a body of this length, or of an unknown one.
pub(super) fn frame(headers: &mut HeaderMap, length: Option<usize>) {
    headers.remove(TRANSFER_ENCODING);
    headers.remove(CONTENT_LENGTH);
    headers.extend(length.map(|length| (CONTENT_LENGTH, length.into())));
}

/// What turns `old` into `new`, but for the headers that are Envoy's own.
pub(super) fn mutation(old: &HeaderMap, new: &HeaderMap) -> HeaderMutation {
    let ours = |name: &&HeaderName| *name != HOST && !name.as_str().starts_with("x-envoy-");
    let gone = old.keys().filter(ours).filter(|name| !new.contains_key(*name));
    let changed = new.keys().filter(ours).filter(|name| old.get_all(*name) != new.get_all(*name));
    let options = changed.flat_map(|name| {
        new.get_all(name).iter().enumerate().map(|(place, value)| {
            let first = set(name.as_str(), value.as_bytes());
            match place {
                0 => first,
                _ => HeaderValueOption { append: Some(true), append_action: 0, ..first },
            }
        })
    });
    HeaderMutation {
        set_headers: options.collect(),
        remove_headers: gone.map(ToString::to_string).collect(),
    }
}

pub(super) fn set(name: &str, value: &[u8]) -> HeaderValueOption {
    let (key, raw_value) = (name.into(), Bytes::copy_from_slice(value));
    HeaderValueOption {
        header: proto::HeaderValue { key, value: Bytes::new(), raw_value },
        append: None,
        append_action: OVERWRITE_IF_EXISTS_OR_ADD,
    }
}

/// Trailers are dropped, since no policy sees them.
pub(super) fn remove_all(trailers: proto::HeaderMap) -> HeaderMutation {
    let remove_headers = trailers.headers.into_iter().map(|trailer| trailer.key).collect();
    HeaderMutation { set_headers: Vec::new(), remove_headers }
}
