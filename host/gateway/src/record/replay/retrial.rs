//! Puts each recorded call, reply and refund to the candidate.

use std::collections::VecDeque;

use witgate_json::Value;
use witgate_runtime::{Call, Chain, Outcome, Refusal, Release, Requirement, digest};

use super::book::Book;
use super::event::Event;
use super::names::{Pairing, Pairings};
use super::recent::Recent;
use super::{ReplayReport, Selection};

/// How many gateways that count in their own memory are told apart at one time.
const PRIVATE_LIMIT: usize = 64;

pub(super) struct Retrial<'a> {
    pub(super) report: ReplayReport,
    chain: &'a Chain,
    only: &'a Selection,
    pairings: Pairings,
    shared: Book,
    /// By run, newest first.
    private: VecDeque<(String, Book)>,
    /// Calls that were sent but would not have been, so that their replies and refunds are moot.
    stopped: Recent,
    /// Requests that were held but would have been sent at once, so that their release is moot.
    sent_early: Recent,
}

/// What one line is judged with.
struct Bench<'a> {
    chain: &'a Chain,
    pairing: &'a Pairing,
    book: &'a mut Book,
    report: &'a mut ReplayReport,
    stopped: &'a mut Recent,
    sent_early: &'a mut Recent,
    line: u64,
}

impl<'a> Retrial<'a> {
    pub(super) fn new(chain: &'a Chain, only: &'a Selection) -> Self {
        Self {
            report: ReplayReport::default(),
            chain,
            only,
            pairings: Pairings::default(),
            shared: Book::default(),
            private: VecDeque::new(),
            stopped: Recent::default(),
            sent_early: Recent::default(),
        }
    }

    pub(super) fn into_report(mut self) -> ReplayReport {
        (self.report.v, self.report.notes) = (1, self.pairings.notes());
        self.report
    }

    /// Takes the next line. `None` if it lacks something that its event must have.
    pub(super) fn take(&mut self, event: &Event<'_>, line: u64) -> Option<()> {
        match &*event.event {
            "start" if event.in_memory => {
                self.private.truncate(PRIVATE_LIMIT - 1);
                self.private.push_front((event.run.into(), Book::default()));
            }
            "gap" => self.report.lost = self.report.lost.saturating_add(event.lost),
            "counter" => self.shared.observe(event, line, event.time_ms?),
            "call" | "reply" | "refund" => self.retry(event, line)?,
            "" => return None,
            _ => {}
        }
        Some(())
    }

    fn retry(&mut self, event: &Event<'_>, line: u64) -> Option<()> {
        let call = event.call()?;
        let time_ms = event.replied_ms.unwrap_or(call.time_ms());
        let private = self.private.iter_mut().find(|(run, _)| run == event.run);
        let book = private.map_or(&mut self.shared, |(_, book)| book);
        let is_refund = event.event == "refund";
        if !is_refund {
            book.observe(event, line, time_ms);
        }

        let chosen = self.only.has(event);
        let replayed = chosen && event.rule.as_deref() != Some(Refusal::LEDGER);
        if replayed {
            let mut bench = Bench {
                chain: self.chain,
                pairing: self.pairings.of(event.policies, self.chain)?,
                book,
                report: &mut self.report,
                stopped: &mut self.stopped,
                sent_early: &mut self.sent_early,
                line,
            };
            match &*event.event {
                "call" => bench.call(event, call)?,
                "reply" => bench.reply(event, call, time_ms)?,
                _ => bench.refund(event, call),
            }
        } else {
            self.report.skipped += u64::from(chosen);
            self.report.left_out += u64::from(!chosen && event.event == "call");
        }

        match is_refund {
            true => book.refund(event, time_ms, replayed),
            false => book.charge(event, time_ms, replayed),
        }
        Some(())
    }
}

impl Bench<'_> {
    fn call(&mut self, event: &Event<'_>, call: Call) -> Option<()> {
        let from = match &*event.verdict {
            "allow" if event.rewritten.is_some() => "rewrite",
            verdict => ["allow", "deny", "hold"].into_iter().find(|known| *known == verdict)?,
        };
        self.report.calls += 1;
        let mut judged = self.chain.judge(call);
        if let Some(waived) = event.waived {
            if self.sent_early.take(event.request()) {
                return Some(());
            }
            judged = judged.waive(|hold| waived.elements().any(|one| self.lifts(one, hold)));
        }

        let outcome = judged.settle(&self.book.ledger(self.pairing, self.line, false));
        let (to, refusal, alike) = match &outcome {
            Outcome::Denied(denied) => ("deny", Some(denied.refusal()), true),
            Outcome::Held(held) => ("hold", Some(held.first()), true),
            Outcome::Allowed(cleared) if cleared.call().original_args().is_some() => {
                let ours = Value::trusted(cleared.call().args());
                let theirs = event.rewritten.as_deref().map(Value::trusted);
                ("rewrite", None, theirs.is_some_and(|theirs| witgate_json::same(ours, theirs)))
            }
            Outcome::Allowed(_) => ("allow", None, true),
        };
        match (&*event.verdict, refusal) {
            ("allow", Some(_)) => self.stopped.insert((event.run, event.id)),
            ("hold", None) => self.sent_early.insert(event.request()),
            _ => {}
        }
        self.compare(event, (from, to), alike, refusal);
        Some(())
    }

    fn reply(&mut self, event: &Event<'_>, mut call: Call, time_ms: u64) -> Option<()> {
        let reply = event.reply.as_deref()?;
        let from =
            ["unchanged", "replaced", "withheld"].into_iter().find(|v| *v == event.verdict)?;
        if self.stopped.take((event.run, event.id)) {
            return Some(());
        }
        self.report.replies += 1;
        // A reply is reviewed beside the arguments that the candidate would have sent.
        if self.chain.requires(Requirement::Rewrites) {
            call = self.chain.judge(call).call().clone();
        }
        let release = {
            let ledger = self.book.ledger(self.pairing, self.line, false);
            self.chain.review(&call, reply, time_ms, &ledger)
        };
        let (to, refusal, alike) = match &release {
            Release::Unchanged => ("unchanged", None, true),
            Release::Withheld(refusal) => ("withheld", Some(refusal), true),
            Release::Replaced(new) => {
                ("replaced", None, event.replacement.as_deref() == Some(&digest(new.as_bytes())))
            }
        };
        self.compare(event, (from, to), alike, refusal);
        Some(())
    }

    /// Policies are pure, so judging the call again names the charges to take back.
    fn refund(&mut self, event: &Event<'_>, call: Call) {
        if !self.stopped.take((event.run, event.id)) {
            let _ = self.chain.judge(call).settle(&self.book.ledger(self.pairing, self.line, true));
        }
    }

    /// Whether a recorded approval covers a hold of the candidate's.
    fn lifts(&self, waiver: Value<'_>, hold: &Refusal) -> bool {
        let policy = hold.policy().map_or("", |policy| policy.name());
        let says =
            |key, text: &str| waiver.get(key).and_then(Value::as_str).is_some_and(|is| is == text);
        says("rule", hold.rule())
            && says("policy", self.pairing.recorded_name(policy).unwrap_or(policy))
    }

    fn compare(
        &mut self,
        event: &Event<'_>,
        (from, to): (&'static str, &'static str),
        alike: bool,
        refusal: Option<&Refusal>,
    ) {
        if from != to || !alike {
            self.report.add((event, self.line), (from, to), refusal);
        } else if refusal.map(Refusal::rule) != event.rule.as_deref() {
            self.report.other_rule += 1;
        }
    }
}
