//! Accepts the proxy's connections, and drains them at the end.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::answer::Problem;
use crate::{Sidecar, check, ext_proc};

/// How many connections past the limit are kept long enough to be told so, and for how long.
const OVERFLOW: (usize, Duration) = (64, Duration::from_secs(2));
/// Far more than one stream may leave unread, so that it cannot stall the others.
const CONNECTION_WINDOW: u32 = 64 << 20;

#[derive(Clone, Copy)]
pub(crate) enum Protocol {
    Check,
    ExtProc,
}

pub(crate) struct Listener {
    protocol: Protocol,
    socket: TcpListener,
    address: SocketAddr,
}

impl Listener {
    pub(crate) async fn bind(protocol: Protocol, choices: &[SocketAddr]) -> std::io::Result<Self> {
        let socket = TcpListener::bind(choices).await?;
        Ok(Self { protocol, address: socket.local_addr()?, socket })
    }

    /// Serves until `draining`, and then waits for the requests under way.
    pub(crate) async fn serve(self, sidecar: &Arc<Sidecar>, draining: &CancellationToken) {
        let Self { protocol, socket, address } = self;
        match protocol {
            Protocol::Check => tracing::info!("listening on http://{address}/check"),
            Protocol::ExtProc => tracing::info!("ext_proc on {address}"),
        }
        let limits = sidecar.core.limits();
        let places = Arc::new(Semaphore::new(limits.connections.min(Semaphore::MAX_PERMITS)));
        let (overflow, connections) = (Arc::new(Semaphore::new(OVERFLOW.0)), TaskTracker::new());
        while let Some(accepted) = draining.run_until_cancelled(socket.accept()).await {
            let Ok((peer, _)) = accepted else {
                // Most likely there are no descriptors left, until some connection ends.
                sleep(Duration::from_millis(50)).await;
                continue;
            };
            let _ = peer.set_nodelay(true);
            let place = places.clone().try_acquire_owned();
            let admitted = place.is_ok();
            let Ok(place) = place.or_else(|_| overflow.clone().try_acquire_owned()) else {
                continue;
            };
            let connection =
                Connection { sidecar: sidecar.clone(), draining: draining.clone(), admitted };
            connections.spawn(async move {
                let served = async {
                    match protocol {
                        Protocol::Check => connection.check(peer).await,
                        Protocol::ExtProc => connection.ext_proc(peer).await,
                    }
                };
                tokio::select! {
                    () = served => {}
                    () = sleep(OVERFLOW.1), if !admitted => {}
                }
                drop(place);
            });
        }
        drop(socket);
        connections.close();
        if timeout(seconds(limits.drain_seconds), connections.wait()).await.is_err() {
            let open = connections.len();
            tracing::warn!("{open} connections were still open after `drain_seconds`");
        }
    }
}

struct Connection {
    sidecar: Arc<Sidecar>,
    draining: CancellationToken,
    /// False if it is past the limit.
    admitted: bool,
}

impl Connection {
    async fn check(&self, peer: TcpStream) {
        let limits = self.sidecar.core.limits();
        let service = service_fn(|request| async {
            Ok::<_, Infallible>(match self.admitted {
                true => check::serve(&self.sidecar, request).await,
                false => check::refuse(Problem::busy(limits).into()),
            })
        });
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).keep_alive(self.admitted);
        builder.header_read_timeout(seconds(limits.read_seconds));
        let mut connection = pin!(builder.serve_connection(TokioIo::new(peer), service));
        if self.draining.run_until_cancelled(&mut connection).await.is_none() {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    }

    async fn ext_proc(&self, peer: TcpStream) {
        let limits = self.sidecar.core.limits();
        // hyper would wait for the preface without end.
        if timeout(seconds(limits.read_seconds), peer.readable()).await.is_err() {
            return;
        }
        let service = service_fn(|request| {
            let response = ext_proc::serve(self.sidecar.clone(), request, self.admitted);
            async { Ok::<_, Infallible>(response) }
        });
        let mut builder = http2::Builder::new(TokioExecutor::new());
        builder.timer(TokioTimer::new()).keep_alive_interval(seconds(limits.read_seconds));
        builder.initial_connection_window_size(CONNECTION_WINDOW);
        // Envoy resets a stream for each client that leaves, which is no reason to end the others.
        builder.max_pending_accept_reset_streams(limits.connections);
        let mut connection = pin!(builder.serve_connection(TokioIo::new(peer), service));
        if self.draining.run_until_cancelled(&mut connection).await.is_none() {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    }
}

fn seconds(count: u32) -> Duration {
    Duration::from_secs(count.into())
}
