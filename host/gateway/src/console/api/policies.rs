//! What is in force, and saving and rolling back documents.

use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::{Value, json};
use witgate_runtime::{Policy, digest};

use super::{Ask, Problem, Result};
use crate::console::documents::{self, Document};
use crate::console::file::{self, File};
use crate::console::history;

/// How long a save waits to see its file come into force.
const PATIENCE: Duration = Duration::from_secs(20);

pub(super) fn status(ask: &Ask) -> Result<Value> {
    let (gateway, deployment) = (&ask.gateway, ask.gateway.deployment());
    let (config, documents) = (&deployment.config, documents::all(&deployment));
    let heartbeat = gateway.heartbeat.lock().clone();
    let base = config.public_url.as_deref().or(heartbeat.listen.as_deref());
    let servers = deployment.servers.iter().map(|(name, (upstream, rules))| {
        let describe = |policy: &Policy, grant: Option<&String>, shadow: bool| {
            let document = documents.iter().find(|it| it.is(policy)).map(|it| &it.path);
            json!({"name": policy.name(), "digest": policy.digest(), "grant": grant, "shadow": shadow, "document": document})
        };
        let common = rules.everyone.chain.policies();
        let mut policies = Vec::from_iter(common.iter().map(|it| describe(it, None, false)));
        for (grant, guard) in config.grants.keys().filter_map(|it| rules.grants.get_key_value(it)) {
            let own = guard.chain.policies().iter().skip(common.len());
            policies.extend(own.map(|it| describe(it, Some(grant), false)));
        }
        policies.extend(rules.shadow.policies().iter().map(|it| describe(it, None, true)));
        let transport = match &upstream.recipe.0 {
            endpoint if endpoint.is_lent() => "adapter",
            endpoint if endpoint.remote().is_some() => "http",
            _ => "stdio",
        };
        let path = if config.file.is_some() { format!("/mcp/{name}") } else { "/mcp".into() };
        json!({
            "name": name,
            "transport": transport,
            "url": base.map(|base| format!("{}{path}", base.trim_end_matches('/'))),
            "policies": policies,
        })
    });
    Ok(json!({
        "version": env!("CARGO_PKG_VERSION"),
        "user": ask.user,
        "mode": if config.file.is_some() { "serve" } else { "run" },
        "tokens": !config.anonymous,
        "servers": Value::from_iter(servers),
        "documents": Value::from_iter(documents.iter().map(|it| it.path.as_str())),
        "failed_reload": *gateway.console.failed_reload.lock(),
        "stale": heartbeat.last_error.is_some(),
        "waiting": super::approvals::waiting(ask)?,
    }))
}

pub(super) fn document(ask: &Ask) -> Result<Value> {
    let document = documents::find(&ask.gateway.deployment(), ask.needed("path")?)?;
    let file = File::read(&document.file)?;
    // A file that is no longer text can still be rolled back.
    let text = file.text().ok();
    Ok(json!({
        "path": document.path,
        "standings": text.as_ref().map(|text| super::drafts::standings(ask, text, &document.path, ask.given("server"))),
        "text": text,
        "revision": file.revision(),
        "in_force": document.revision(),
        "history": history::versions(&*ask.gateway.shared.store, &document)?,
    }))
}

pub(super) fn version(ask: &Ask) -> Result<Value> {
    let document = documents::find(&ask.gateway.deployment(), ask.needed("path")?)?;
    let text = file::text_of(&earlier(ask, &document, ask.needed("revision")?)?)?;
    let now = File::read(&document.file)?.text().unwrap_or_default();
    Ok(json!({"difference": file::difference(&now, &text), "text": text}))
}

fn earlier(ask: &Ask, document: &Document, revision: &str) -> Result<Vec<u8>> {
    let content = history::content(&*ask.gateway.shared.store, document, revision)?;
    content
        .ok_or_else(|| Problem::missing(format!("{} has no version {revision:?}", document.path)))
}

pub(super) fn save(ask: &Ask) -> Result<Value> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Body {
        path: String,
        revision: String,
        text: String,
    }
    let Body { path, revision, text } = ask.body()?;
    write(ask, "save", (&path, &revision), |_, file| file.encode(&text))
}

pub(super) fn roll_back(ask: &Ask) -> Result<Value> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Body {
        path: String,
        revision: String,
        to: String,
    }
    let Body { path, revision, to } = ask.body()?;
    write(ask, "rollback", (&path, &revision), |document, _| earlier(ask, document, &to))
}

/// Only the file is written. It comes into force as any other change to it does.
fn write(
    ask: &Ask,
    action: &str,
    (path, revision): (&str, &str),
    content: impl FnOnce(&Document, &File) -> Result<Vec<u8>>,
) -> Result<Value> {
    let (gateway, console) = (&ask.gateway, &ask.gateway.console);
    let _turn = console.saving.lock();
    let deployment = gateway.deployment();
    let document = documents::find(&deployment, path)?;
    let file = File::read(&document.file)?;
    file.expect(revision)?;
    let bytes = content(&document, &file)?;
    document.draft(gateway, &bytes)?.check(&deployment)?;
    let new = digest(&bytes);
    if new != revision {
        console.authors.lock().insert(path.into(), (new.clone(), ask.by().into()));
        file.replace(&bytes).inspect_err(|_| drop(console.authors.lock().remove(path)))?;
        ask.audit(action, &[("path", path), ("from", revision), ("to", &new)]);
    }
    let loaded =
        || documents::find(&gateway.deployment(), path).is_ok_and(|it| it.revision() == new);
    let in_force = reloaded(ask, || !console.authors.lock().contains_key(path) && loaded());
    Ok(json!({"revision": new, "in_force": in_force}))
}

/// Waits for `done`, or for a reload to fail, as it does if some other file is broken.
pub(super) fn reloaded(ask: &Ask, done: impl Fn() -> bool) -> bool {
    let failure = || ask.gateway.console.failed_reload.lock().clone();
    let (before, started) = (failure(), Instant::now());
    while !done() && failure() == before && started.elapsed() < PATIENCE {
        std::thread::sleep(Duration::from_millis(20));
    }
    done()
}
