//! Starts a sidecar, keeps it running, and stops it cleanly.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::sync::Arc;

use anyhow::{Context, ensure};
use futures_util::future::join_all;
use http::HeaderName;

use tokio::sync::Semaphore;

use witgate_gateway::Config;
use witgate_gateway::adapter::{Adapter, Core};
use witgate_runtime::Requirement::{Holds, Replies, Rewrites};

use crate::Sidecar;
use crate::listener::{Listener, Protocol};

/// Where a sidecar listens, and whom it takes a caller for.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// The address for `/check`.
    pub http: Option<String>,
    /// The address for Envoy's ext_proc.
    pub ext_proc: Option<String>,
    /// The header in which the proxy names the caller. Without one, every caller is `local`.
    pub identity_header: Option<HeaderName>,
    /// Whether an address may be beyond loopback.
    pub allow_unauthenticated: bool,
}

/// Runs a sidecar until a signal ends it. Progress and faults are reported through `tracing`.
pub fn run(config: Config, options: Options) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
    let _entered = runtime.enter();

    let mut places = Vec::new();
    for (protocol, address) in
        [(Protocol::Check, &options.http), (Protocol::ExtProc, &options.ext_proc)]
    {
        let Some(address) = address else { continue };
        let resolved = resolve(address).with_context(|| format!("cannot listen on {address}"))?;
        ensure!(
            resolved.iter().all(|it| it.ip().is_loopback()) || options.allow_unauthenticated,
            "{address} is beyond loopback, and anyone who reaches it could spend any caller's \
             budgets; pass --allow-unauthenticated once only the proxy can"
        );
        places.push((protocol, address, resolved));
    }
    let adapter = match options.http {
        Some(_) => Adapter::new("sidecar --http", &[Holds]),
        None => Adapter::new("sidecar --ext-proc", &[Holds, Replies, Rewrites]),
    };
    let (core, draining) = Core::start_process(config, adapter)?;
    let mut listeners = Vec::new();
    for (protocol, address, resolved) in places {
        let bound = runtime.block_on(Listener::bind(protocol, &resolved));
        listeners.push(bound.with_context(|| format!("cannot listen on {address}"))?);
    }
    let connections = core.limits().connections;
    let sidecar = Arc::new(Sidecar {
        core,
        identity_header: options.identity_header,
        kept: Default::default(),
        streams: Semaphore::new(connections.min(Semaphore::MAX_PERMITS)),
    });
    let serving = listeners.into_iter().map(|listener| listener.serve(&sidecar, &draining));
    runtime.block_on(join_all(serving));
    Ok(())
}

/// Reads `HOST:PORT`. A bare port, or `:PORT`, is on loopback.
fn resolve(address: &str) -> std::io::Result<Vec<SocketAddr>> {
    match address.strip_prefix(':').unwrap_or(address).parse() {
        Ok(port) => Ok(vec![(Ipv4Addr::LOCALHOST, port).into()]),
        Err(_) => address.to_socket_addrs().map(Iterator::collect),
    }
}
