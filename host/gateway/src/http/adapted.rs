//! A request that an adapter brings. Its program has checked the host and the caller.

use bytes::Bytes;
use http::{HeaderMap, Method, Request, StatusCode};
use http_body::Body;
use std::sync::Arc;
use tokio::sync::mpsc;

use super::body::Mirrors;
use super::bridged::whole;
use super::errand::outlive;
use super::front::{Ask, Visit, not_allowed};
use super::respond::{self, Response};
use super::{body, held, proxied};
use crate::relay::{Inbound, Origin, Relay, Shape};
use crate::upstream::{HttpUpstream, Next};
use crate::wire::{Message, mirror};

pub(crate) async fn guard<B: Body<Data = Bytes>>(
    mut visit: Visit,
    request: Request<B>,
    next: Next,
) -> Response {
    let (head, body) = request.into_parts();
    (visit.headers, visit.in_step) = (head.headers.clone(), next.is_in_step());
    let ask = match read(&visit, &head.method, body, Mirrors::Required).await {
        Ok(ask) => ask,
        Err(response) => return response,
    };
    let http = HttpUpstream::lent(Some((head, next)), visit.gate.shared.limits);
    let outlives = ask.outlives(&visit);
    outlive(outlives, async move { proxied::serve(&visit, &Arc::new(http), ask).await }).await
}

#[allow(clippy::result_large_err)]
pub(crate) async fn check<B: Body<Data = Bytes>>(
    mut visit: Visit,
    request: Request<B>,
) -> Result<(), Response> {
    let (head, body) = request.into_parts();
    visit.headers = head.headers;
    let Ask::Post(message) = read(&visit, &head.method, body, Mirrors::Optional).await? else {
        return Ok(());
    };
    // No reply comes this way, so a task's owner is unknown here, and no policy reviews its result.
    if message.method().is_some_and(crate::relay::is_about_a_task) {
        return Ok(());
    }
    // The stateless era has no sessions, so no server would object to an invented one.
    let caller = match visit.headers.get(mirror::SESSION).filter(|_| message.version().is_none()) {
        Some(session) => visit.caller_in(session.as_bytes()),
        None => visit.caller.clone(),
    };
    let (stateless, id) =
        (message.version().is_some(), message.id().map(|id| id.text().to_owned()));
    let relay = Arc::new(Relay::new(visit.gate.clone(), Shape::Proxied(None), caller.clone()));
    let origin = Origin { caller: &caller, sink: None, headers: Some(&visit.headers) };
    let inbound = match relay.inbound(message.clone(), origin).await {
        Inbound::Held(hold) => {
            held::outlast(&visit, hold, (origin, mpsc::channel(1).0), || async { Ok(()) }).await
        }
        inbound => inbound,
    };
    match inbound {
        Inbound::Forward(outbound) if is_unchanged(outbound.message(), &message) => Ok(()),
        Inbound::Forward(_) => {
            let why = "the request would have to be changed, which this proxy cannot do";
            Err(respond::error(StatusCode::BAD_REQUEST, id.as_deref(), why))
        }
        Inbound::Answer(answer) => Err(whole(Message::trusted(answer), stateless)),
        Inbound::Refused(malformed) => Err(respond::refused(&malformed)),
        Inbound::Nothing | Inbound::Held(_) => Err(respond::empty(StatusCode::ACCEPTED)),
    }
}

/// Whether the client's own bytes ask for what the relay would have sent.
fn is_unchanged(ours: &Message, theirs: &Message) -> bool {
    let part = |message: &'_ Message, key| message.param(&[key]).map(|it| it.text().to_owned());
    ["arguments", "notifications"].into_iter().all(|key| part(ours, key) == part(theirs, key))
}

#[allow(clippy::result_large_err)]
async fn read<B: Body<Data = Bytes>>(
    visit: &Visit,
    method: &Method,
    body: B,
    mirrors: Mirrors,
) -> Result<Ask, Response> {
    let (headers, limits): (&HeaderMap, _) = (&visit.headers, &visit.gate.shared.limits);
    let ask = match *method {
        Method::POST => body::read(headers, body, limits, mirrors).await.map(Ask::Post),
        Method::GET => body::none(headers, body, limits).await.map(|()| Ask::Get),
        Method::DELETE => body::none(headers, body, limits).await.map(|()| Ask::Delete),
        _ => return Err(not_allowed()),
    };
    ask.map_err(|malformed| {
        visit.gate.report_refused(visit.caller.grant(), &malformed);
        respond::refused(&malformed)
    })
}
