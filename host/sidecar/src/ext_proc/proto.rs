//! The parts of `envoy.service.ext_proc.v3` that are used here, under their own names and tags.

use bytes::Bytes;
use prost::{Message, Oneof};

#[derive(Message)]
pub(super) struct ProcessingRequest {
    #[prost(oneof = "Part", tags = "2, 3, 4, 5, 6, 7")]
    pub(super) request: Option<Part>,
    #[prost(bool, tag = "10")]
    pub(super) observability_mode: bool,
    #[prost(message, optional, tag = "11")]
    pub(super) protocol_config: Option<ProtocolConfiguration>,
}

#[derive(Oneof)]
pub(super) enum Part {
    #[prost(message, tag = "2")]
    RequestHeaders(HttpHeaders),
    #[prost(message, tag = "3")]
    ResponseHeaders(HttpHeaders),
    #[prost(message, tag = "4")]
    RequestBody(HttpBody),
    #[prost(message, tag = "5")]
    ResponseBody(HttpBody),
    #[prost(message, tag = "6")]
    RequestTrailers(HttpTrailers),
    #[prost(message, tag = "7")]
    ResponseTrailers(HttpTrailers),
}

/// Each is a `ProcessingMode.BodySendMode`.
#[derive(Message)]
pub(super) struct ProtocolConfiguration {
    #[prost(int32, tag = "1")]
    pub(super) request_body_mode: i32,
    #[prost(int32, tag = "2")]
    pub(super) response_body_mode: i32,
}

#[derive(Message)]
pub(super) struct HttpHeaders {
    #[prost(message, required, tag = "1")]
    pub(super) headers: HeaderMap,
    #[prost(bool, tag = "3")]
    pub(super) end_of_stream: bool,
}

/// Also `StreamedBodyResponse`.
#[derive(Message)]
pub(super) struct HttpBody {
    #[prost(bytes = "bytes", tag = "1")]
    pub(super) body: Bytes,
    #[prost(bool, tag = "2")]
    pub(super) end_of_stream: bool,
}

#[derive(Message)]
pub(super) struct HttpTrailers {
    #[prost(message, required, tag = "1")]
    pub(super) trailers: HeaderMap,
}

#[derive(Message)]
pub(super) struct HeaderMap {
    #[prost(message, repeated, tag = "1")]
    pub(super) headers: Vec<HeaderValue>,
}

#[derive(Message)]
pub(super) struct HeaderValue {
    #[prost(string, tag = "1")]
    pub(super) key: String,
    #[prost(bytes = "bytes", tag = "2")]
    pub(super) value: Bytes,
    #[prost(bytes = "bytes", tag = "3")]
    pub(super) raw_value: Bytes,
}

#[derive(Message)]
pub(super) struct ProcessingResponse {
    #[prost(oneof = "Order", tags = "1, 2, 3, 4, 5, 6, 7")]
    pub(super) response: Option<Order>,
}

#[derive(Oneof)]
pub(super) enum Order {
    #[prost(message, tag = "1")]
    RequestHeaders(PartResponse),
    #[prost(message, tag = "2")]
    ResponseHeaders(PartResponse),
    #[prost(message, tag = "3")]
    RequestBody(PartResponse),
    #[prost(message, tag = "4")]
    ResponseBody(PartResponse),
    #[prost(message, tag = "5")]
    RequestTrailers(TrailersResponse),
    #[prost(message, tag = "6")]
    ResponseTrailers(TrailersResponse),
    #[prost(message, tag = "7")]
    Immediate(ImmediateResponse),
}

/// `HeadersResponse` and `BodyResponse`.
#[derive(Message)]
pub(super) struct PartResponse {
    #[prost(message, required, tag = "1")]
    pub(super) response: CommonResponse,
}

#[derive(Message)]
pub(super) struct TrailersResponse {
    #[prost(message, required, tag = "1")]
    pub(super) header_mutation: HeaderMutation,
}

#[derive(Message)]
pub(super) struct CommonResponse {
    #[prost(message, optional, tag = "2")]
    pub(super) header_mutation: Option<HeaderMutation>,
    #[prost(message, optional, tag = "3")]
    pub(super) body_mutation: Option<BodyMutation>,
}

/// A oneof.
#[derive(Message)]
pub(super) struct BodyMutation {
    #[prost(bytes = "bytes", optional, tag = "1")]
    pub(super) body: Option<Bytes>,
    #[prost(message, optional, tag = "3")]
    pub(super) streamed_response: Option<HttpBody>,
}

#[derive(Message)]
pub(super) struct HeaderMutation {
    #[prost(message, repeated, tag = "1")]
    pub(super) set_headers: Vec<HeaderValueOption>,
    #[prost(string, repeated, tag = "2")]
    pub(super) remove_headers: Vec<String>,
}

#[derive(Message)]
pub(super) struct HeaderValueOption {
    #[prost(message, required, tag = "1")]
    pub(super) header: HeaderValue,
    /// A `google.protobuf.BoolValue`.
    #[prost(message, optional, tag = "2")]
    pub(super) append: Option<bool>,
    #[prost(int32, tag = "3")]
    pub(super) append_action: i32,
}

/// The `append_action` that replaces a header.
pub(super) const OVERWRITE_IF_EXISTS_OR_ADD: i32 = 2;

#[derive(Message)]
pub(super) struct ImmediateResponse {
    #[prost(message, required, tag = "1")]
    pub(super) status: HttpStatus,
    #[prost(message, required, tag = "2")]
    pub(super) headers: HeaderMutation,
    #[prost(bytes = "bytes", tag = "3")]
    pub(super) body: Bytes,
    #[prost(string, tag = "5")]
    pub(super) details: String,
}

#[derive(Message)]
pub(super) struct HttpStatus {
    #[prost(int32, tag = "1")]
    pub(super) code: i32,
}
