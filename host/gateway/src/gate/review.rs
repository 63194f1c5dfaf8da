//! Has a reply reviewed by the policy versions that allowed its call.

use std::sync::Arc;

use witgate_runtime::ledger::MemoryLedger;
use witgate_runtime::{Call, Chain, Cleared, Refusal, Release, Requirement};

use super::rules::is_quick;
use super::shadow::Ticket;
use super::{Gate, Guard, Shared, now_ms};
use crate::audit::Line;
use crate::record::Mark;
use crate::wire::answer::Stop;

/// An allowed call, kept until its reply has come.
pub(crate) struct Reviewer {
    proof: Proof,
    documents: bool,
    pub(super) shadow: Option<Ticket>,
    pub(super) mark: Mark,
}

enum Proof {
    Cleared(Cleared),
    /// Another process allowed it, under these same policies.
    Restored(Chain, Call),
}

impl Reviewer {
    pub(super) fn new(cleared: Cleared, guard: &Guard, shadow: Option<Ticket>, mark: Mark) -> Self {
        Self { proof: Proof::Cleared(cleared), documents: guard.documents, shadow, mark }
    }

    pub(crate) fn restored(guard: &Guard, call: Call) -> Self {
        Self {
            proof: Proof::Restored(guard.chain.clone(), call),
            documents: guard.documents,
            shadow: None,
            mark: Mark::default(),
        }
    }

    pub(crate) fn cleared(&self) -> Option<&Cleared> {
        match &self.proof {
            Proof::Cleared(cleared) => Some(cleared),
            Proof::Restored(..) => None,
        }
    }

    pub(super) fn into_cleared(self) -> Option<Cleared> {
        match self.proof {
            Proof::Cleared(cleared) => Some(cleared),
            Proof::Restored(..) => None,
        }
    }

    pub(crate) fn parts(&self) -> (&Chain, &Call) {
        match &self.proof {
            Proof::Cleared(cleared) => (cleared.chain(), cleared.call()),
            Proof::Restored(chain, call) => (chain, call),
        }
    }

    /// Whether a live policy has a say in what the client gets.
    pub(crate) fn reviews(&self) -> bool {
        self.parts().0.requires(Requirement::Replies)
    }

    /// Whether anything needs to see the reply.
    pub(crate) fn wants_reply(&self) -> bool {
        self.reviews() || self.shadow.as_ref().is_some_and(Ticket::wants_reply)
    }
}

impl Gate {
    /// What the client gets in place of `{"result": ...}` or `{"error": ...}`, if that is anything else.
    ///
    /// Only the first sight of a final reply `counts`: no other is charged.
    pub(crate) async fn review(
        &self,
        reviewer: Arc<Reviewer>,
        reply: String,
        counts: bool,
    ) -> Option<String> {
        if let Some(ticket) = reviewer.shadow.as_ref().filter(|_| counts) {
            self.shared.shadows.review(ticket, &reply);
        }
        if !reviewer.reviews() {
            // Only a shadow wants it, and so will that candidate's replay.
            if counts && self.shared.recorder.is_on() {
                let Shared { recorder, store, .. } = &*self.shared;
                let _ =
                    recorder.review(reviewer.mark, reviewer.parts(), &reply, now_ms(), &**store);
            }
            return None;
        }
        let (shared, held) = (self.shared.clone(), reviewer.clone());
        let call = reviewer.parts().1;
        let quick =
            is_quick(reviewer.documents, reply.len() + call.args().len()) && !shared.store.blocks();
        // The tool has run, so its reply waits for as long as it takes.
        let turn = self.shared.turns.wait(quick, call.caller().grant(), call.tool()).await;
        let review = move || {
            let (chain, call) = held.parts();
            if counts {
                shared.recorder.review(held.mark, (chain, call), &reply, now_ms(), &*shared.store)
            } else {
                chain.review(call, &reply, now_ms(), &MemoryLedger::new())
            }
        };
        let unfinished =
            || Release::Withheld(Refusal::new(Refusal::FAULT, "The reply could not be reviewed."));
        match async { turn?.run(review).await }.await.unwrap_or_else(unfinished) {
            Release::Unchanged => None,
            Release::Replaced(reply) => {
                self.shared.audit.note(Line::of_call("reply", call, "replaced", None));
                Some(reply)
            }
            Release::Withheld(refusal) => {
                self.warn_of_fault(call, &refusal);
                self.shared.audit.note(Line::of_call(
                    "reply",
                    call,
                    Stop::Withhold.verdict(),
                    Some(&refusal),
                ));
                Some(Stop::Withhold.reply(&refusal))
            }
        }
    }
}
