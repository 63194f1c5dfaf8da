//! One version of what is in force for a server.

use std::collections::HashMap;
use std::time::Duration;

use serde_json::json;
use witgate_ledger::PolicyStatus;
use witgate_runtime::{Chain, Policy};

use crate::Lock;

/// A document judges this many bytes in microseconds.
const QUICK_BYTES: usize = 16 << 10;

pub(crate) struct Rules {
    /// For grants that have no policies of their own.
    pub(crate) everyone: Guard,
    pub(crate) grants: HashMap<String, Guard>,
    pub(crate) shadow: Chain,
    pub(crate) lock: Option<Lock>,
    /// How old a tool's definition may be when a call depends on it.
    pub(crate) recheck: Duration,
    pub(crate) tools_only: bool,
}

/// The chain for one caller.
pub(crate) struct Guard {
    pub(crate) chain: Chain,
    /// Whether every policy is a document.
    pub(super) documents: bool,
    /// The policies' names and digests, as a JSON array.
    pub(crate) listing: String,
}

impl Guard {
    pub(crate) fn new(chain: Chain, documents: bool) -> Self {
        let entry = |policy: &Policy| json!({"name": policy.name(), "digest": policy.digest()});
        let listing = chain.policies().iter().map(entry).collect::<serde_json::Value>().to_string();
        Self { chain, documents, listing }
    }

    /// Whether running the chain on this much text is certain to be quick.
    pub(crate) fn is_quick(&self, bytes: usize) -> bool {
        is_quick(self.documents, bytes)
    }
}

pub(super) fn is_quick(documents: bool, bytes: usize) -> bool {
    documents && bytes <= QUICK_BYTES
}

impl Rules {
    pub(crate) fn guard(&self, grant: &str) -> &Guard {
        self.grants.get(grant).unwrap_or(&self.everyone)
    }

    /// Whether this grant is kept from resources, prompts and unknown methods. One with no policy is.
    pub(crate) fn only_tools(&self, grant: &str) -> bool {
        self.tools_only || self.guard(grant).chain.policies().is_empty()
    }

    /// Every policy in force, with the grant that it was added for.
    pub(crate) fn status(&self) -> Vec<PolicyStatus> {
        let status = |policy: &Policy, grant: Option<&String>, shadow| {
            let mut status = PolicyStatus::new(policy.name(), policy.digest());
            (status.grant, status.shadow) = (grant.cloned(), shadow);
            status
        };
        let common = self.everyone.chain.policies();
        let mut all = Vec::from_iter(common.iter().map(|policy| status(policy, None, false)));
        for (grant, guard) in std::collections::BTreeMap::from_iter(&self.grants) {
            all.extend(
                guard
                    .chain
                    .policies()
                    .iter()
                    .skip(common.len())
                    .map(|policy| status(policy, Some(grant), false)),
            );
        }
        all.extend(self.shadow.policies().iter().map(|policy| status(policy, None, true)));
        all
    }

    /// A line for the operator about each policy.
    pub(crate) fn describe(&self, server: &str) -> Vec<String> {
        let line = |policy: PolicyStatus| {
            let kind = if policy.shadow { "shadow policy" } else { "policy" };
            let grant =
                policy.grant.map(|grant| format!(" for grant {}", witgate_json::printable(&grant)));
            format!(
                "server {server}: {kind} {} {}{}",
                policy.name,
                policy.digest,
                grant.unwrap_or_default()
            )
        };
        let mut lines = Vec::from_iter(self.status().into_iter().map(line));
        if self.everyone.chain.policies().is_empty() {
            lines.push(format!(
                "server {server}: no policy of its own, so a grant without one is denied everything"
            ));
        }
        if self.lock.as_ref().is_some_and(|lock| !lock.has_server(server)) {
            lines.push(format!(
                "server {server}: the lock file pins none of its tools, so all are denied"
            ));
        }
        lines
    }

    /// Whether the two give every caller the same policy objects and pins.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        let same = |a: &Guard, b: &Guard| a.chain.policies() == b.chain.policies();
        let grants = |(grant, guard): (&String, &Guard)| {
            other.grants.get(grant).is_some_and(|theirs| same(guard, theirs))
        };
        self.lock == other.lock
            && same(&self.everyone, &other.everyone)
            && self.grants.len() == other.grants.len()
            && self.grants.iter().all(grants)
    }
}
