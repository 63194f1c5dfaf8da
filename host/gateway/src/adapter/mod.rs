//! The gateway without a transport, for adapters that sit in another program's path.

mod allowed;
mod calls;
mod http;
mod leave;
mod process;

use std::sync::Arc;
use std::sync::mpsc::Sender;

use anyhow::{Context, bail, ensure};
use witgate_runtime::{Policy, Requirement};

pub use crate::http::respond::Response;
pub use crate::upstream::Next;
pub use allowed::Allowed;
pub use calls::{Stopped, in_place};

use crate::gate::Gate;
use crate::gateway::Gateway;
use crate::reload::{Reloader, Signal};
use crate::{Config, Limits, Source, start};

/// An adapter's name, and what it can give to policies.
#[derive(Clone, Debug)]
pub struct Adapter {
    name: String,
    gives: Vec<Requirement>,
}

impl Adapter {
    /// A policy that requires more than `gives` is refused at load and at reload.
    pub fn new(name: impl Into<String>, gives: &[Requirement]) -> Self {
        Self { name: name.into(), gives: gives.into() }
    }

    pub(crate) fn admit(&self, policy: &Policy) -> anyhow::Result<()> {
        let Some(unmet) = policy.requirements().iter().find(|it| !self.gives.contains(it)) else {
            return Ok(());
        };
        let meaning = match unmet {
            Requirement::Rewrites => "change a call's arguments",
            Requirement::Replies => "review replies",
            Requirement::Holds => "hold a call for a person",
            Requirement::Definitions => "read a tool's definition",
            _ => "give that",
        };
        bail!(
            "the policy {} requires `{}`, and {} cannot {meaning}",
            policy.name(),
            unmet.name(),
            self.name
        )
    }
}

/// One server's policies, ledger, approvals, audit log and live swap. Cheap to clone.
#[derive(Clone)]
pub struct Core(Arc<Inner>);

struct Inner {
    gateway: Arc<Gateway>,
    gate: Arc<Gate>,
    background: Option<Background>,
}

struct Background {
    runtime: tokio::runtime::Runtime,
    reload: Sender<Signal>,
}

impl Core {
    /// Loads the policies of the one server in `config`, and follows their files.
    ///
    /// Its background work has threads of its own, which end with the last clone.
    pub fn start(config: Config, adapter: Adapter) -> anyhow::Result<Self> {
        let (reloader, mut inner) = Inner::load(config, adapter)?;
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .thread_name("witgate")
            .enable_all()
            .build()?;
        // The caller may be inside a runtime, where `block_on` panics.
        let (gateway, (told, admin)) = (inner.gateway.clone(), std::sync::mpsc::channel());
        runtime.spawn(async move { told.send(start::open_admin(&gateway).await) });
        runtime.spawn(crate::approvals::watch(inner.gateway.clone()));
        runtime.spawn(start::beat(inner.gateway.clone(), true));
        runtime.spawn(start::sweep(inner.gateway.clone()));

        let (reload, signals) = std::sync::mpsc::channel();
        inner.background = Some(Background { runtime, reload });
        admin.recv()??;
        let watched = inner.gateway.clone();
        std::thread::Builder::new()
            .name("witgate-reload".into())
            .spawn(move || reloader.watch(&watched, &signals))?;
        Ok(Self(Arc::new(inner)))
    }

    /// Loads the policies for one decision: nothing is watched, and nothing runs in the background.
    pub fn once(config: Config, adapter: Adapter) -> anyhow::Result<Self> {
        Ok(Self(Arc::new(Inner::load(config, adapter)?.1)))
    }

    /// The server's name.
    pub fn server(&self) -> &str {
        &self.0.gate.name
    }

    /// The limits in force.
    pub fn limits(&self) -> &Limits {
        &self.0.gateway.shared.limits
    }

    /// Has every file read again now.
    pub fn reload(&self) {
        self.0.background.iter().for_each(|background| drop(background.reload.send(Signal)));
    }

    /// Ends holds and standing streams, before a stop.
    pub fn drain(&self) {
        self.0.gateway.draining.cancel();
    }
}

impl Inner {
    fn load(mut config: Config, adapter: Adapter) -> anyhow::Result<(Reloader, Self)> {
        ensure!(config.servers.len() == 1, "an adapter guards one server");
        // The program around the adapter says who is calling.
        (config.adapter, config.anonymous) = (Some(adapter.clone()), true);
        let (reloader, deployment, store) =
            Reloader::start(Source::Flags(config.into()), Config::open_store)?;
        let gateway = Arc::new(Gateway::new(deployment, store, true)?);
        gateway.heartbeat.lock().adapter = Some(adapter.name);
        let gate = gateway.only().context("no server is configured")?;
        Ok((reloader, Self { gateway, gate, background: None }))
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        if let Some(Background { runtime, .. }) = self.background.take() {
            let (gateway, (told, finished)) = (self.gateway.clone(), std::sync::mpsc::channel());
            runtime.spawn(async move {
                crate::approvals::finish(gateway).await;
                told.send(())
            });
            let _ = finished.recv_timeout(std::time::Duration::from_secs(3));
            runtime.shutdown_background();
            let _ = self.gateway.heartbeat.lock().withdraw(&*self.gateway.shared.store);
        }
        self.gateway.shared.shadows.finish();
    }
}
