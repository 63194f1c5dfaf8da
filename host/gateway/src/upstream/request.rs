//! One HTTP request to a server, whichever client carries it.

use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use url::Url;

type Line = (HeaderName, HeaderValue);

static POST: [Line; 3] = [
    (CONTENT_TYPE, HeaderValue::from_static("application/json")),
    (ACCEPT, HeaderValue::from_static("application/json, text/event-stream")),
    (ACCEPT_ENCODING, HeaderValue::from_static("identity")),
];
static GET: [Line; 2] = [
    (ACCEPT, HeaderValue::from_static("text/event-stream")),
    (ACCEPT_ENCODING, HeaderValue::from_static("identity")),
];
static DELETE: [Line; 1] = [(ACCEPT_ENCODING, HeaderValue::from_static("identity"))];

pub(super) struct Request<'a> {
    pub(super) method: Method,
    /// The server's own URL, unless this is another of the same origin.
    pub(super) url: Option<&'a Url>,
    pub(super) headers: HeaderMap,
    pub(super) body: &'a str,
}

impl Request<'_> {
    /// Its headers, and those of its method that they do not override.
    pub(super) fn lines(&self) -> impl Iterator<Item = (&HeaderName, &HeaderValue)> {
        let usual: &[Line] = match self.method {
            Method::POST => &POST,
            Method::GET => &GET,
            _ => &DELETE,
        };
        let usual = usual.iter().filter(|(name, _)| !self.headers.contains_key(name));
        usual.map(|(name, value)| (name, value)).chain(&self.headers)
    }

    pub(super) fn all_headers(&self) -> HeaderMap {
        self.lines().map(|(name, value)| (name.clone(), value.clone())).collect()
    }
}
