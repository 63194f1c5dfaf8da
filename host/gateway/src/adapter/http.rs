//! Streamable HTTP requests that another program received.

use bytes::Bytes;
use http::Request;
use http_body::Body;
use witgate_runtime::Caller;

use super::{Core, Next, Response};

impl Core {
    /// Does all that the HTTP gateway does with a request, with `next` in the place of the server.
    ///
    /// `next` is called at most once. If it is never called, the response is witgate's own.
    pub async fn guard<B>(&self, caller: Caller, request: Request<B>, next: Next) -> Response
    where
        B: Body<Data = Bytes>,
    {
        crate::http::guard(self.visit(caller), request, next).await
    }

    /// Judges a request that the proxy will send on by itself, unchanged, and waits out a hold.
    ///
    /// The error is the response for the client.
    #[allow(clippy::result_large_err)]
    pub async fn check<B>(&self, caller: Caller, request: Request<B>) -> Result<(), Response>
    where
        B: Body<Data = Bytes>,
    {
        crate::http::check(self.visit(caller), request).await
    }

    fn visit(&self, caller: Caller) -> crate::http::Visit {
        crate::http::Visit::vouched(self.0.gateway.clone(), self.0.gate.clone(), caller)
    }
}
