//! A call that waits for a person. It has no place in the table meanwhile, so it takes none of
//! `requests`, and its time with the server has not begun.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;
use witgate_json::{Value, quote};
use witgate_runtime::Refusal;

use super::{Inbound, Origin, Relay, Sink};
use crate::approvals::Waiter;
use crate::config::seconds;
use crate::wire::Message;
use crate::wire::answer::{self, Stop};

/// How often a client with a progress token hears that its call still waits.
const PROGRESS: Duration = Duration::from_secs(2);

pub(crate) struct Hold {
    relay: Arc<Relay>,
    /// As the client sent it.
    request: Message,
    waiter: Waiter,
    rule: Refusal,
    deadline: Instant,
    next_progress: Instant,
}

impl Hold {
    /// Holds a request, or answers it at once if it cannot wait.
    pub(super) fn begin(
        relay: &Arc<Relay>,
        request: Message,
        waiter: Waiter,
        rule: Refusal,
    ) -> Inbound {
        let (now, wait) = (Instant::now(), seconds(relay.gate.shared.limits.hold_seconds));
        relay.table.lock().held += 1;
        let relay = relay.clone();
        let mut hold =
            Self { relay, request, waiter, rule, deadline: now + wait, next_progress: now };
        if wait.is_zero() || !hold.waiter.has_room() {
            return hold.pending();
        }
        Inbound::Held(Box::new(hold))
    }

    /// Waits for a decision, which is `None`: then [`Hold::retry`]. Anything else ends the call.
    pub(crate) async fn wait(
        &mut self,
        progress: &Sink,
        stop: &CancellationToken,
    ) -> Option<Inbound> {
        let Some(seat) = self.waiter.seat().cloned() else { return Some(self.pending()) };
        loop {
            tokio::select! {
                biased;
                () = seat.cancelled.cancelled() => return Some(Inbound::Nothing),
                () = stop.cancelled() => break,
                () = self.relay.closed.cancelled() => break,
                () = self.relay.gate.retired.cancelled() => break,
                () = sleep_until(self.deadline) => break,
                () = seat.ended.notified() => return None,
                () = sleep_until(self.next_progress) => {}
            }
            self.next_progress = Instant::now() + PROGRESS;
            if let Some(notice) = self.progress() {
                // A client that is not reading misses one.
                let _ = progress.try_send(notice);
            }
        }
        Some(self.pending())
    }

    /// Takes the call through the gate again, as things stand now.
    pub(crate) async fn retry(mut self: Box<Self>, origin: Origin<'_>) -> Inbound {
        match self.relay.attempt(self.request.clone(), origin, &mut self.waiter).await {
            Ok(inbound) => inbound,
            // Another call took the approval, or another rule holds this one now.
            Err((_, rule)) => {
                self.rule = rule;
                Inbound::Held(self)
            }
        }
    }

    /// The request's id, as JSON text.
    pub(crate) fn id(&self) -> &str {
        self.request.id().map_or("null", Value::text)
    }

    /// Progress must rise, and the server's own starts from zero. So this counts up towards zero.
    fn progress(&self) -> Option<Message> {
        let token = self.request.param(&["_meta", "progressToken"])?.text();
        let left = self.deadline.saturating_duration_since(Instant::now()).as_secs() + 1;
        let id = &self.waiter.pending.as_ref()?.id;
        let params = format!(
            r#""progressToken":{token},"progress":-{left},"message":"Waiting for a person to decide approval {id}""#
        );
        Some(Message::trusted(format!(
            r#"{{"jsonrpc":"2.0","method":"notifications/progress","params":{{{params}}}}}"#
        )))
    }

    /// Tells the client that the call has not run, and how it still can.
    pub(crate) fn pending(&mut self) -> Inbound {
        self.waiter.answered = true;
        let reply = match &self.waiter.pending {
            Some(pending) => pending_reply(&self.rule, &pending.id, &pending.expires_at()),
            None => Stop::Hold.reply(&self.rule),
        };
        Inbound::Answer(answer::response(self.id(), &reply))
    }
}

/// The `{"result": ...}` for a call whose approval is still to be decided.
pub(crate) fn pending_reply(rule: &Refusal, id: &str, expiry: &str) -> String {
    let text = format!(
        "Not run: this call needs approval by a person: {rule} Approval {id} is pending until {expiry}. \
         You may repeat the identical call; once it is approved, it runs once."
    );
    let decision = |key| ["result", "_meta", "witgate/decision", key];
    Message::trusted(Stop::Hold.reply(rule))
        .with(&["result", "content"], &json!([{"type": "text", "text": text}]).to_string())
        .with(&decision("approval"), &quote(id))
        .with(&decision("expires_at"), &quote(expiry))
        .into_text()
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.relay.table.lock().held -= 1;
    }
}
