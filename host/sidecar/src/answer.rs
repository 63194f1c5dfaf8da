//! What the sidecar says when a request gets no further than itself.

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, StatusCode};
use http_body_util::{BodyExt, Full};
use witgate_gateway::Limits;
use witgate_gateway::adapter::Response;

pub(crate) const JSON: HeaderValue = HeaderValue::from_static("application/json");

const INVALID_REQUEST: i32 = -32600;
const INTERNAL_ERROR: i32 = -32603;

/// A JSON-RPC error, for a message that has not been read.
#[derive(Debug)]
pub(crate) struct Problem {
    status: StatusCode,
    why: String,
}

impl Problem {
    pub(crate) fn new(status: StatusCode, why: impl Into<String>) -> Self {
        Self { status, why: why.into() }
    }

    pub(crate) fn bad_request(why: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, why)
    }

    pub(crate) fn busy(limits: &Limits) -> Self {
        let why = format!("the limit of {} is reached (`connections`)", limits.connections);
        Self::new(StatusCode::SERVICE_UNAVAILABLE, why)
    }
}

impl From<Problem> for Response {
    fn from(Problem { status, why }: Problem) -> Self {
        let code = if status.is_server_error() { INTERNAL_ERROR } else { INVALID_REQUEST };
        let message = witgate_json::quote(&format!("witgate: {why}"));
        let error = format!(r#"{{"code":{code},"message":{message}}}"#);
        json(status, format!(r#"{{"jsonrpc":"2.0","id":null,"error":{error}}}"#).into())
    }
}

pub(crate) fn json(status: StatusCode, body: Bytes) -> Response {
    let mut response = Response::new(Full::new(body).boxed_unsync());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, JSON);
    response
}
