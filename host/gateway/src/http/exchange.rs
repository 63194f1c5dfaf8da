//! One request to a Streamable HTTP server, from the post to its answer.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::Poll;

use bytes::Bytes;
use futures_util::poll;
use http::{HeaderMap, StatusCode};
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout, timeout_at};
use witgate_json::Value;

use super::front::Visit;
use super::proxied::{channel, dressed, encode, status_of};
use super::respond::{self, Response};
use crate::config::seconds;
use crate::relay::{Delivery, Outbound, PERSON_WAIT, Reach, Relay, as_answer, may_ask_a_person};
use crate::upstream::{Body, Failure, HttpUpstream};
use crate::wire::{Message, answer, sse};

/// One request that the server has been given.
pub(super) struct Exchange {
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
    pub(super) fn new(relay: Arc<Relay>, server_id: String) -> Self {
        Self { relay, server_id, settled: false }
    }

    pub(super) async fn run(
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
        let posted = self.within(deadline, pin!(http.post(outbound, headers))).await;
        let mut answer = match posted.flatten() {
            Ok(answer) => answer,
            Err(failure) => return self.failed(StatusCode::OK, failure).await,
        };
        let status = status_of(&answer);
        if answer.body.is_stream() && status.is_success() {
            let (events, response) = channel(visit, standing);
            tokio::spawn(self.stream(answer.body, events, patience, standing));
            return dressed(response, visit, &answer.headers);
        }
        // A failure that no status tells of is a JSON-RPC error in a 200, which keeps the client's session.
        let failing = if status.is_success() { StatusCode::OK } else { status };
        let next = self.within(deadline, pin!(answer.body.next())).await;
        let response = match next.map(|next| next.and_then(|(_, message)| message)) {
            Ok(Some(Ok(message))) => match self.answer(message).await {
                Some(delivery) => respond::json(status, delivery.message.into_text()),
                None => self.failed(failing, answer.failure()).await,
            },
            Ok(Some(Err(malformed))) if status.is_success() => {
                self.failed(failing, Failure::malformed(&malformed)).await
            }
            Ok(_) => self.failed(failing, answer.failure()).await,
            Err(failure) => self.failed(failing, failure).await,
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

    /// Waits for the server, and calls the request off if it is late or the gateway has to stop.
    async fn within<T>(
        &self,
        deadline: Instant,
        mut work: Pin<&mut impl Future<Output = T>>,
    ) -> Result<T, Failure> {
        let shared = &self.relay.gate.shared;
        // A server that never pauses must still meet its deadline.
        if Instant::now() < deadline
            && !shared.overdue.is_cancelled()
            && let Poll::Ready(done) = poll!(&mut work)
        {
            return Ok(done);
        }
        let failure = match shared.overdue.run_until_cancelled(timeout_at(deadline, work)).await {
            Some(Ok(done)) => return Ok(done),
            Some(Err(_)) => Failure::timeout(shared.limits.call_seconds),
            None => Failure::overdue(),
        };
        self.relay.call_off(&self.server_id);
        Err(failure)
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
                next = async { self.within(deadline, pin!(body.next())).await } => next,
                // A reply can carry a cost, so it is awaited even if the client has gone, unless
                // the client can come back for it, which this open stream would prevent.
                () = events.closed(), if resumable || !self.relay.counts_reply(&self.server_id) => break,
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
                    // The answer may be going into a connection that is dead already.
                    if resumable {
                        self.relay.park(&self.server_id, Reach::Here).await;
                    }
                    encode(&event, self.answer(message).await)
                }
                Ok(Some((event, Some(Ok(message))))) => {
                    if may_ask_a_person(&message) {
                        deadline = deadline.max(Instant::now() + PERSON_WAIT);
                    } else if message.method() == Some("notifications/progress") {
                        deadline = deadline.max(Instant::now() + patience);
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
                Err(failure) => sse::encode(&self.fail(failure).await),
            };
            let _ = events.send(event).await;
        }
        if resumable && !self.settled {
            self.relay.park(&self.server_id, Reach::Everywhere).await;
        }
        drop(events);
        // Reading to the end returns the connection to the pool.
        if self.settled {
            let _ = timeout(seconds(1), async { while body.next_event().await.is_some() {} }).await;
        }
    }
}
