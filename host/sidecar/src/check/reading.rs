//! Works out which request a proxy is asking about. Any of its headers may be the client's.

use http::header::{CONTENT_TYPE, ORIGIN, SEC_WEBSOCKET_KEY, UPGRADE};
use http::request::Parts;
use http::{HeaderMap, Method, StatusCode};

use crate::answer::{JSON, Problem};

/// Traefik's word for the client's method.
const FORWARDED_METHOD: &str = "x-forwarded-method";
/// Envoy's word for whether it sent only the start of the body.
const PARTIAL_BODY: &str = "x-envoy-auth-partial-body";

/// What the operator says that the proxy sends, by the choice of path.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Given {
    /// A message. The method may be the proxy's own.
    Message,
    /// The client's method, and its body if it had one.
    Request,
}

/// Makes `head` that of the client's request, or refuses it for leaving room for doubt.
pub(super) fn settle(head: &mut Parts, body: &[u8], given: Given) -> Result<(), Problem> {
    let headers = &mut head.headers;
    if headers.get_all(PARTIAL_BODY).iter().any(|partial| partial != "false") {
        let why = "the proxy sent only a part of the body; see its `max_request_bytes`";
        return Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, why));
    }
    // What follows an upgrade would never be shown here.
    if headers.contains_key(UPGRADE) || headers.contains_key(SEC_WEBSOCKET_KEY) {
        return Err(Problem::bad_request("a connection cannot be upgraded"));
    }
    if given == Given::Message && head.method == Method::GET && !body.is_empty() {
        head.method = Method::POST;
    }
    if headers.get_all(FORWARDED_METHOD).iter().any(|method| method != head.method.as_str()) {
        return Err(Problem::bad_request(match body.is_empty() {
            true => "the proxy sent no body, and not the method that `X-Forwarded-Method` names",
            false => "the proxy did not send the method that `X-Forwarded-Method` names",
        }));
    }
    let not_allowed = |why| Err(Problem::new(StatusCode::METHOD_NOT_ALLOWED, why));
    match (&head.method, body.is_empty()) {
        (&Method::POST, true) => {
            Err(Problem::bad_request("the body is empty, or the proxy did not send it"))
        }
        (&Method::POST, false) => {
            if is_unlabelled(headers) {
                headers.insert(CONTENT_TYPE, JSON);
            }
            Ok(())
        }
        // nginx's `auth_request` asks about every POST in just this way.
        (&Method::GET | &Method::DELETE, true) if given == Given::Message => {
            not_allowed("/check needs a body; only /check-request lets a GET or DELETE pass")
        }
        (&Method::GET | &Method::DELETE, true) => Ok(()),
        (&Method::GET | &Method::DELETE, false) => {
            Err(Problem::bad_request("only a POST may have a body"))
        }
        _ => not_allowed("this HTTP method is not served here"),
    }
}

/// Whether nobody said what the body is: a proxy left the type out, or `curl -d` made one up.
///
/// A web page can post either without asking, and is known by its `Origin`.
fn is_unlabelled(headers: &HeaderMap) -> bool {
    let by_hand = !headers.contains_key(FORWARDED_METHOD) && !headers.contains_key(PARTIAL_BODY);
    let mut types = headers.get_all(CONTENT_TYPE).iter();
    !headers.contains_key(ORIGIN)
        && types.all(|kind| by_hand && kind == "application/x-www-form-urlencoded")
}
