//! For an adapter that is a process of its own.

use anyhow::Context;
use tokio_util::sync::CancellationToken;

use super::{Adapter, Core};
use crate::Config;
use crate::signals::Signals;

impl Core {
    /// As [`Core::start`], with the gateway's signals and room for its connections. The token is
    /// cancelled when it is time to drain.
    pub fn start_process(
        config: Config,
        adapter: Adapter,
    ) -> anyhow::Result<(Self, CancellationToken)> {
        // Caught before anything is printed, since a script may signal as soon as it reads a line.
        let signals = Signals::catch()?;
        let core = Self::start(config, adapter)?;
        let (gateway, background) = (&core.0.gateway, core.0.background.as_ref());
        signals.obey(gateway.clone(), background.context("nothing reloads")?.reload.clone())?;
        crate::start::allow_descriptors(core.limits());
        let draining = gateway.draining.clone();
        Ok((core, draining))
    }
}
