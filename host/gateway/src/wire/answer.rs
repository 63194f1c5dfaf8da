//! What the gateway itself says on the wire. Every error and refusal is written here.

use witgate_json::quote;
use witgate_runtime::Refusal;

use super::Malformed;

pub(crate) const PARSE_ERROR: i32 = -32700;
pub(crate) const INVALID_REQUEST: i32 = -32600;
pub(crate) const METHOD_NOT_FOUND: i32 = -32601;
pub(crate) const INVALID_PARAMS: i32 = -32602;
pub(crate) const INTERNAL_ERROR: i32 = -32603;
pub(crate) const HEADER_MISMATCH: i32 = -32020;

pub(crate) const SUBSCRIPTION_KEY: &str = "io.modelcontextprotocol/subscriptionId";

/// An error response. `id` is JSON text.
pub(crate) fn error(id: Option<&str>, code: i32, why: &str) -> String {
    let message = quote(&format!("witgate: {why}"));
    format!(
        r#"{{"jsonrpc":"2.0","id":{},"error":{{"code":{code},"message":{message}}}}}"#,
        id.unwrap_or("null")
    )
}

/// The answer to a client's message that was refused before any policy saw it.
pub(crate) fn refused(malformed: &Malformed) -> String {
    error(
        malformed.id.as_deref(),
        malformed.code,
        &format!("the message was refused: {}", malformed.why),
    )
}

/// A response from `{"result": ...}` or `{"error": ...}`.
pub(crate) fn response(id: &str, reply: &str) -> String {
    let members = reply.trim_ascii_start().strip_prefix('{').unwrap_or("}");
    format!(r#"{{"jsonrpc":"2.0","id":{id},{members}"#)
}

/// Tells a client that the tool list changed, on one of its subscriptions in the stateless era.
pub(crate) fn list_changed(subscription: Option<&str>) -> String {
    let params =
        subscription.map(|id| format!(r#","params":{{"_meta":{{"{SUBSCRIPTION_KEY}":{id}}}}}"#));
    format!(
        r#"{{"jsonrpc":"2.0","method":"notifications/tools/list_changed"{}}}"#,
        params.unwrap_or_default()
    )
}

/// How a call or its reply was stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// The call was denied.
    Deny,
    /// The call needs a person's approval.
    Hold,
    /// The tool ran, and its reply is kept from the client.
    Withhold,
}

impl Stop {
    /// The word in decisions and in the audit log.
    pub fn verdict(self) -> &'static str {
        match self {
            Self::Deny => "deny",
            Self::Hold => "hold",
            Self::Withhold => "withheld",
        }
    }

    /// The decision as a JSON object.
    pub fn decision(self, refusal: &Refusal) -> String {
        let (rule, message) = (quote(refusal.rule()), quote(refusal.message()));
        let mut text =
            format!(r#"{{"verdict":"{}","rule":{rule},"message":{message}"#, self.verdict());
        text.extend(
            refusal.policy().map(|policy| format!(r#","policy":{}"#, quote(policy.name()))),
        );
        text.extend(refusal.remaining().map(|remaining| format!(r#","remaining":{remaining}"#)));
        text.extend(refusal.retry_after_ms().map(|wait| format!(r#","retry_after_ms":{wait}"#)));
        text + "}"
    }

    /// The `{"result": ...}` that the client gets.
    ///
    /// The decision is in `_meta`, since clients check `structuredContent` against the tool's schema.
    pub fn reply(self, refusal: &Refusal) -> String {
        let lead = match self {
            Self::Deny => "Denied by witgate",
            Self::Hold => "Not run: this call needs approval by a person",
            Self::Withhold => "The tool did run, but witgate withheld its reply",
        };
        let (text, decision) = (quote(&format!("{lead}: {refusal}")), self.decision(refusal));
        format!(
            r#"{{"result":{{"content":[{{"type":"text","text":{text}}}],"isError":true,"resultType":"complete","_meta":{{"witgate/decision":{decision}}}}}}}"#
        )
    }
}
