//! Idle connections to one server, each kept by the worker that opened it.

use std::io::ErrorKind;
use std::sync::{Arc, Weak};
use std::time::Instant;

use bytes::BytesMut;
use parking_lot::Mutex;

use super::connection::Connection;
use super::endpoint::IDLE_TIMEOUT;

#[derive(Clone, Default)]
pub(super) struct Pool(Arc<Mutex<Idle>>);

#[derive(Default)]
struct Idle {
    /// The longest idle first.
    connections: Vec<(Connection, Instant)>,
    is_tended: bool,
}

/// Anything to read on an idle connection is its end, or a reply that no one asked for.
fn is_usable((connection, since): &(Connection, Instant)) -> bool {
    let read = connection.socket.try_read(&mut [0]);
    read.is_err_and(|error| error.kind() == ErrorKind::WouldBlock) && since.elapsed() < IDLE_TIMEOUT
}

impl Pool {
    pub(super) fn take(&self) -> Option<Connection> {
        let idle = &mut self.0.lock().connections;
        std::iter::from_fn(|| idle.pop()).find(is_usable).map(|(connection, _)| connection)
    }

    /// Keeps a connection whose response has ended, unless the server wrote past that end.
    pub(super) fn keep(&self, mut connection: Connection) {
        if !connection.buffer.is_empty() {
            return;
        }
        if connection.buffer.capacity() > 16 << 10 {
            connection.buffer = BytesMut::new();
        }
        let mut idle = self.0.lock();
        idle.connections.push((connection, Instant::now()));
        if !std::mem::replace(&mut idle.is_tended, true) {
            tokio::spawn(tend(Arc::downgrade(&self.0)));
        }
    }
}

/// Closes the connections that are of no more use, until none is left.
async fn tend(idle: Weak<Mutex<Idle>>) -> Option<()> {
    loop {
        tokio::time::sleep(IDLE_TIMEOUT / 4).await;
        let idle = idle.upgrade()?;
        let mut idle = idle.lock();
        idle.connections.retain(is_usable);
        idle.is_tended = !idle.connections.is_empty();
        idle.is_tended.then_some(())?;
    }
}
