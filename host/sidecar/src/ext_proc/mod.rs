//! `--ext-proc`: Envoy shows each request and its response, and is told what to send in their place.

mod headers;
mod modes;
mod proto;
mod request;
mod response;
mod stream;
mod upstream;

use std::sync::Arc;

use futures_util::stream::poll_fn;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Request, Response};
use hyper::body::Incoming;
use tokio::sync::mpsc;
use tonic::body::Body;
use tonic::codec::{Codec, EncodeBody};
use tonic::{Status, Streaming};
use tonic_prost::ProstCodec;

use crate::Sidecar;
use crate::answer::Problem;
use modes::{Modes, misconfigured};
use proto::{Part, ProcessingRequest, ProcessingResponse};
use stream::{Inbox, Outbox, Side, Stop};

const PROCESS: &str = "/envoy.service.ext_proc.v3.ExternalProcessor/Process";
/// Room in a gRPC message for headers, and for a body that is to be refused for its size.
const SLACK: usize = 4 << 20;

/// Starts one gRPC call. Unless `admitted`, its request is refused.
pub(crate) fn serve(
    sidecar: Arc<Sidecar>,
    request: Request<Incoming>,
    admitted: bool,
) -> Response<Body> {
    if request.uri().path() != PROCESS {
        return Status::unimplemented("only Envoy's ext_proc is served here").into_http();
    }
    let mut codec = ProstCodec::<ProcessingResponse, ProcessingRequest>::new();
    let largest = sidecar.core.limits().message_bytes.saturating_add(SLACK);
    let inbox = Streaming::new_request(codec.decoder(), request.into_body(), None, Some(largest));
    let (outbox, mut orders) = mpsc::channel(8);
    tokio::spawn(async move { attend(&sidecar, Inbox(inbox), Outbox(outbox), admitted).await });

    // Envoy takes a clean close for leave to go on alone, so any end but a deliberate one is an error.
    let responses = poll_fn(move |context| {
        orders.poll_recv(context).map(|order| match order {
            Some(Some(order)) => Some(Ok(ProcessingResponse { response: Some(order) })),
            Some(None) => None,
            None => Some(Err(Status::aborted("witgate did not finish with this request"))),
        })
    });
    let body = EncodeBody::new_server(codec.encoder(), responses, None, Default::default(), None);
    let mut response = Response::new(Body::new(body));
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
    response
}

async fn attend(sidecar: &Sidecar, mut inbox: Inbox, outbox: Outbox, admitted: bool) {
    let place = sidecar.streams.try_acquire().ok().filter(|_| admitted);
    let followed = match inbox.message().await {
        Ok(first) if place.is_some() => follow(sidecar, first, &mut inbox, &outbox).await,
        Ok(_) => Err(Problem::busy(sidecar.core.limits()).into()),
        Err(stop) => Err(stop),
    };
    let answered = match followed {
        Ok(()) => false,
        Err(Stop::Answer(response)) => {
            let _ = outbox.answer(*response).await;
            true
        }
        Err(Stop::Gone) => return,
    };
    // Envoy closes first. Until then, a buffered body's trailers may come.
    loop {
        match inbox.0.message().await.map(|message| message.map(|message| message.request)) {
            Ok(Some(Some(Part::ResponseTrailers(trailers)))) if !answered => {
                let _ = outbox.trailers(Side::Response, trailers).await;
            }
            Ok(Some(_)) => {}
            Ok(None) => return outbox.close().await,
            Err(_) => return,
        }
    }
}

async fn follow(
    sidecar: &Sidecar,
    first: ProcessingRequest,
    inbox: &mut Inbox,
    outbox: &Outbox,
) -> Result<(), Stop> {
    let modes = Modes::of(&first)?;
    match first.request {
        Some(Part::RequestHeaders(sent)) => {
            request::follow(sidecar, modes, sent, inbox, outbox).await
        }
        // An earlier filter, such as one that signs callers in, has turned the request away.
        Some(Part::ResponseHeaders(sent))
            if !headers::response(&sent.headers)?.status().is_success() =>
        {
            response::pass(modes.response, sent, inbox, outbox).await
        }
        _ => Err(misconfigured("`request_header_mode` must be SEND").into()),
    }
}
