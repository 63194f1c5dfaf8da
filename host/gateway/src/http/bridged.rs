//! An HTTP client and a server on a link. Each handshake session has its own link, and the
//! stateless clients of one grant share one.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use http::StatusCode;
use tokio::sync::mpsc;
use tokio::time::timeout;
use witgate_json::Value;

use super::body::half_stateless;
use super::front::{self, Ask, Visit};
use super::held;
use super::respond::{self, QUIET, Response};
use super::sessions::Session;
use crate::relay::{Inbound, Origin, Relay, Shape};
use crate::wire::answer::{self, INTERNAL_ERROR};
use crate::wire::{Malformed, Message, mirror, sse};

/// The wait after a first crash. It doubles with each further one.
const FIRST_WAIT: Duration = Duration::from_millis(100);
const LONGEST_WAIT: Duration = Duration::from_secs(30);
/// A request waits out a back-off this short, and is refused during a longer one.
const BEARABLE_WAIT: Duration = Duration::from_secs(1);
/// After this long without a crash, the count starts again.
pub(super) const FORGIVEN: Duration = Duration::from_secs(60);

pub(super) async fn serve(visit: &Visit, ask: Ask) -> Response {
    let (sessions, gate) = (&visit.gateway.sessions, &visit.gate);
    let id = match &ask {
        Ask::Post(message) => message.request_id().map(|id| id.text().to_owned()),
        _ => None,
    };
    let error = |status, why: &str| respond::error(status, id.as_deref(), why);
    let (opened, new_id) = match (&ask, visit.session_id()) {
        (Ask::Post(message), _)
            if message.version().is_some() && message.method() != Some("initialize") =>
        {
            (sessions.open(gate, Shape::Pooled, &visit.caller, None), None)
        }
        (_, Some(session)) => match sessions.find(gate, visit.caller.grant(), Some(session)) {
            Some(session) => (Ok(session), None),
            None => return error(StatusCode::NOT_FOUND, "the session is unknown or has ended"),
        },
        (Ask::Post(message), None) => match half_stateless(&visit.headers) {
            // The server's own error tells the client which era it speaks.
            Some(_) if message.method() == Some("initialize") && message.version().is_some() => {
                (sessions.open(gate, Shape::Pooled, &visit.caller, None), None)
            }
            _ if message.method() == Some("initialize") && id.is_some() => {
                let new_id = crate::random::token();
                (
                    sessions.open(
                        gate,
                        Shape::Session,
                        &visit.caller_in(new_id.as_bytes()),
                        Some(&new_id),
                    ),
                    Some(new_id),
                )
            }
            Some(_) if id.is_none() => return respond::empty(StatusCode::ACCEPTED),
            Some(malformed) => return respond::refused(&Malformed { id, ..malformed }),
            None => {
                return error(
                    StatusCode::BAD_REQUEST,
                    "`Mcp-Session-Id` is missing; send `initialize` first",
                );
            }
        },
        (_, None) if half_stateless(&visit.headers).is_some() => {
            return front::not_allowed();
        }
        (_, None) => return error(StatusCode::BAD_REQUEST, "`Mcp-Session-Id` is missing"),
    };
    let session = match opened {
        Ok(session) => session,
        Err(why) => return error(StatusCode::SERVICE_UNAVAILABLE, &why),
    };
    match ask {
        Ask::Post(message) => {
            let opening = new_id.as_ref().map(|_| Opening { visit, session: Some(&session) });
            let (mut response, succeeded) = post(visit, &session, new_id.as_deref(), message).await;
            if let (true, Some(mut opening), Some(Ok(new_id))) =
                (succeeded, opening, new_id.map(TryInto::try_into))
            {
                response.headers_mut().insert(mirror::SESSION, new_id);
                opening.session = None;
            }
            response
        }
        Ask::Get => {
            let (sink, mut messages) = mpsc::channel(64);
            session.relay.stand(sink);
            let events = stream::poll_fn(move |context| messages.poll_recv(context));
            let events = events.take_until(session.relay.closed.clone().cancelled_owned());
            respond::events(
                stream::iter([sse::KEEP_ALIVE])
                    .chain(events.map(|message| sse::encode(message.text()))),
                visit.cut(true),
            )
        }
        Ask::Delete => {
            sessions.end(&session);
            respond::empty(StatusCode::OK)
        }
    }
}

/// Ends a new session whose id the client never gets.
struct Opening<'a> {
    visit: &'a Visit,
    session: Option<&'a Session>,
}

impl Drop for Opening<'_> {
    fn drop(&mut self) {
        self.session.inspect(|session| self.visit.gateway.sessions.end(session));
    }
}

/// A request whose client may go away before it is answered.
struct Waiting {
    relay: Arc<Relay>,
    server_id: String,
    /// In the stateless era, going away cancels. In the other it does not.
    stateless: bool,
    messages: mpsc::Receiver<Message>,
    answered: bool,
}

impl Waiting {
    async fn next(&mut self) -> Option<Message> {
        let message = if self.answered { None } else { self.messages.recv().await }?;
        self.answered = message.method().is_none();
        Some(message)
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        if !self.answered && self.relay.abandon(&self.server_id) && self.stateless {
            self.relay.call_off(&self.server_id);
        }
    }
}

/// The response, and whether it is anything but an error.
async fn post(
    visit: &Visit,
    session: &Arc<Session>,
    new_id: Option<&str>,
    message: Message,
) -> (Response, bool) {
    let (relay, stateless) = (&session.relay, message.version().is_some());
    let id = message.request_id().map(|id| id.text().to_owned());
    let standing = message.method() == Some("subscriptions/listen");
    if let Err(why) = connect(visit, session).await {
        visit.gate.shared.metrics.upstream_error(&visit.gate.name);
        let status = if id.is_some() { StatusCode::OK } else { StatusCode::BAD_GATEWAY };
        return (respond::json(status, answer::error(id.as_deref(), INTERNAL_ERROR, &why)), false);
    }
    let session_id = new_id.or(visit.session_id().filter(|_| !stateless));
    let caller =
        session_id.map_or_else(|| visit.caller.clone(), |id| visit.caller_in(id.as_bytes()));
    let (sink, messages) = mpsc::channel(256);
    let origin = Origin { caller: &caller, sink: Some(&sink), headers: Some(&visit.headers) };
    let hold = match relay.inbound(message, origin).await {
        Inbound::Held(hold) => hold,
        inbound => {
            drop(sink);
            return conclude(visit, relay, inbound, messages, (id, stateless, standing)).await;
        }
    };
    let session = session.clone();
    let response = held::respond(visit, |visit, progress| async move {
        let origin = Origin { caller: &caller, sink: Some(&sink), headers: Some(&visit.headers) };
        let ready = || connect(&visit, &session);
        let inbound = held::outlast(&visit, hold, (origin, progress), ready).await;
        drop(sink);
        conclude(&visit, &session.relay, inbound, messages, (id, stateless, standing)).await.0
    });
    (response.await, true)
}

/// Sends a message on, or answers it.
async fn conclude(
    visit: &Visit,
    relay: &Arc<Relay>,
    inbound: Inbound,
    messages: mpsc::Receiver<Message>,
    (id, stateless, standing): (Option<String>, bool, bool),
) -> (Response, bool) {
    let outbound = match inbound {
        Inbound::Forward(outbound) => outbound,
        Inbound::Answer(answer) => return (whole(Message::trusted(answer), stateless), false),
        Inbound::Refused(malformed) => return (respond::refused(&malformed), false),
        Inbound::Nothing | Inbound::Held(_) => {
            return (respond::empty(StatusCode::ACCEPTED), false);
        }
    };
    let waiting = outbound.id().map(|server_id| Waiting {
        relay: relay.clone(),
        server_id,
        stateless,
        messages,
        answered: false,
    });
    relay.send(outbound).await;
    let Some(mut waiting) = waiting else { return (respond::empty(StatusCode::ACCEPTED), true) };

    // The status depends on the answer, so the stream begins only once something else has come first.
    let streams = visit.takes_streams();
    let first = loop {
        match timeout(QUIET, waiting.next()).await {
            Ok(None) => {
                return (
                    respond::error(
                        StatusCode::BAD_GATEWAY,
                        id.as_deref(),
                        "the request was dropped",
                    ),
                    false,
                );
            }
            Ok(Some(answer)) if waiting.answered => {
                let succeeded = answer.error().is_none();
                return (whole(answer, stateless), succeeded);
            }
            first if streams => break first.ok().flatten(),
            _ => {}
        }
    };
    let rest =
        stream::unfold(
            waiting,
            |mut waiting| async move { Some((waiting.next().await?, waiting)) },
        );
    (
        respond::events(
            stream::iter(first).chain(rest).map(|message| sse::encode(message.text())),
            visit.cut(standing),
        ),
        true,
    )
}

/// An answer as JSON. The stateless era gives some errors a status of their own.
pub(super) fn whole(answer: Message, stateless: bool) -> Response {
    let status = match answer
        .error()
        .and_then(|error| error.get("code"))
        .map(Value::text)
        .filter(|_| stateless)
    {
        Some("-32601") => StatusCode::NOT_FOUND,
        Some("-32700" | "-32600" | "-32602" | "-32020" | "-32021" | "-32022") => {
            StatusCode::BAD_REQUEST
        }
        _ => StatusCode::OK,
    };
    respond::json(status, answer.into_text())
}

/// Makes sure that the session has a link, restarting a crashed server after its back-off.
async fn connect(visit: &Visit, session: &Arc<Session>) -> Result<(), String> {
    let (relay, gate, sessions) = (&session.relay, &visit.gate, &visit.gateway.sessions);
    let mut started = session.started.lock().await;
    if relay.is_attached() {
        return Ok(());
    }
    let key = (gate.name.clone(), visit.caller.grant().to_owned());
    let crashes = sessions.crashes.lock().get(&key).copied();
    if let Some((count, last)) = crashes {
        let wait = (FIRST_WAIT * 2u32.pow(count.min(16) - 1))
            .min(LONGEST_WAIT)
            .saturating_sub(last.elapsed());
        if wait > BEARABLE_WAIT {
            return Err(format!(
                "the server keeps crashing; it will be restarted in {} s",
                wait.as_secs() + 1
            ));
        }
        tokio::time::sleep(wait).await;
        gate.shared.metrics.upstream_restart(&gate.name);
    }
    let link = gate.upstream.load().connect().map_err(|failure| failure.why);
    let link = link.inspect_err(|why| tracing::error!("server {}: {why}", gate.name))?;
    let gateway = visit.gateway.clone();
    sessions.links.spawn(relay.attach(link, move |why| {
        tracing::warn!("server {}: {why}", key.0);
        let mut crashes = gateway.sessions.crashes.lock();
        let count = crashes.get(&key).map_or(0, |(count, _)| *count);
        crashes.insert(key, (count.saturating_add(1), Instant::now()));
    }));
    if std::mem::replace(&mut *started, true) {
        relay.repeat_handshake().await.map_err(|failure| failure.why)?;
    }
    Ok(())
}
