//! An HTTP client and a Streamable HTTP server. Nothing here needs state that another replica lacks.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::stream;
use http::header::RETRY_AFTER;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use tokio::sync::mpsc;
use tokio::time::timeout;
use witgate_json::Value;

use super::bridged::whole;
use super::exchange::Exchange;
use super::front::{Ask, Visit};
use super::held;
use super::respond::{self, Response};
use crate::config::seconds;
use crate::relay::{Delivery, Inbound, Origin, Relay, Shape};
use crate::upstream::{Answer, Failure, HttpUpstream};
use crate::wire::{Message, answer, mirror, sse};

/// The client's headers that a server gets. Its `Authorization` and cookies are not among them.
const PASSED: [&str; 4] = ["mcp-protocol-version", "last-event-id", "traceparent", "tracestate"];

/// The server's headers that a client never gets.
const DROPPED: [&str; 9] = [
    "connection",
    "content-digest",
    "content-encoding",
    "content-length",
    "content-type",
    "etag",
    "mcp-session-id",
    "trailer",
    "transfer-encoding",
];

pub(super) async fn serve(visit: &Visit, http: &Arc<HttpUpstream>, ask: Ask) -> Response {
    let (gateway, gate) = (&visit.gateway, &visit.gate);
    let request = if let Ask::Post(message) = &ask { Some(message) } else { None };
    let id = request.and_then(Message::request_id).map(Value::text);
    let mut session = None;
    if let Some(sealed) = visit.session_id() {
        session = match gateway.keys.open(&gate.name, visit.caller.grant(), sealed).await {
            Ok(None) => {
                return respond::error(
                    StatusCode::NOT_FOUND,
                    id,
                    "the session is unknown or has ended",
                );
            }
            Ok(session) => session,
            Err(error) => {
                return respond::error(
                    StatusCode::SERVICE_UNAVAILABLE,
                    id,
                    &format!("the session cannot be checked: {error}"),
                );
            }
        };
    }
    let caller = session
        .as_ref()
        .map_or_else(|| visit.caller.clone(), |session| visit.caller_in(session.as_bytes()));
    let shape = Shape::Proxied(session.clone());
    let relay = match caller
        .session()
        .map(|name| gateway.sessions.open(gate, shape.clone(), &caller, Some(name)))
    {
        None => Arc::new(Relay::new(gate.clone(), shape, caller.clone())),
        Some(Ok(session)) => session.relay.clone(),
        Some(Err(why)) => return respond::error(StatusCode::SERVICE_UNAVAILABLE, id, &why),
    };
    let passed = visit.headers.iter().filter(|(name, _)| PASSED.contains(&name.as_str()));
    let mut headers =
        HeaderMap::from_iter(passed.map(|(name, value)| (name.clone(), value.clone())));
    headers.extend(session.clone().map(|session| (mirror::SESSION, session)));

    let message = match ask {
        Ask::Post(message) => message,
        Ask::Get => return Box::pin(get(visit, http, relay, headers)).await,
        Ask::Delete => {
            let response = Box::pin(bodiless(visit, http.delete(headers)))
                .await
                .unwrap_or_else(|response| response);
            let ended = gateway.sessions.find(gate, caller.grant(), caller.session());
            ended
                .filter(|_| response.status().is_success())
                .inspect(|session| gateway.sessions.end(session));
            return response;
        }
    };
    let stateless = message.version().is_some();
    let origin = Origin { caller: &caller, sink: None, headers: Some(&visit.headers) };
    let hold = match relay.inbound(message, origin).await {
        Inbound::Held(hold) => hold,
        inbound => return conclude(visit, (http, headers), relay, inbound, stateless).await,
    };
    let lent = Some(http).filter(|http| http.is_lent()).cloned();
    Box::pin(held::respond(visit, |visit, progress| async move {
        let origin = Origin { caller: &caller, sink: None, headers: Some(&visit.headers) };
        let inbound = held::outlast(&visit, hold, (origin, progress), || async { Ok(()) }).await;
        // A reload may have given the server new credentials meanwhile.
        let Some(http) = lent.or_else(|| visit.gate.upstream.load().streamable().cloned()) else {
            return respond::error(StatusCode::BAD_GATEWAY, None, "the server was replaced");
        };
        conclude(&visit, (&http, headers), relay, inbound, stateless).await
    }))
    .await
}

/// Sends a message on, or answers it.
async fn conclude(
    visit: &Visit,
    (http, headers): (&HttpUpstream, HeaderMap),
    relay: Arc<Relay>,
    inbound: Inbound,
    stateless: bool,
) -> Response {
    match inbound {
        Inbound::Forward(outbound) => match outbound.id() {
            Some(server_id) => {
                Exchange::new(relay, server_id).run(visit, http, &outbound, headers).await
            }
            None => Box::pin(bodiless(visit, http.post(&outbound, headers)))
                .await
                .unwrap_or_else(|response| response),
        },
        Inbound::Answer(answer) => whole(Message::trusted(answer), stateless),
        Inbound::Refused(malformed) => respond::refused(&malformed),
        Inbound::Nothing | Inbound::Held(_) => respond::empty(StatusCode::ACCEPTED),
    }
}

/// Passes on the status of a request that has no JSON-RPC answer, with the server's error if it gave one.
async fn bodiless(
    visit: &Visit,
    sending: impl Future<Output = Result<Answer, Failure>>,
) -> Result<Response, Response> {
    let answer = successful(visit, sending).await?;
    Ok(lent_headers(respond::empty(answer.status), visit, &answer.headers))
}

async fn successful(
    visit: &Visit,
    sending: impl Future<Output = Result<Answer, Failure>>,
) -> Result<Answer, Response> {
    let limit = visit.gate.shared.limits.call_seconds;
    let mut answer = match timeout(seconds(limit), sending)
        .await
        .unwrap_or_else(|_| Err(Failure::timeout(limit)))
    {
        Ok(answer) if answer.status.is_success() => return Ok(answer),
        Ok(answer) => answer,
        Err(failure) => return Err(respond::error(StatusCode::BAD_GATEWAY, None, &failure.why)),
    };
    let said = timeout(seconds(limit), answer.body.next())
        .await
        .ok()
        .flatten()
        .and_then(|(_, message)| message?.ok());
    let response = match said.filter(|message| message.error().is_some()) {
        Some(error) => respond::json(status_of(&answer), error.into_text()),
        None => respond::error(status_of(&answer), None, &answer.failure().why),
    };
    Err(dressed(response, visit, &answer.headers))
}

/// A standing or resumed stream.
async fn get(
    visit: &Visit,
    http: &HttpUpstream,
    relay: Arc<Relay>,
    headers: HeaderMap,
) -> Response {
    let handshaken = visit.session_id().is_some()
        || visit
            .headers
            .get(mirror::VERSION)
            .is_some_and(|version| !mirror::is_stateless(version.as_bytes()));
    let resumed = headers.contains_key("last-event-id");
    let mut changed = visit.gate.changed.subscribe();
    let (mut body, theirs) = match successful(visit, http.get(headers)).await {
        Ok(answer) if answer.body.is_stream() => (Some(answer.body), answer.headers),
        Ok(_) => {
            return respond::error(
                StatusCode::BAD_GATEWAY,
                None,
                "the server answered GET with no event stream",
            );
        }
        // The gateway promised `listChanged`, so it keeps a stream of its own.
        Err(response)
            if response.status() == StatusCode::METHOD_NOT_ALLOWED
                && handshaken
                && !resumed
                && !visit.in_step =>
        {
            (None, HeaderMap::new())
        }
        Err(response) => return response,
    };
    let (events, response) = channel(visit, true);
    tokio::spawn(async move {
        let mut event = sse::KEEP_ALIVE;
        while events.send(event).await.is_ok() {
            let next = async {
                if let Some(body) = &mut body {
                    body.next().await
                } else {
                    std::future::pending().await
                }
            };
            event = tokio::select! {
                next = next => match next {
                    Some((event, Some(Ok(message)))) => encode(&event, relay.outbound(message).await),
                    Some((event, Some(Err(malformed)))) => match &malformed.id {
                        Some(id) => encode(&event, relay.fail(id, Failure::malformed(&malformed)).await),
                        None => event.encode(None),
                    },
                    Some((event, None)) => event.encode(None),
                    None => return,
                },
                Ok(()) = changed.changed() => sse::encode(&answer::list_changed(None)),
                () = events.closed() => return,
            };
        }
    });
    lent_headers(response, visit, &theirs)
}

pub(super) fn channel(visit: &Visit, standing: bool) -> (mpsc::Sender<Bytes>, Response) {
    let (sender, mut events) = mpsc::channel(4);
    (
        sender,
        respond::events(
            stream::poll_fn(move |context| events.poll_recv(context)),
            visit.cut(standing),
        ),
    )
}

pub(super) fn encode(event: &sse::Event, delivery: Option<Delivery>) -> Bytes {
    event.encode(delivery.as_ref().map(|delivery| delivery.message.text()))
}

/// The server's status. A redirect that was not followed would send the client around the gateway.
pub(super) fn status_of(answer: &Answer) -> StatusCode {
    if answer.status.is_redirection() { StatusCode::BAD_GATEWAY } else { answer.status }
}

/// Adds what a client may have of the server's headers: its session, sealed, and when to retry.
pub(super) fn dressed(mut response: Response, visit: &Visit, theirs: &HeaderMap) -> Response {
    let seal = |session: &HeaderValue| {
        visit.gateway.keys.seal(&visit.gate.name, visit.caller.grant(), session)
    };
    // A client keeps the id that it has, whichever replica sealed it.
    let session = theirs
        .get(mirror::SESSION)
        .and_then(|session| visit.headers.get(mirror::SESSION).cloned().or_else(|| seal(session)));
    response.headers_mut().extend(session.map(|session| (mirror::SESSION, session)));
    response.headers_mut().extend(theirs.get(RETRY_AFTER).map(|wait| (RETRY_AFTER, wait.clone())));
    lent_headers(response, visit, theirs)
}

/// Under an adapter, a response keeps the server's headers but for those that describe its bytes.
fn lent_headers(mut response: Response, visit: &Visit, theirs: &HeaderMap) -> Response {
    if visit.gate.upstream.load().recipe.0.is_lent() {
        let ours = response.headers().clone();
        let kept =
            |name: &HeaderName| !ours.contains_key(name) && !DROPPED.contains(&name.as_str());
        for (name, value) in theirs.iter().filter(|(name, _)| kept(name)) {
            response.headers_mut().append(name, value.clone());
        }
    }
    response
}
