//! Takes a call to its verdict: judge, settle, audit.

use std::sync::Arc;
use std::time::Instant;

use witgate_json::printable;
use witgate_runtime::{Call, Outcome, Refusal};

use super::{Gate, Guard, Reviewer, Rules, aside};
use crate::audit::Line;
use crate::telemetry::CallSpan;
use crate::wire::answer::Stop;

impl Gate {
    /// Judges a call. What comes back on an allow is charged, and is in the audit log.
    pub(crate) async fn decide(
        self: &Arc<Self>,
        rules: &Rules,
        call: Call,
        span: &mut CallSpan,
    ) -> Result<Reviewer, (Stop, Refusal)> {
        let started = Instant::now();
        let guard = rules.guard(call.caller().grant());
        let shadow = self.shared.shadows.copy(&rules.shadow, &call);
        let unfinished =
            || (Stop::Deny, Refusal::new(Refusal::FAULT, "The call could not be judged."));

        let (chain, shared) = (guard.chain.clone(), self.shared.clone());
        let judged = aside(guard.is_quick(call.args().len()), move || chain.judge(call))
            .await
            .ok_or_else(unfinished)?;
        let settled = aside(!judged.is_metered() || !shared.store.blocks(), move || {
            shared.recorder.settle(judged, &*shared.store)
        });
        let (outcome, mark) = settled.await.ok_or_else(unfinished)?;

        let (call, stopped) = match &outcome {
            Outcome::Allowed(cleared) => (cleared.call(), None),
            Outcome::Denied(denied) => (denied.call(), Some((Stop::Deny, denied.refusal()))),
            Outcome::Held(held) => (held.call(), Some((Stop::Hold, held.first()))),
        };
        let logged = self.report(guard, call, stopped, started, span);
        let shadow = shadow.and_then(|copy| self.shared.shadows.judge(copy, verdict(stopped)));
        match outcome {
            Outcome::Allowed(cleared) => {
                let reviewer = Reviewer::new(cleared, guard, shadow, mark);
                let Err(error) = logged else { return Ok(reviewer) };
                self.refund(reviewer).await;
                Err((
                    Stop::Deny,
                    Refusal::new("(audit)", format!("The audit log cannot be written: {error}.")),
                ))
            }
            Outcome::Denied(denied) => Err((Stop::Deny, denied.refusal().clone())),
            Outcome::Held(held) => Err((Stop::Hold, held.first().clone())),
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
            Some((Stop::Deny, &refusal)),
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
        stopped: Option<(Stop, &Refusal)>,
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
        let line = line.json("policies", &guard.listing).json("latency_us", latency.as_micros());
        self.shared
            .audit
            .write(line)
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

fn verdict(stopped: Option<(Stop, &Refusal)>) -> &'static str {
    stopped.map_or("allow", |(stop, _)| stop.verdict())
}
