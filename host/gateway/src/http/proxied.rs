//! An HTTP client and a Streamable HTTP server. Nothing here needs state that another replica lacks.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::stream;
use http::header::RETRY_AFTER;
use http::{HeaderMap, HeaderValue, StatusCode};
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout, timeout_at};
use witgate_json::Value;

use super::bridged::whole;
use super::front::{Ask, Visit};
use super::held;
use super::respond::{self, Response};
use crate::config::seconds;
use crate::relay::{Delivery, Inbound, Origin, Outbound, PERSON_WAIT, Relay, Shape, as_answer};
use crate::upstream::{Answer, Body, Failure, HttpUpstream};
use crate::wire::{Message, answer, mirror, sse};

/// The client's headers that a server gets. Its `Authorization` and cookies are not among them.
const PASSED: [&str; 4] = ["mcp-protocol-version", "last-event-id", "traceparent", "tracestate"];

pub(super) async fn serve(visit: &Visit, http: &HttpUpstream, ask: Ask) -> Response {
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
        Ask::Get => return get(visit, http, relay, headers).await,
        Ask::Delete => {
            let response =
                bodiless(visit, http.delete(headers)).await.unwrap_or_else(|response| response);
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
    held::respond(visit, |visit, progress| async move {
        let origin = Origin { caller: &caller, sink: None, headers: Some(&visit.headers) };
        let inbound = held::outlast(&visit, hold, (origin, progress), || async { Ok(()) }).await;
        // A reload may have given the server new credentials meanwhile.
        let Some(http) = visit.gate.upstream.load().streamable().cloned() else {
            return respond::error(StatusCode::BAD_GATEWAY, None, "the server was replaced");
        };
        conclude(&visit, (&http, headers), relay, inbound, stateless).await
    })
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
                Exchange { relay, server_id, settled: false }
                    .run(visit, http, &outbound, headers)
                    .await
            }
            None => bodiless(visit, http.post(&outbound, headers))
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
    Ok(respond::empty(answer.status))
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
    let mut body = match successful(visit, http.get(headers)).await {
        Ok(answer) if answer.body.is_stream() => Some(answer.body),
        Ok(_) => {
            return respond::error(
                StatusCode::BAD_GATEWAY,
                None,
                "the server answered GET with no event stream",
            );
        }
        // The gateway promised `listChanged`, so it keeps a stream of its own.
        Err(response)
            if response.status() == StatusCode::METHOD_NOT_ALLOWED && handshaken && !resumed =>
        {
            None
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
    response
}

/// One request that the server has been given.
struct Exchange {
    relay: Arc<Relay>,
    server_id: String,
    /// Whether the client has had its answer.
    settled: bool,
}

impl Drop for Exchange {
    fn drop(&mut self) {
        if !self.settled {
            self.relay.abandon(&self.server_id);
        }
    }
}

impl Exchange {
    async fn run(
        mut self,
        visit: &Visit,
        http: &HttpUpstream,
        outbound: &Outbound,
        headers: HeaderMap,
    ) -> Response {
        let method = outbound.message().method();
        let (standing, endless) =
            (method == Some("subscriptions/listen"), method == Some("tasks/result"));
        let limit = visit.gate.shared.limits.call_seconds;
        let patience = if standing || endless { seconds(u32::MAX) } else { seconds(limit) };
        let deadline = Instant::now() + patience;
        self.relay.share_alias(&self.server_id);
        let mut answer = match timeout_at(deadline, http.post(outbound, headers)).await {
            Ok(Ok(answer)) => answer,
            Ok(Err(failure)) => return self.failed(StatusCode::OK, failure).await,
            Err(_) => return self.failed(StatusCode::OK, self.give_up()).await,
        };
        let status = status_of(&answer);
        if answer.body.is_stream() && status.is_success() {
            let (events, response) = channel(visit, standing);
            tokio::spawn(self.stream(answer.body, events, patience, standing));
            return dressed(response, visit, &answer.headers);
        }
        // A failure that no status tells of is a JSON-RPC error in a 200, which keeps the client's session.
        let failing = if status.is_success() { StatusCode::OK } else { status };
        let response = match timeout_at(deadline, answer.body.next())
            .await
            .map(|next| next.and_then(|(_, message)| message))
        {
            Ok(Some(Ok(message))) => match self.answer(message).await {
                Some(delivery) => respond::json(status, delivery.message.into_text()),
                None => self.failed(failing, answer.failure()).await,
            },
            Ok(Some(Err(malformed))) if status.is_success() => {
                self.failed(failing, Failure::malformed(&malformed)).await
            }
            Ok(_) => self.failed(failing, answer.failure()).await,
            Err(_) => self.failed(failing, self.give_up()).await,
        };
        dressed(response, visit, &answer.headers)
    }

    /// What the client gets of a response on this request's own stream. Another's answer is dropped.
    async fn answer(&mut self, response: Message) -> Option<Delivery> {
        let own = as_answer(
            Some(response).filter(|response| response.method().is_none())?,
            Value::trusted(&self.server_id),
        )?;
        self.settled = true;
        self.relay.outbound(own).await
    }

    fn give_up(&self) -> Failure {
        self.relay.call_off(&self.server_id);
        Failure::timeout(self.relay.gate.shared.limits.call_seconds)
    }

    async fn fail(&mut self, failure: Failure) -> String {
        self.settled = true;
        let delivery = self.relay.fail(&self.server_id, failure).await;
        delivery.map_or_else(
            || answer::error(None, answer::INTERNAL_ERROR, "the request was cancelled"),
            |sent| sent.message.into_text(),
        )
    }

    async fn failed(&mut self, status: StatusCode, failure: Failure) -> Response {
        respond::json(status, self.fail(failure).await)
    }

    /// Passes on a response stream, event by event, up to the answer.
    async fn stream(
        mut self,
        mut body: Body,
        events: mpsc::Sender<Bytes>,
        patience: std::time::Duration,
        standing: bool,
    ) {
        let mut changed = self.relay.gate.changed.subscribe();
        let (mut deadline, mut resumable) = (Instant::now() + patience, false);
        while !self.settled {
            let next = tokio::select! {
                next = timeout_at(deadline, body.next()) => next,
                () = events.closed() => break,
                Ok(()) = changed.changed(), if standing => {
                    for notice in self.relay.announcements() {
                        let _ = events.send(sse::encode(notice.message.text())).await;
                    }
                    continue;
                }
            };
            resumable |= matches!(&next, Ok(Some((event, _))) if event.id.is_some());
            let event = match next {
                Ok(Some((event, None))) => event.encode(None),
                Ok(Some((event, Some(Ok(message))))) if message.method().is_none() => {
                    encode(&event, self.answer(message).await)
                }
                Ok(Some((event, Some(Ok(message))))) => {
                    let wait =
                        if message.id().is_some() { patience.max(PERSON_WAIT) } else { patience };
                    if message.id().is_some() || message.method() == Some("notifications/progress")
                    {
                        deadline = deadline.max(Instant::now() + wait);
                    }
                    encode(&event, self.relay.outbound(message).await)
                }
                Ok(Some((_, Some(Err(malformed))))) => {
                    sse::encode(&self.fail(Failure::malformed(&malformed)).await)
                }
                Ok(None) if resumable || standing => break,
                Ok(None) => sse::encode(
                    &self
                        .fail(Failure::new("the server ended its response without an answer"))
                        .await,
                ),
                Err(_) => sse::encode(&self.fail(self.give_up()).await),
            };
            let _ = events.send(event).await;
        }
        if resumable && !self.settled {
            self.relay.park(&self.server_id).await;
        }
        drop(events);
        // Reading to the end returns the connection to the pool.
        if self.settled {
            let _ = timeout(seconds(1), async { while body.next_event().await.is_some() {} }).await;
        }
    }
}

fn channel(visit: &Visit, standing: bool) -> (mpsc::Sender<Bytes>, Response) {
    let (sender, mut events) = mpsc::channel(4);
    (
        sender,
        respond::events(
            stream::poll_fn(move |context| events.poll_recv(context)),
            visit.cut(standing),
        ),
    )
}

fn encode(event: &sse::Event, delivery: Option<Delivery>) -> Bytes {
    event.encode(delivery.as_ref().map(|delivery| delivery.message.text()))
}

/// The server's status. A redirect that was not followed would send the client around the gateway.
fn status_of(answer: &Answer) -> StatusCode {
    if answer.status.is_redirection() { StatusCode::BAD_GATEWAY } else { answer.status }
}

/// Adds what a client may have of the server's headers: its session, sealed, and when to retry.
fn dressed(mut response: Response, visit: &Visit, theirs: &HeaderMap) -> Response {
    let seal = |session: &HeaderValue| {
        visit.gateway.keys.seal(&visit.gate.name, visit.caller.grant(), session)
    };
    // A client keeps the id that it has, whichever replica sealed it.
    let session = theirs
        .get(mirror::SESSION)
        .and_then(|session| visit.headers.get(mirror::SESSION).cloned().or_else(|| seal(session)));
    response.headers_mut().extend(session.map(|session| (mirror::SESSION, session)));
    response.headers_mut().extend(theirs.get(RETRY_AFTER).map(|wait| (RETRY_AFTER, wait.clone())));
    response
}
