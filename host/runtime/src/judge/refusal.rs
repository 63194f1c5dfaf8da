//! Why a call was denied or held, or a reply withheld.

use std::fmt;

use crate::Policy;
use crate::error::Fault;
use crate::ledger::{LedgerError, UNIT};
use crate::sandbox::wit;

const RULE_LIMIT: usize = 512;
const MESSAGE_LIMIT: usize = 8192;

/// A rule's objection. `Display` gives the text for the agent.
#[derive(Clone, Debug)]
pub struct Refusal {
    policy: Option<Policy>,
    rule: String,
    message: String,
    remaining: Option<u64>,
    retry_after_ms: Option<u64>,
}

impl Refusal {
    /// The rule reported when a policy traps, passes a limit or gives a broken answer.
    pub const FAULT: &str = "(fault)";
    /// The rule reported when the ledger could not count.
    pub const LEDGER: &str = "(ledger)";

    /// A refusal by the host itself. Such rules are named in brackets.
    pub fn new(rule: impl Into<String>, message: impl Into<String>) -> Self {
        Self {
            policy: None,
            rule: rule.into(),
            message: message.into(),
            remaining: None,
            retry_after_ms: None,
        }
    }

    pub(super) fn by(policy: &Policy, wit::Reason { mut rule, mut message }: wit::Reason) -> Self {
        rule.truncate(rule.floor_char_boundary(RULE_LIMIT));
        message.truncate(message.floor_char_boundary(MESSAGE_LIMIT));
        Self { policy: Some(policy.near()), ..Self::new(rule, message) }
    }

    pub(super) fn fault(policy: &Policy, fault: &Fault) -> Self {
        Self::by(
            policy,
            wit::Reason {
                rule: Self::FAULT.into(),
                message: format!("The policy failed: {fault}."),
            },
        )
    }

    pub(super) fn ledger(error: &LedgerError) -> Self {
        Self::new(Self::LEDGER, format!("The call could not be counted: {error}."))
    }

    pub(super) fn over_limit(self, remaining: Option<u64>, retry_after_ms: Option<u64>) -> Self {
        Self { remaining, retry_after_ms, ..self }
    }

    /// The policy that objected, unless the host did.
    pub fn policy(&self) -> Option<&Policy> {
        self.policy.as_ref()
    }

    /// The rule's stable name.
    pub fn rule(&self) -> &str {
        &self.rule
    }

    /// The rule's own words.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// What is left under the limit that was met, as exact decimal text.
    pub fn remaining(&self) -> Option<String> {
        let decimal = |micros| format!("{}.{:06}", micros / UNIT, micros % UNIT);
        self.remaining
            .map(|micros| decimal(micros).trim_end_matches('0').trim_end_matches('.').into())
    }

    /// How long until the limit that was met has room for this call, if it ever will.
    pub fn retry_after_ms(&self) -> Option<u64> {
        self.retry_after_ms
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let message = self.message.trim_end();
        write!(f, "{message}{}", if message.ends_with(char::is_alphanumeric) { "." } else { "" })?;
        if let Some(remaining) = self.remaining() {
            write!(f, " {remaining} left.")?;
        }
        match self.retry_after_ms.map(|ms| ms.div_ceil(1000)) {
            Some(seconds @ ..120) => write!(f, " Retry in {seconds} s.")?,
            Some(seconds @ ..7200) => write!(f, " Retry in {} min.", seconds.div_ceil(60))?,
            Some(seconds) if seconds.div_ceil(60) % 60 == 0 => {
                write!(f, " Retry in {} h.", seconds.div_ceil(3600))?
            }
            Some(seconds) => write!(
                f,
                " Retry in {} h {} min.",
                seconds.div_ceil(60) / 60,
                seconds.div_ceil(60) % 60
            )?,
            None if self.remaining.is_some() => {
                write!(f, " Waiting will not make room for this call.")?
            }
            None => {}
        }
        write!(f, " [rule: {}", self.rule)?;
        self.policy.iter().try_for_each(|policy| write!(f, ", policy: {}", policy.name()))?;
        f.write_str("]")
    }
}
