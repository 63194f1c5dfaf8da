//! Takes a call to its verdict: judge, settle, audit.

use std::sync::Arc;
use std::time::Instant;

use witgate_json::printable;
use witgate_runtime::{Call, Outcome, Refusal};

use super::{Gate, Guard, Reviewer, Rules, aside};
use crate::approvals::{Standing, Waiter};
use crate::audit::Line;
use crate::record::Mark;
use crate::telemetry::CallSpan;
use crate::wire::answer::Stop;

/// A call's verdict, once approvals have had their say.
enum Verdict {
    Allowed(Box<witgate_runtime::Cleared>, Mark),
    Stopped(Box<Call>, Stop, Refusal),
}

impl Gate {
    /// Judges a call. What comes back on an allow is charged, and is in the audit log.
    ///
    /// On a hold, `waiter` has the approval that is pending.
    pub(crate) async fn decide(
        self: &Arc<Self>,
        rules: &Rules,
        call: Call,
        waiter: &mut Waiter,
        span: &mut CallSpan,
    ) -> Result<Reviewer, (Stop, Refusal)> {
        let started = Instant::now();
        let guard = rules.guard(call.caller().grant());
        // Shadows saw a held call when it came.
        let is_new = waiter.seat().is_none();
        let shadow = is_new.then(|| self.shared.shadows.copy(&rules.shadow, &call)).flatten();
        let unfinished =
            || (Stop::Deny, Refusal::new(Refusal::FAULT, "The call could not be judged."));
        let reached = self.reach_verdict(guard, call, waiter).await;
        let (reached, standing) = reached.ok_or_else(unfinished)?;

        let (call, stopped) = match &reached {
            Verdict::Allowed(cleared, _) => (cleared.call(), None),
            Verdict::Stopped(call, stop, refusal) => (&**call, Some((*stop, refusal))),
        };
        let logged = self.report(guard, call, (stopped, standing.as_ref()), started, span);
        let shadow = shadow.and_then(|copy| self.shared.shadows.judge(copy, verdict(stopped)));
        match reached {
            Verdict::Allowed(cleared, mark) => {
                let reviewer = Reviewer::new(*cleared, guard, shadow, mark);
                let Err(error) = logged else { return Ok(reviewer) };
                Box::pin(self.refund(reviewer)).await;
                Err((
                    Stop::Deny,
                    Refusal::new("(audit)", format!("The audit log cannot be written: {error}.")),
                ))
            }
            Verdict::Stopped(_, stop, refusal) => Err((stop, refusal)),
        }
    }

    /// Judges the call, and again for each approval that it is given.
    async fn reach_verdict(
        &self,
        guard: &Guard,
        mut call: Call,
        waiter: &mut Waiter,
    ) -> Option<(Verdict, Option<Standing>)> {
        let stopped = |call, stop, refusal| Verdict::Stopped(Box::new(call), stop, refusal);
        let _turn = waiter.queue().await;
        let mut asked = waiter.collect().await;
        loop {
            let standing = match asked {
                Ok(standing) => standing,
                Err(refusal) => return Some((stopped(call, Stop::Deny, refusal), None)),
            };
            let waiver = match &standing {
                Some(Standing::Approved(waiver)) => Some(waiver.clone()),
                Some(Standing::Refused(_, refusal)) => {
                    return Some((stopped(call, Stop::Deny, refusal.clone()), standing));
                }
                _ => None,
            };
            let (grant, quick) = (call.caller().grant(), guard.is_quick(call.args().len()));
            let Some(turn) = self.shared.turns.ask(quick, grant, call.tool()).await else {
                let why = "Too many of this caller's calls are waiting for slow policies.";
                return Some((
                    stopped(call, Stop::Deny, Refusal::new(Refusal::FAULT, why)),
                    standing,
                ));
            };
            let chain = guard.chain.clone();
            let judged = turn.run(move || match waiver {
                Some(waiver) => waiver.apply(chain.judge(call)),
                None => chain.judge(call),
            });
            let held = match self.shared.settle(judged.await?).await? {
                (Outcome::Allowed(cleared), mark) => {
                    return Some((Verdict::Allowed(Box::new(cleared), mark), standing));
                }
                (Outcome::Denied(denied), _) => {
                    let refusal = denied.refusal().clone();
                    return Some((stopped(denied.call().clone(), Stop::Deny, refusal), standing));
                }
                (Outcome::Held(held), _) => held,
            };
            let (judged, first) = (held.call().clone(), held.first().clone());
            // An approval that falls short is spent, and the next is shown every rule.
            asked = match standing {
                Some(_) => Ok(None),
                None => Box::pin(waiter.ask(&self.shared.holds, held)).await.map(Some),
            };
            call = match asked {
                Ok(Some(Standing::Pending(_))) => {
                    return Some((stopped(judged, Stop::Hold, first), asked.ok()?));
                }
                Ok(None | Some(Standing::Approved(_))) => as_sent(&judged)?,
                _ => judged,
            };
        }
    }

    /// Records a denial that the gateway made by itself, before any policy was asked.
    pub(crate) fn deny(
        &self,
        rules: &Rules,
        call: &Call,
        refusal: Refusal,
        span: &mut CallSpan,
    ) -> (Stop, Refusal) {
        let _ = self.report(
            rules.guard(call.caller().grant()),
            call,
            (Some((Stop::Deny, &refusal)), None),
            Instant::now(),
            span,
        );
        (Stop::Deny, refusal)
    }

    /// Takes back the charges of a call that was never sent.
    pub(crate) async fn refund(&self, reviewer: Reviewer) {
        reviewer.shadow.iter().for_each(|ticket| self.shared.shadows.refund(ticket));
        let (shared, mark) = (self.shared.clone(), reviewer.mark);
        let refunded = aside(!shared.store.blocks(), move || {
            reviewer
                .into_cleared()
                .map(|cleared| shared.recorder.refund(mark, cleared, &*shared.store))
        });
        if let Some(Some(Err(error))) = refunded.await {
            tracing::warn!(
                "server {}: a call that was never sent stays charged: {error}",
                self.name
            );
        }
    }

    fn report(
        &self,
        guard: &Guard,
        call: &Call,
        (stopped, standing): (Option<(Stop, &Refusal)>, Option<&Standing>),
        started: Instant,
        span: &mut CallSpan,
    ) -> std::io::Result<()> {
        let (latency, verdict, refusal) =
            (started.elapsed(), verdict(stopped), stopped.map(|(_, refusal)| refusal));
        span.verdict(verdict, refusal.map(Refusal::rule));
        self.shared.metrics.decision(
            &self.name,
            call.tool(),
            verdict,
            refusal.map(Refusal::rule),
            latency,
        );
        refusal.inspect(|refusal| self.warn_of_fault(call, refusal));

        let mut line = Line::of_call("call", call, verdict, refusal);
        if call.original_args().is_some() {
            line = line.json("rewritten", true);
        }
        let line = standing.into_iter().fold(line, |line, standing| standing.note(line));
        let line = line
            .raw("policies", &guard.listing)
            .raw("latency_us", itoa::Buffer::new().format(latency.as_micros() as u64));
        self.shared
            .audit
            .decision(line, refusal)
            .inspect_err(|error| tracing::error!("cannot write the audit log: {error}"))
    }

    /// Tells the operator of a refusal that no rule asked for.
    pub(super) fn warn_of_fault(&self, call: &Call, refusal: &Refusal) {
        match refusal.rule() {
            Refusal::LEDGER => self.shared.metrics.ledger_error(),
            Refusal::FAULT => {}
            _ => return,
        }
        tracing::warn!(
            "server {}: tool {:.128}: {}",
            self.name,
            printable(call.tool()),
            printable(&refusal.to_string())
        );
    }
}

/// A judged call as the client sent it, arriving now.
fn as_sent(judged: &Call) -> Option<Call> {
    let args = judged.original_args().unwrap_or(judged.args());
    let call = Call::new(judged.caller().clone(), judged.tool(), args).ok()?;
    let call = judged.meta().into_iter().try_fold(call, Call::with_meta).ok()?;
    judged.definition().into_iter().try_fold(call, Call::with_definition).ok()
}

fn verdict(stopped: Option<(Stop, &Refusal)>) -> &'static str {
    stopped.map_or("allow", |(stop, _)| stop.verdict())
}
