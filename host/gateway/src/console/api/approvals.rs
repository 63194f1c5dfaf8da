//! The queue of held calls.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Ask, MANAGER, Problem, Result};
use crate::{Approval, ApprovalError, Approvals, Choice, HeldBy};

/// Arguments can be megabytes each, and the page asks often.
const SHOWN: usize = 50;

impl From<ApprovalError> for Problem {
    fn from(error: ApprovalError) -> Self {
        match error {
            ApprovalError::Store(error) => error.into(),
            ApprovalError::Unknown => Self::missing(error),
            _ => Self::conflict(error),
        }
    }
}

/// The ids of the calls that wait.
pub(super) fn waiting(ask: &Ask) -> Result<Vec<String>> {
    Ok(Approvals::new(ask.gateway.shared.store.clone()).pending_ids()?)
}

pub(super) fn list(ask: &Ask) -> Result<Value> {
    let pending = Approvals::new(ask.gateway.shared.store.clone()).pending()?;
    let decides = ask.user.as_ref().map(|user| user.role) >= MANAGER;
    let describe = |approval: &Approval| {
        let hold =
            |it: &HeldBy| json!({"policy": it.policy, "rule": it.rule, "reason": it.message});
        json!({
            "id": approval.id,
            "server": approval.server,
            "grant": approval.grant,
            "tool": approval.tool,
            "arguments": decides.then(|| approval.visible_arguments()),
            "rewritten": approval.rewritten,
            "holds": Value::from_iter(approval.holds.iter().map(hold)),
            "requested_ms": approval.requested_ms,
            "expires_ms": approval.expires_ms,
        })
    };
    Ok(
        json!({"total": pending.len(), "approvals": Value::from_iter(pending.iter().take(SHOWN).map(describe))}),
    )
}

pub(super) fn approve(ask: &Ask) -> Result<Value> {
    decide(ask, Choice::Approve)
}

pub(super) fn deny(ask: &Ask) -> Result<Value> {
    decide(ask, Choice::Deny)
}

/// The gateway that holds the call writes the audit line.
fn decide(ask: &Ask, choice: Choice) -> Result<Value> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Body {
        id: String,
        reason: Option<String>,
    }
    let Body { id, reason } = ask.body()?;
    Approvals::new(ask.gateway.shared.store.clone()).decide(
        &id,
        choice,
        ask.by(),
        reason.as_deref(),
    )?;
    Ok(json!({}))
}
