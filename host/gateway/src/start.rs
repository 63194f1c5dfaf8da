//! Starts a gateway, keeps it running, and stops it cleanly.

use std::sync::Arc;

use std::time::Duration;

use anyhow::{Context, ensure};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::runtime::Handle;

use witgate_ledger::Heartbeat;

use crate::gate::aside;
use crate::gateway::Gateway;
use crate::http::{self, Role};
use crate::reload::Reloader;
use crate::signals::Signals;
use crate::{Config, Limits, Source, stdio, telemetry, workers};

/// Runs a gateway until its client, its server or a signal ends it, and gives the exit code.
///
/// Progress and faults are reported through `tracing`.
pub fn run(source: Source) -> anyhow::Result<u8> {
    let single = matches!(source, Source::Flags(_));
    let (reloader, deployment, store) = Reloader::start(source, Config::open_store)?;
    let runtime = workers::event_loop()?;
    // Caught before anything is printed, since a script may signal as soon as it reads a line.
    let caught = Signals::catch()?;
    let gateway = Arc::new(Gateway::new(deployment, store, single)?);
    let _traces: telemetry::Traces = telemetry::init();

    let (reload, signals) = std::sync::mpsc::channel();
    let watched = gateway.clone();
    std::thread::Builder::new()
        .name("witgate-reload".into())
        .spawn(move || reloader.watch(&watched, &signals))?;

    caught.obey(gateway.clone(), reload)?;
    runtime.spawn(crate::approvals::watch(gateway.clone()));
    // As a task, since waking the future that a runtime blocks on costs a system call.
    let served = gateway.clone();
    let code = runtime.block_on(runtime.spawn(async move { serve(&served).await }))?;
    runtime.block_on(crate::approvals::finish(gateway.clone()));
    // Not waited for: a read of standard input cannot be interrupted.
    runtime.shutdown_background();
    stdio::restore();
    gateway.shared.shadows.finish();
    let _ = gateway.heartbeat.lock().withdraw(&*gateway.shared.store);
    code
}

async fn serve(gateway: &Arc<Gateway>) -> anyhow::Result<u8> {
    let deployment = gateway.deployment();
    let config = &deployment.config;

    open_admin(gateway).await?;
    let Some(address) = &config.listen else {
        let gate = gateway.only().context("no server is configured")?;
        tokio::spawn(beat(gateway.clone(), false));
        return stdio::serve(gate, gateway.draining.clone()).await;
    };

    let listener = http::bind(address).await?;
    let bound = listener.local_addr()?;
    ensure!(
        bound.ip().is_loopback() || !config.anonymous || config.allow_unauthenticated,
        "{bound} is beyond loopback, and anyone who reaches it could call the server; \
         pass --auth to ask for grant tokens, or --allow-unauthenticated"
    );
    let url = format!("{}://{bound}", if deployment.tls.is_some() { "https" } else { "http" });
    drop(deployment);
    allow_descriptors(&gateway.shared.limits);

    gateway.heartbeat.lock().listen = Some(url.clone());
    publish(gateway.clone(), true).await;
    tokio::spawn(beat(gateway.clone(), true));
    tokio::spawn(sweep(gateway.clone()));
    tracing::info!("listening on {url}");
    http::accept(listener, gateway.clone(), Role::Agents, workers::start()?).await;
    gateway.sessions.close().await;
    Ok(0)
}

/// Each connection takes up to two descriptors, and the usual soft limit is 1024.
pub(crate) fn allow_descriptors(limits: &Limits) {
    let now = getrlimit(Resource::Nofile);
    let wanted = (limits.connections as u64).saturating_mul(2).saturating_add(1024);
    let current =
        now.current.map(|current| current.max(wanted.min(now.maximum.unwrap_or(u64::MAX))));
    let _ = setrlimit(Resource::Nofile, Rlimit { current, ..now });
}

pub(crate) async fn open_admin(gateway: &Arc<Gateway>) -> anyhow::Result<()> {
    let Some(address) = gateway.deployment().config.admin.clone() else { return Ok(()) };
    let listener = http::bind(&address).await?;
    tracing::info!("admin on http://{}", listener.local_addr()?);
    crate::console::announce(gateway.clone(), listener.local_addr()?).await;
    tokio::spawn(http::accept(listener, gateway.clone(), Role::Admin, vec![Handle::current()]));
    Ok(())
}

pub(crate) async fn sweep(gateway: Arc<Gateway>) {
    loop {
        tokio::time::sleep(Duration::from_millis(500)).await;
        gateway.sessions.sweep().await;
    }
}

/// Keeps what `witgate status` shows, and a listener's session key, alive in the ledger.
pub(crate) async fn beat(gateway: Arc<Gateway>, listening: bool) {
    loop {
        let _ = tokio::time::timeout(Heartbeat::INTERVAL, gateway.beat.notified()).await;
        publish(gateway.clone(), listening).await;
    }
}

async fn publish(gateway: Arc<Gateway>, listening: bool) {
    // A failure is tried again at the next beat, and metered calls report the ledger's state.
    aside(false, move || {
        let heartbeat = gateway.heartbeat.lock().clone();
        let _ = heartbeat
            .publish(&*gateway.shared.store)
            .and_then(|()| if listening { gateway.keys.publish() } else { Ok(()) });
    })
    .await;
}
