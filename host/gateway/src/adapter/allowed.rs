//! An allowed call, until its reply has come or it is refunded.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use witgate_json::{Parser, Value};
use witgate_runtime::{Call, Refusal};

use crate::Stop;
use crate::audit::Line;
use crate::gate::{Gate, Reviewer};

/// A call that every policy allowed and the ledger charged.
pub struct Allowed {
    gate: Arc<Gate>,
    reviewer: Arc<Reviewer>,
    /// Any reply has come, so the call was sent.
    sent: AtomicBool,
    /// The final one has.
    replied: AtomicBool,
}

impl Allowed {
    pub(super) fn new(gate: Arc<Gate>, reviewer: Reviewer) -> Self {
        Self { gate, reviewer: Arc::new(reviewer), sent: false.into(), replied: false.into() }
    }

    /// The call, with its final arguments.
    pub fn call(&self) -> &Call {
        self.reviewer.parts().1
    }

    /// Whether anything needs to see the reply.
    pub fn wants_reply(&self) -> bool {
        self.reviewer.wants_reply()
    }

    /// What the client gets in place of `{"result": ...}` or `{"error": ...}`, if that is anything
    /// else. Only the first final reply is charged.
    pub fn review(&self, reply: String) -> impl Future<Output = Option<String>> + use<> {
        self.sent.store(true, Ordering::Release);
        let parsed = Parser::new().depth(Parser::DEEPEST).tolerant().parse(&reply).ok();
        let result = parsed.and_then(|reply| reply.get("result"));
        let kind = result.and_then(|result| result.get("resultType")).and_then(Value::as_str);
        let is_task = kind.as_deref() == Some("task")
            || result.is_some_and(|result| result.at(&["task", "taskId"]).is_some());
        let is_final = !is_task && kind.as_deref() != Some("input_required");
        let counts = is_final && !self.replied.swap(true, Ordering::AcqRel);
        let task = is_task.then(|| self.withhold("a task's result would not be reviewed"));
        let (gate, reviewer) = (self.gate.clone(), self.reviewer.clone());
        async move {
            match task {
                Some(withheld) => withheld,
                None if reviewer.wants_reply() => gate.review(reviewer, reply, counts).await,
                None => None,
            }
        }
    }

    /// What the client gets in place of a reply that cannot be reviewed, if a policy had a say.
    pub fn withhold(&self, why: &str) -> Option<String> {
        self.sent.store(true, Ordering::Release);
        self.reviewer.reviews().then(|| {
            let why = format!("The reply cannot be reviewed: {why}.");
            let (stop, refusal) = (Stop::Withhold, Refusal::new(Refusal::FAULT, why));
            let line = Line::of_call("reply", self.call(), stop.verdict(), Some(&refusal));
            self.gate.shared.audit.note(line);
            stop.reply(&refusal)
        })
    }

    /// Takes back the charges of a call that was never sent. One that has a reply was sent.
    pub async fn refund(self) {
        if let Some(reviewer) = Arc::into_inner(self.reviewer).filter(|_| !self.sent.into_inner()) {
            self.gate.refund(reviewer).await;
        }
    }
}
