//! For adapters that are handed calls, not messages.
//!
//! The futures here own what they need, so they can be spawned. They want a tokio runtime.

use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::time::{Instant, sleep_until};
use witgate_json::Value;
use witgate_runtime::{Call, Caller, Refusal, Requirement};

use super::{Allowed, Core};
use crate::Stop;
use crate::approvals::Waiter;
use crate::gate::Gate;
use crate::telemetry::CallSpan;
use crate::wire::answer::INVALID_PARAMS;
use crate::wire::{Malformed, Message, Sender};

/// A call that must not run.
pub struct Stopped {
    stop: Stop,
    refusal: Refusal,
    /// The id of a held call's approval, and when that expires.
    pending: Option<Box<(String, String)>>,
}

impl Stopped {
    /// The rule that stopped it.
    pub fn refusal(&self) -> &Refusal {
        &self.refusal
    }

    /// The words for the agent.
    pub fn text(&self) -> String {
        let reply = self.reply();
        let content = Value::trusted(&reply).at(&["result", "content"]);
        let text = content.and_then(|content| content.elements().next()?.get("text")?.as_str());
        text.map_or_else(|| self.refusal.to_string(), Into::into)
    }

    /// The `{"result": ...}` that the client gets.
    pub fn reply(&self) -> String {
        match self.pending.as_deref() {
            Some((id, expiry)) => crate::relay::pending_reply(&self.refusal, id, expiry),
            None => self.stop.reply(&self.refusal),
        }
    }
}

impl Core {
    /// Judges a call. A held one waits up to `hold_seconds` for a person.
    ///
    /// Dropping the future charges nothing, and withdraws the approval.
    pub fn judge(&self, call: Call) -> impl Future<Output = Result<Allowed, Stopped>> + use<> {
        let (gate, draining) = (self.0.gate.clone(), self.0.gateway.draining.clone());
        // Nothing would wake it.
        let patience = if self.0.background.is_some() { self.limits().hold_seconds } else { 0 };
        // Boxed at once, since moving it would cost as much as judging the call.
        Box::pin(async move {
            let mut waiter = Waiter::new(None, call.args().len());
            let mut span = CallSpan::start(None, &gate.name, call.tool());
            let (mut again, mut deadline) = (call.clone(), None);
            let mut outcome = attempt(&gate, call, &mut waiter, &mut span).await;
            while outcome.as_ref().is_err_and(|stopped| stopped.stop == Stop::Hold) {
                let Some(seat) = waiter.seat().filter(|_| patience > 0 && waiter.has_room()) else {
                    break;
                };
                let end = || Instant::now() + Duration::from_secs(patience.into());
                tokio::select! {
                    biased;
                    () = draining.cancelled() => break,
                    () = sleep_until(*deadline.get_or_insert_with(end)) => break,
                    () = seat.ended.notified() => {}
                }
                again = again.at(crate::gate::now_ms());
                outcome = attempt(&gate, again.clone(), &mut waiter, &mut span).await;
            }
            waiter.answered = true;
            outcome
        })
    }

    /// Judges a call for a program that asks its own user, and never tells what they said.
    ///
    /// So a held call is charged as if they had agreed, and comes with the rules to ask about.
    pub async fn judge_asking(&self, call: Call) -> Result<(Allowed, Vec<Refusal>), Stopped> {
        let (gate, mut waiter) = (&self.0.gate, Waiter::asking());
        let mut span = CallSpan::start(None, &gate.name, call.tool());
        let allowed = attempt(gate, call, &mut waiter, &mut span).await?;
        Ok((allowed, waiter.asked.take().unwrap_or_default()))
    }

    /// Whether `tools/list` shows each of these definitions to this caller.
    pub fn shows(
        &self,
        caller: Caller,
        definitions: Vec<String>,
    ) -> impl Future<Output = Vec<bool>> + use<> {
        let rules = self.0.gate.rules.load();
        let guard = rules.guard(caller.grant());
        let (chain, count) = (guard.chain.clone(), definitions.len());
        let quick = guard.is_quick(definitions.iter().map(String::len).sum());
        let gate = self.0.gate.clone();
        let shown = async move {
            let turn = gate.shared.turns.ask(quick, caller.grant(), "").await?;
            turn.run(move || chain.shows(&caller, definitions.iter().map(String::as_str))).await
        };
        async move { shown.await.unwrap_or_else(|| vec![false; count]) }
    }

    /// Whether a policy in force, or a candidate, reads the called tool's definition.
    pub fn wants_definitions(&self) -> bool {
        let rules = self.0.gate.rules.load();
        let guards = rules.grants.values().chain([&rules.everyone]);
        let mut chains = guards.map(|guard| &guard.chain).chain([&rules.shadow]);
        chains.any(|chain| chain.requires(Requirement::Definitions))
    }

    /// Refuses a client's message that parsers could read differently, as the gateway would.
    pub fn vet(&self, grant: &str, message: Vec<u8>) -> Result<(), Stopped> {
        let parsed = Message::parse(message, Sender::Client, self.limits());
        parsed.map(drop).map_err(|malformed| self.refuse(grant, malformed))
    }

    /// Records and refuses a call that could not be read. `why` must not quote it.
    pub fn malformed(&self, grant: &str, why: &str) -> Stopped {
        self.refuse(grant, Malformed::new(INVALID_PARAMS, "call", why))
    }

    fn refuse(&self, grant: &str, malformed: Malformed) -> Stopped {
        self.0.gate.report_refused(grant, &malformed);
        let refusal = Refusal::new("(malformed)", malformed.why);
        Stopped { stop: Stop::Deny, refusal, pending: None }
    }

    /// The runtime of the background work, for a caller that has none. `None` after [`Core::once`].
    pub fn runtime(&self) -> Option<&Handle> {
        self.0.background.as_ref().map(|background| background.runtime.handle())
    }
}

/// For a thread that may block: the futures that `poll` polls hand no work to another.
pub fn in_place<T>(poll: impl FnOnce() -> T) -> T {
    crate::gate::in_place(poll)
}

/// One pass through the gate, under the rules in force now.
async fn attempt(
    gate: &Arc<Gate>,
    call: Call,
    waiter: &mut Waiter,
    span: &mut CallSpan,
) -> Result<Allowed, Stopped> {
    let rules = gate.rules.load_full();
    let chain = &rules.guard(call.caller().grant()).chain;
    let decided = if call.definition().is_none() && chain.requires(Requirement::Definitions) {
        let why = "A policy reads the tool's definition, and none was given.";
        Err(gate.deny(&rules, &call, Refusal::new("(no definition)", why), span))
    } else {
        gate.decide(&rules, call, waiter, span).await
    };
    decided.map(|reviewer| Allowed::new(gate.clone(), reviewer)).map_err(|(stop, refusal)| {
        let pending = waiter.pending.as_ref().filter(|_| stop == Stop::Hold);
        let pending = pending.map(|pending| Box::new((pending.id.clone(), pending.expires_at())));
        Stopped { stop, refusal, pending }
    })
}
