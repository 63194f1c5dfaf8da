//! What happens after a call is allowed: its reply is reviewed, or it is refunded.

use witgate_json::Kind;

use super::meter::{COUNT_LIMIT, Entries};
use super::{Chain, Refusal};
use crate::call::parser;
use crate::error::Fault;
use crate::ledger::{Ledger, LedgerError, Step};
use crate::sandbox::wit;
use crate::{Call, Policy, Requirement};

/// A call that every policy allowed and the ledger charged. Send its arguments, and no others.
#[derive(Debug)]
pub struct Cleared {
    pub(super) chain: Chain,
    pub(super) call: Call,
    pub(super) receipt: Option<Step>,
}

/// What the client may have of a reply. The contract fixes these three.
#[derive(Clone, Debug)]
#[must_use]
pub enum Release {
    /// The reply as it is.
    Unchanged,
    /// This `{"result": ...}` or `{"error": ...}` instead.
    Replaced(String),
    /// None of it. The tool did run, and the client should be told so.
    Withheld(Refusal),
}

impl Cleared {
    /// The call, with its final arguments.
    pub fn call(&self) -> &Call {
        &self.call
    }

    /// The policy versions that allowed it.
    pub fn chain(&self) -> &Chain {
        &self.chain
    }

    /// Shows the final `{"result": ...}` or `{"error": ...}` to each policy that requires
    /// `replies`, and counts their charges at `time_ms`.
    pub fn review(&self, reply: &str, time_ms: u64, ledger: &dyn Ledger) -> Release {
        self.chain.review(&self.call, reply, time_ms, ledger)
    }

    /// Takes back the call's charges. Only for a call that was never sent: no error from a
    /// server proves that its tool did not run.
    pub fn refund(self, ledger: &dyn Ledger) -> Result<(), LedgerError> {
        self.receipt.map_or(Ok(()), |step| ledger.refund(&step))
    }
}

impl Chain {
    /// [`Cleared::review`], for a call that these same policies allowed in another process.
    pub fn review(&self, call: &Call, reply: &str, time_ms: u64, ledger: &dyn Ledger) -> Release {
        if !self.requires(Requirement::Replies) {
            return Release::Unchanged;
        }
        if let Err(why) = check_reply(reply) {
            return Release::Withheld(Refusal::new(
                Refusal::FAULT,
                format!("The reply cannot be reviewed: {why}."),
            ));
        }
        let (mut replaced, mut withheld, mut entries) = (None::<String>, None, Entries::default());
        // Later policies are asked even after one withholds, since they may have costs to count.
        for policy in self.policies().iter().filter(|policy| policy.requires(Requirement::Replies))
        {
            match self.ask_of_reply(
                policy,
                call,
                replaced.as_deref().unwrap_or(reply),
                &mut entries,
            ) {
                Ok(wit::Release::Unchanged) => {}
                Ok(wit::Release::Replaced(reply)) => replaced = Some(reply),
                Ok(wit::Release::Withheld(reason)) => {
                    withheld = withheld.or(Some(Refusal::by(policy, reason)))
                }
                Err(fault) => withheld = withheld.or(Some(Refusal::fault(policy, &fault))),
            }
        }
        if !entries.list.is_empty() {
            let step = Step { within_quota: false, ..self.step(call, time_ms, entries.list) };
            withheld = withheld.or(ledger.apply(&step).err().as_ref().map(Refusal::ledger));
        }
        withheld
            .map(Release::Withheld)
            .or(replaced.map(Release::Replaced))
            .unwrap_or(Release::Unchanged)
    }

    fn ask_of_reply(
        &self,
        policy: &Policy,
        call: &Call,
        reply: &str,
        entries: &mut Entries,
    ) -> Result<wit::Release, Fault> {
        let review = policy.on_reply(call, reply)?;
        if review.charges.len() > COUNT_LIMIT {
            return Err(Fault::Answer(format!("more than {COUNT_LIMIT} charges")));
        }
        for charge in &review.charges {
            entries.enter(self, policy, call, charge)?;
        }
        if let wit::Release::Replaced(reply) = &review.release {
            check_reply(reply)
                .map_err(|why| Fault::Answer(format!("the replaced reply: {why}")))?;
        }
        Ok(review.release)
    }
}

fn check_reply(reply: &str) -> Result<(), String> {
    let mut members =
        parser().tolerant().parse(reply).map_err(|error| error.to_string())?.members();
    match (members.next(), members.next()) {
        (Some((key, value)), None)
            if (key == "result" || key == "error") && value.kind() == Kind::Object =>
        {
            Ok(())
        }
        _ => Err("it must hold one object, under `result` or under `error`".into()),
    }
}
