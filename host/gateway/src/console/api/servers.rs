//! Each server's record: what it says it is, and its tools with their ratings.

use std::sync::{Arc, Weak};
use std::time::Duration;

use http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};
use witgate_ledger::now_ms;
use witgate_scan::{Annotations, Auth, Observation, Record, ToolList};

use super::{Ask, Problem, Result};
use crate::console::controls::Control;
use crate::upstream::Upstream;
use crate::{ProbeError, Survey};

const PATIENCE: Duration = Duration::from_secs(60);
/// A failure is remembered this long, so that reloading a page cannot keep starting a program.
const RETRY_MS: u64 = 10_000;

/// The last look at a server.
pub(in crate::console) struct Surveyed {
    upstream: Weak<Upstream>,
    time_ms: u64,
    outcome: std::result::Result<(Record, Vec<String>), String>,
}

pub(super) fn unknown(server: &str) -> Problem {
    Problem::missing(format!("no server is named {server:?}"))
}

pub(super) fn record(ask: &Ask) -> Result<Value> {
    look(ask, ask.needed("name")?, false)
}

pub(super) fn scan(ask: &Ask) -> Result<Value> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Body {
        name: String,
    }
    look(ask, &ask.body::<Body>()?.name, true)
}

fn look(ask: &Ask, name: &str, again: bool) -> Result<Value> {
    let upstream = ask.gateway.gate(name).ok_or_else(|| unknown(name))?.upstream.load_full();
    let slot = ask.gateway.console.surveys.lock().entry(name.into()).or_default().clone();
    // Held throughout, so that one server is asked by one request at a time.
    let mut slot = slot.lock();
    slot.take_if(|last| {
        let due = last.outcome.is_err() && now_ms() > last.time_ms + RETRY_MS;
        again || due || !last.upstream.ptr_eq(&Arc::downgrade(&upstream))
    });
    let surveyed = slot.get_or_insert_with(|| {
        let survey = tokio::runtime::Handle::current()
            .block_on(crate::upstream::survey(&upstream, PATIENCE));
        let outcome = survey.and_then(|survey| rate(name, &upstream, survey));
        let outcome = outcome.map_err(|error| format!("cannot list the tools of {name}: {error}"));
        Surveyed { upstream: Arc::downgrade(&upstream), time_ms: now_ms(), outcome }
    });
    let (record, _) =
        surveyed.outcome.as_ref().map_err(|why| Problem::new(StatusCode::BAD_GATEWAY, why))?;
    let policy = record.policy().to_value();
    let recommended =
        Vec::from_iter(record.tools.iter().map(|tool| recommended(&policy, &tool.name)));
    Ok(json!({"time_ms": surveyed.time_ms, "record": record, "recommended": recommended}))
}

fn rate(
    name: &str,
    upstream: &Upstream,
    survey: Survey,
) -> std::result::Result<(Record, Vec<String>), ProbeError> {
    let hello = witgate_json::Value::trusted(&survey.hello);
    let info =
        hello.get("serverInfo").or(hello.at(&["_meta", "io.modelcontextprotocol/serverInfo"]));
    let text = |of: Option<witgate_json::Value<'_>>, key| Some(of?.get(key)?.as_str()?.into());
    let mut seen = Observation::new(name);
    let claimed = &mut seen.identity.claimed;
    (claimed.name, claimed.version) = (text(info, "name"), text(info, "version"));
    claimed.instructions = text(Some(hello), "instructions");
    claimed.protocol_version = Some(survey.protocol);
    // A command's words and a URL's path may hold secrets.
    let (endpoint, oauth, _) = &upstream.recipe;
    (seen.identity.address, seen.auth) = match endpoint.remote() {
        None => (endpoint.name(), Auth::Local),
        Some(remote) => {
            let host = remote.url.host_str().filter(|_| remote.url.scheme() == "https");
            seen.identity.verified.tls_name = host.map(Into::into);
            let auth = if oauth.is_some() { Auth::OAuth } else { Auth::Unknown };
            (remote.url.origin().ascii_serialization(), auth)
        }
    };
    let tools = ToolList::from_definitions(&survey.tools);
    seen.tools = Some(tools.map_err(|error| ProbeError::Failed(error.to_string()))?);
    Ok((Record::new(&seen, Annotations::Heeded), survey.tools))
}

/// The control that does what the recommended policy does with a tool.
fn recommended(policy: &Value, tool: &str) -> Option<Control> {
    if policy.get("hide")?.as_array()?.iter().any(|hidden| hidden == tool) {
        return Some(Control::Hide);
    }
    let entry = policy.get("tools")?.get(tool)?;
    Some(match entry.pointer("/limits/0") {
        Some(limit) => Control::Limit {
            max: limit.get("max")?.as_u64()?,
            window: limit.get("window")?.as_str()?.into(),
        },
        None if entry.get("action").is_some() => Control::Approve,
        None => Control::Allow,
    })
}

fn last_seen<T>(ask: &Ask, server: &str, read: impl FnOnce(&Record, &[String]) -> T) -> Option<T> {
    let slot = ask.gateway.console.surveys.lock().get(server)?.clone();
    let slot = slot.lock();
    slot.as_ref()?.outcome.as_ref().ok().map(|(record, definitions)| read(record, definitions))
}

pub(super) fn tool_names(ask: &Ask, server: &str) -> Option<Vec<String>> {
    last_seen(ask, server, |record, _| record.tools.iter().map(|tool| tool.name.clone()).collect())
}

pub(super) fn definition(ask: &Ask, server: &str, tool: &str) -> Option<String> {
    let named = |definition: &&String| {
        let name = witgate_json::Value::trusted(definition).get("name").and_then(|it| it.as_str());
        name.is_some_and(|name| name == tool)
    };
    last_seen(ask, server, |_, definitions| definitions.iter().find(named).cloned())?
}
