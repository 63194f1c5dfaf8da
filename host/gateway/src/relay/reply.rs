//! What happens to each of a server's responses.

use std::sync::Arc;

use witgate_json::Value;
use witgate_runtime::Requirement;

use super::deferred::Deferred;
use super::lists::is_list;
use super::table::{Expect, Pending};
use super::{Delivery, Relay, Shape, ids, tasks};
use crate::gate::Reviewer;
use crate::wire::Message;
use crate::wire::answer::{self, INTERNAL_ERROR, SUBSCRIPTION_KEY};

const SUBSCRIPTION: [&str; 3] = ["result", "_meta", SUBSCRIPTION_KEY];

impl Relay {
    /// Takes a message from the server. What comes back is all that the client may have of it.
    pub(crate) async fn outbound(&self, message: Message) -> Option<Delivery> {
        if message.method().is_some() {
            return Box::pin(self.notify(message)).await;
        }
        match message.id().and_then(|id| self.take(id.text())) {
            Some(pending) => self.answer(message, pending).await,
            None => Box::pin(self.stray(message)).await,
        }
    }

    async fn answer(&self, mut response: Message, pending: Pending) -> Option<Delivery> {
        let Pending { client_id, caller, expect, sink, stateless, .. } = pending;
        if response.id().map(Value::text) != Some(&client_id) {
            response = response.with(&["id"], &client_id);
        }
        // A resumed stream can replay an old list under an id that the client has used again.
        let failed = |why| Message::trusted(answer::error(Some(&client_id), INTERNAL_ERROR, why));
        // One look settles it for the usual reply.
        let is_plain = response.result().is_none_or(|result| {
            !result.members().any(|(key, _)| matches!(&*key, "tools" | "tasks" | "task" | "taskId"))
        });
        match &expect {
            Expect::Own(_) => {}
            Expect::Reply(call) if is_plain && !call.0.wants_reply() => {
                return Some(Delivery { message: response, sink });
            }
            _ if matches!(expect, Expect::Tools) || is_list(&response, "tools", "name") => {
                response = Box::pin(self.filter_tools(response, &caller, stateless))
                    .await
                    .unwrap_or_else(failed);
            }
            _ if matches!(expect, Expect::Tasks) || is_list(&response, "tasks", "taskId") => {
                response = Box::pin(self.filter_tasks(response, &caller, stateless)).await;
            }
            _ => {}
        }
        let message = match expect {
            Expect::Verdict => return None,
            Expect::Own(asker) => return asker.send(Ok(response)).ok().and(None),
            Expect::Reply(call) => self.reply(response, Arc::new(call.0), stateless).await,
            Expect::DeferredReply(deferred) => {
                Box::pin(self.deferred_reply(response, &deferred, stateless)).await
            }
            Expect::Task(task) => Box::pin(self.task_state(response, "result", &task)).await,
            Expect::Greeting => self.amend_greeting(response),
            Expect::Listen { .. } if response.root().at(&SUBSCRIPTION).is_some() => {
                response.with(&SUBSCRIPTION, &client_id)
            }
            Expect::Listen { .. } | Expect::Anything | Expect::Tools | Expect::Tasks => response,
        };
        Some(Delivery { message, sink })
    }

    /// The response to a call: its final reply, a task to ask after, or a request for input.
    async fn reply(&self, response: Message, reviewer: Arc<Reviewer>, stateless: bool) -> Message {
        let result = response.result();
        if result.and_then(tasks::created).is_some() {
            let grant = reviewer.parts().1.caller().grant();
            let call = Deferred::new(String::new(), grant, Some(reviewer.clone()), 0);
            return Box::pin(self.task_created(response, &call, stateless)).await;
        }
        if !reviewer.wants_reply() {
            return response;
        }
        let is_final = is_final(&response);
        let reviewed =
            Box::pin(self.gate.review(reviewer, reply_of(response.root()), is_final)).await;
        replace(response, reviewed, stateless)
    }

    async fn deferred_reply(
        &self,
        response: Message,
        deferred: &Deferred,
        stateless: bool,
    ) -> Message {
        if response.result().and_then(tasks::created).is_some() {
            return self.task_created(response, deferred, stateless).await;
        }
        let reviewed = match is_final(&response) {
            true => self.review_deferred(deferred, reply_of(response.root())).await,
            false => self.review_interim(deferred, reply_of(response.root())).await,
        };
        replace(response, reviewed, stateless)
    }

    /// A response to no request that is waiting here.
    ///
    /// In an HTTP session that is a resumed stream's, and the request may have gone through another
    /// replica. Anywhere else it is a late or second answer, which no policy could review.
    async fn stray(&self, response: Message) -> Option<Delivery> {
        let Some(id) = response.id() else {
            let reviewed = self
                .gate
                .rules
                .load()
                .guard(self.owner.grant())
                .chain
                .requires(Requirement::Replies);
            return (response.error().is_some() && !reviewed && self.shape != Shape::Pooled)
                .then(|| self.unrouted(response))?;
        };
        if !matches!(self.shape, Shape::Proxied(Some(_))) {
            return None;
        }
        let message = if ids::Key::of(id.text()).is_alias() {
            // Whatever needed review was given an alias.
            let restored = response.with(&["id"], &ids::client_id(id)?);
            self.deferred_reply(restored, &*self.unpark(id.text()).await, false).await
        } else if response.result().and_then(tasks::created).is_some() {
            self.task_created(
                response,
                &Deferred::new(String::new(), self.owner.grant(), None, 0),
                false,
            )
            .await
        } else if response.result().is_some_and(|result| result.get("tasks").is_some()) {
            self.filter_tasks(response, &self.owner, false).await
        } else if response.result().is_some_and(|result| result.get("content").is_none()) {
            self.filter_tools(response, &self.owner, false).await.ok()?
        } else {
            response
        };
        Some(Delivery { message, sink: None })
    }
}

/// The `{"result": ...}` or `{"error": ...}` in a response or a task.
pub(super) fn reply_of(holder: Value<'_>) -> String {
    match holder.get("error").filter(|error| error.text() != "null") {
        Some(error) => [r#"{"error":"#, error.text(), "}"].concat(),
        None => [r#"{"result":"#, holder.get("result").map_or("null", Value::text), "}"].concat(),
    }
}

fn is_final(response: &Message) -> bool {
    let kind = response.result().and_then(|result| result.get("resultType")?.as_str());
    kind.is_none_or(|kind| kind != "input_required")
}

fn replace(response: Message, reviewed: Option<String>, stateless: bool) -> Message {
    let Some(reply) = reviewed else { return response };
    let replaced =
        Message::trusted(answer::response(response.id().map_or("null", Value::text), &reply));
    // A policy need not know the era, and stateless clients throw without this.
    let untyped = replaced.result().is_some_and(|result| result.get("resultType").is_none());
    if stateless && untyped {
        replaced.with(&["result", "resultType"], r#""complete""#)
    } else {
        replaced
    }
}
