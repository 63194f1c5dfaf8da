//! Accepts connections, and drains them at the end.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use http::StatusCode;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_util::task::TaskTracker;

use super::{admin, front, respond};
use crate::config::seconds;
use crate::gateway::Gateway;

/// How many connections past the limit are kept long enough to be told so.
const OVERFLOW: usize = 64;

/// What a listener serves.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Agents,
    Admin,
}

/// Binds `HOST:PORT`. A bare port, or `:PORT`, is on loopback.
pub(crate) async fn bind(address: &str) -> anyhow::Result<TcpListener> {
    let port = address.strip_prefix(':').unwrap_or(address).parse::<u16>();
    let bound = match port {
        Ok(port) => TcpListener::bind(("127.0.0.1", port)).await,
        Err(_) => TcpListener::bind(address).await,
    };
    bound.with_context(|| format!("cannot listen on {address}"))
}

/// Serves until the gateway drains, and then waits for the requests under way. The admin address goes on.
pub(crate) async fn accept(
    listener: TcpListener,
    gateway: Arc<Gateway>,
    role: Role,
    workers: Vec<Handle>,
) {
    let limits = gateway.shared.limits;
    let loopback = listener.local_addr().is_ok_and(|address| address.ip().is_loopback());
    let places = Arc::new(Semaphore::new(limits.connections.min(Semaphore::MAX_PERMITS)));
    let overflow = Arc::new(Semaphore::new(OVERFLOW));
    let connections = TaskTracker::new();
    for worker in workers.iter().cycle() {
        let socket = tokio::select! {
            accepted = listener.accept() => accepted,
            () = gateway.draining.cancelled(), if role == Role::Agents => break,
        };
        let Ok(socket) = socket.and_then(|(socket, _)| socket.into_std()) else {
            // Most likely there are no descriptors left, until some connection ends.
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        let place = places.clone().try_acquire_owned();
        let connection =
            Connection { gateway: gateway.clone(), role, loopback, admitted: place.is_ok() };
        if let Ok(place) = place.or_else(|_| overflow.clone().try_acquire_owned()) {
            let served = async move {
                if let Ok(socket) = TcpStream::from_std(socket) {
                    connection.open(socket).await;
                }
                drop(place);
            };
            connections.spawn_on(served, worker);
        }
    }
    drop(listener);
    connections.close();
    if timeout(seconds(limits.drain_seconds), connections.wait()).await.is_err() {
        tracing::warn!("{} connections were still open after `drain_seconds`", connections.len());
        gateway.shared.overdue.cancel();
        // Long enough to tell their clients so.
        let _ = timeout(Duration::from_secs(2), connections.wait()).await;
    }
}

struct Connection {
    gateway: Arc<Gateway>,
    role: Role,
    loopback: bool,
    /// False if it is past the limit.
    admitted: bool,
}

impl Connection {
    async fn open(self, socket: TcpStream) {
        let _ = socket.set_nodelay(true);
        // Ends the connection of a client that has stopped reading.
        #[cfg(target_os = "linux")]
        let _ = rustix::net::sockopt::set_tcp_user_timeout(
            &socket,
            self.gateway.shared.limits.read_seconds.saturating_mul(1000),
        );
        let tls = self.gateway.deployment().tls.clone().filter(|_| self.role == Role::Agents);
        let Some(tls) = tls else { return self.serve(socket).await };
        if let Ok(Ok(socket)) =
            timeout(seconds(self.gateway.shared.limits.read_seconds), tls.accept(socket)).await
        {
            self.serve(socket).await;
        }
    }

    async fn serve(&self, socket: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) {
        let limits = &self.gateway.shared.limits;
        let service = service_fn(|request| async move {
            Ok::<_, Infallible>(match self.role {
                _ if !self.admitted => {
                    let why = format!(
                        "{} connections are open, which is the limit (`connections`)",
                        limits.connections
                    );
                    respond::error(StatusCode::SERVICE_UNAVAILABLE, None, &why)
                }
                Role::Agents => front::handle(&self.gateway, request, self.loopback).await,
                Role::Admin => Box::pin(admin::handle(&self.gateway, request, self.loopback)).await,
            })
        });
        let mut builder = http1::Builder::new();
        builder
            .timer(TokioTimer::new())
            .header_read_timeout(seconds(limits.read_seconds))
            .keep_alive(self.admitted)
            .writev(false);
        let mut connection =
            std::pin::pin!(builder.serve_connection(TokioIo::new(socket), service));
        // A token of its own, since it is looked at whenever the connection wakes.
        let draining = self.gateway.draining.child_token();
        tokio::select! { biased; _ = &mut connection => return, () = draining.cancelled(), if self.role == Role::Agents => {}
        }
        connection.as_mut().graceful_shutdown();
        let _ = connection.await;
    }
}
