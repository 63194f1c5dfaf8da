//! Signals, on a thread of their own, so that they work while an event loop is stuck.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::Sender;

use tokio::runtime::Runtime;
use tokio::signal::unix::{self, SignalKind};

use crate::gateway::Gateway;
use crate::reload::Signal;

pub(crate) struct Signals {
    runtime: Runtime,
    hangup: unix::Signal,
    terminate: unix::Signal,
    interrupt: unix::Signal,
}

impl Signals {
    pub(crate) fn catch() -> io::Result<Self> {
        let runtime = crate::workers::event_loop()?;
        let catch = |kind| runtime.block_on(async { unix::signal(kind) });
        // A file at its size limit then fails the write, and does not end the process.
        drop(catch(SignalKind::from_raw(libc::SIGXFSZ))?);
        Ok(Self {
            hangup: catch(SignalKind::hangup())?,
            terminate: catch(SignalKind::terminate())?,
            interrupt: catch(SignalKind::interrupt())?,
            runtime,
        })
    }

    /// SIGHUP reloads. SIGTERM and SIGINT drain, and a second one exits at once.
    pub(crate) fn obey(self, gateway: Arc<Gateway>, reload: Sender<Signal>) -> io::Result<()> {
        let Self { runtime, mut hangup, mut terminate, mut interrupt } = self;
        let obey = async move {
            loop {
                tokio::select! {
                    _ = hangup.recv() => {
                        let _ = reload.send(Signal);
                        continue;
                    }
                    _ = terminate.recv() => {}
                    _ = interrupt.recv() => {}
                }
                if gateway.draining.is_cancelled() {
                    crate::stdio::restore();
                    std::process::exit(1);
                }
                tracing::info!("draining");
                gateway.draining.cancel();
            }
        };
        let thread = std::thread::Builder::new().name("witgate-signals".into());
        thread.spawn(move || runtime.block_on(obey)).map(drop)
    }
}
