//! A `tools/call`, from the client's message to the one that the server gets.

use std::sync::Arc;

use http::{HeaderMap, HeaderValue};
use witgate_json::{Value, quote};
use witgate_runtime::{Call, Refusal, Requirement};

use super::ids::Key;
use super::table::{Expect, Pending};
use super::{Hold, Inbound, Origin, Outbound, Relay};
use crate::PinState;
use crate::approvals::Waiter;
use crate::gate::{Reviewer, Rules};
use crate::telemetry::CallSpan;
use crate::upstream::Failure;
use crate::wire::answer::{self, INVALID_PARAMS, Stop};
use crate::wire::{Malformed, Message, mirror};

const TRACEPARENT: &str = "traceparent";

/// A call's place in the table while it is judged. It is given up unless the call is sent.
struct Place<'a> {
    relay: &'a Relay,
    key: Key,
    left: bool,
}

impl Place<'_> {
    /// Gives the place up, and tells whether the client had cancelled the call.
    fn leave(&mut self) -> bool {
        self.left = true;
        let mut table = self.relay.table.lock();
        let judging = |pending: &Pending| matches!(pending.expect, Expect::Verdict);
        table.pending.get(&self.key).is_some_and(judging)
            && table.pending.remove(&self.key).is_some_and(|pending| pending.abandoned)
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        if !self.left {
            self.leave();
        }
    }
}

impl Relay {
    pub(super) async fn call(self: &Arc<Self>, message: Message, origin: Origin<'_>) -> Inbound {
        let cancels_by_closing = message.version().is_some() && origin.headers.is_some();
        let id = message.id().filter(|_| !cancels_by_closing).map(|id| id.text().into());
        let mut waiter = Waiter::new(id, message.text().len());
        match self.attempt(message, origin, &mut waiter).await {
            Ok(inbound) => inbound,
            Err((request, rule)) => Hold::begin(self, request, waiter, rule),
        }
    }

    /// One pass through the gate. A call that is held comes back, with the first rule that holds it.
    pub(super) async fn attempt(
        &self,
        message: Message,
        origin: Origin<'_>,
        waiter: &mut Waiter,
    ) -> Result<Inbound, (Message, Refusal)> {
        let call = match read(&message, origin) {
            Ok(call) => call,
            Err(why) => {
                let malformed = Malformed::new(INVALID_PARAMS, "call", why);
                return Ok(self.refuse(origin, &message, malformed));
            }
        };
        // One version of the rules for the whole call.
        let rules = self.gate.rules.load_full();
        let client_id = message.id().map_or("null", Value::text).to_owned();
        let reviewed = rules.guard(origin.caller.grant()).chain.requires(Requirement::Replies);
        let token = message.param(&["_meta", "progressToken"]).map(|token| token.text().to_owned());
        let mut request = match self.enter(message, origin, Expect::Verdict, reviewed) {
            Ok(request) => request,
            Err(answer) => return Ok(Inbound::Answer(answer)),
        };
        let key = Key::of(request.id().map_or("null", Value::text));
        let mut place = Place { relay: self, key, left: false };

        let definition = self.definition_for(&rules, &call, &request, origin).await;
        let known = definition.as_ref().ok().and_then(Option::as_deref);
        if let Some(Err(malformed)) = origin.headers.map(|headers| {
            mirror::check_params(
                headers,
                Value::trusted(call.args()),
                known,
                request.version().is_some(),
            )
        }) {
            return Ok(self.refuse(origin, &request.with(&["id"], &client_id), malformed));
        }

        let in_body =
            request.param(&["_meta", TRACEPARENT]).and_then(Value::as_str).map(String::from);
        let in_header = origin.headers.and_then(|headers| headers.get(TRACEPARENT)?.to_str().ok());
        let mut span =
            CallSpan::start(in_body.as_deref().or(in_header), &self.gate.name, call.tool());
        let reviewer = match self.admit(&rules, call, &definition, waiter, &mut span).await {
            Ok(reviewer) => reviewer,
            Err((Stop::Hold, rule)) => {
                if place.leave() {
                    waiter.seat().inspect(|seat| seat.cancelled.cancel());
                    return Ok(Inbound::Nothing);
                }
                // The table may have given it another id and token.
                if let Some(token) = &token {
                    request = request.with(&["params", "_meta", "progressToken"], token);
                }
                return Err((request.with(&["id"], &client_id), rule));
            }
            Err((stop, refusal)) => {
                waiter.answered = true;
                return Ok(Inbound::Answer(answer::response(&client_id, &stop.reply(&refusal))));
            }
        };
        let Some(cleared) = reviewer.cleared() else { return Ok(Inbound::Nothing) };

        let mut headers = HeaderMap::new();
        if request.version().is_some() {
            headers = param_headers(cleared.call(), known, origin.headers);
        }
        // A stdio server can only be told in the body.
        let own = span.traceparent();
        let linked = self.gate.upstream.load().streamable().is_none();
        if let Some(parent) = own
            .as_deref()
            .or(in_header)
            .filter(|_| if in_body.is_some() { own.is_some() } else { linked })
        {
            request = request.with(&["params", "_meta", TRACEPARENT], &quote(parent));
        }
        if let Some(Ok(parent)) =
            own.as_deref().or(in_header).or(in_body.as_deref()).map(HeaderValue::from_str)
        {
            headers.insert(TRACEPARENT, parent);
        }
        let outbound = Outbound::call(request, cleared, headers);
        waiter.answered = true;
        let cancelled = match waiter.seat() {
            Some(seat) if seat.cancelled.is_cancelled() => Some(reviewer),
            _ => self.expect_reply(&place.key, reviewer, span),
        };
        let Some(cancelled) = cancelled else { return Ok(Inbound::Forward(outbound)) };
        Box::pin(self.gate.refund(cancelled)).await;
        Ok(Inbound::Nothing)
    }

    /// Starts the wait for the reply, or gives the call back if the client has cancelled it.
    fn expect_reply(&self, key: &Key, reviewer: Reviewer, span: CallSpan) -> Option<Reviewer> {
        match self.table.lock().pending.get_mut(key).filter(|pending| !pending.abandoned) {
            Some(pending) => pending.expect = Expect::Reply(Box::new((reviewer, span))),
            None => return Some(reviewer),
        }
        None
    }

    /// The tool's definition. The server is asked only if something depends on it.
    async fn definition_for(
        &self,
        rules: &Rules,
        call: &Call,
        request: &Message,
        origin: Origin<'_>,
    ) -> Result<Option<Arc<str>>, Failure> {
        let chain = &rules.guard(call.caller().grant()).chain;
        let to_http =
            request.version().is_some() && self.gate.upstream.load().streamable().is_some();
        let mirrored = origin.headers.is_some_and(|headers| headers.keys().any(mirror::is_param))
            || to_http && (origin.headers.is_none() || chain.requires(Requirement::Rewrites));
        if mirrored || rules.lock.is_some() || chain.requires(Requirement::Definitions) {
            return Box::pin(self.definition(call.tool(), rules.recheck, request, origin)).await;
        }
        let useful = request.version().is_some() || rules.shadow.requires(Requirement::Definitions);
        Ok(useful.then(|| self.definitions.known(call.tool(), rules.recheck)).flatten())
    }

    /// Applies the pins, and then the policies.
    async fn admit(
        &self,
        rules: &Rules,
        mut call: Call,
        definition: &Result<Option<Arc<str>>, Failure>,
        waiter: &mut Waiter,
        span: &mut CallSpan,
    ) -> Result<Reviewer, (Stop, Refusal)> {
        let wanted = rules.guard(call.caller().grant()).chain.requires(Requirement::Definitions);
        let unpinned = |why: &str| Some(Refusal::new("(not pinned)", why));
        let refusal = match (definition, &rules.lock) {
            (Err(failure), lock) if wanted || lock.is_some() => Some(Refusal::new(
                "(no definition)",
                format!("The server's tools could not be listed: {}.", failure.why),
            )),
            (Ok(None), Some(_)) => unpinned("The server does not list this tool."),
            (Ok(Some(definition)), Some(lock)) => {
                match lock.check(&self.gate.name, call.tool(), definition) {
                    PinState::Pinned => None,
                    PinState::Changed => unpinned(
                        "This tool has changed since it was pinned. An operator can accept that with `witgate pin`.",
                    ),
                    _ => {
                        unpinned("This tool is new. An operator can accept it with `witgate pin`.")
                    }
                }
            }
            _ => None,
        };
        if let Some(refusal) = refusal {
            return Err(self.gate.deny(rules, &call, refusal, span));
        }
        if let Some(definition) = definition
            .iter()
            .flatten()
            .find(|_| wanted || rules.shadow.requires(Requirement::Definitions))
        {
            let described = call.with_definition(definition);
            call = described.map_err(|error| {
                (Stop::Deny, Refusal::new("(no definition)", error.to_string()))
            })?;
        }
        self.gate.decide(rules, call, waiter, span).await
    }
}

fn read(message: &Message, origin: Origin<'_>) -> Result<Call, String> {
    let tool =
        message.param(&["name"]).and_then(Value::as_str).ok_or("`params.name` is not a string")?;
    let args = message.param(&["arguments"]).map_or("{}", Value::text);
    let call = Call::new(origin.caller.clone(), tool, args).and_then(|call| {
        match message.param(&["_meta"]) {
            Some(meta) => call.with_meta(meta.text()),
            None => Ok(call),
        }
    });
    call.map_err(|error| error.to_string())
}

/// The `Mcp-Param-*` headers for the final arguments. Undeclared ones pass on unless those were rewritten.
fn param_headers(call: &Call, definition: Option<&str>, sent: Option<&HeaderMap>) -> HeaderMap {
    let kept = sent
        .into_iter()
        .flatten()
        .filter(|(name, _)| mirror::is_param(name) && call.original_args().is_none());
    let mut headers = HeaderMap::from_iter(kept.map(|(name, value)| (name.clone(), value.clone())));
    headers.extend(
        definition
            .map(|definition| mirror::params(definition, Value::trusted(call.args())))
            .unwrap_or_default(),
    );
    headers
}
