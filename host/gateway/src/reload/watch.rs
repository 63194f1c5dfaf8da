//! Notices changes, and puts a new deployment in force or says why not.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use witgate_ledger::Store;

use super::{Deployment, Files, Loader};
use crate::Config;
use crate::gateway::Gateway;

const POLL: Duration = Duration::from_millis(25);
/// How often tags in a registry are looked up, and a load that failed is tried again.
const REFRESH: Duration = Duration::from_secs(60);

/// Where a gateway's configuration comes from.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Source {
    /// A `witgate.toml`, with each server at `/mcp/NAME`.
    File(PathBuf),
    /// One server, from the flags of `run`.
    Flags(Box<Config>),
}

impl Source {
    fn read(&self, files: &mut Files) -> anyhow::Result<Config> {
        match self {
            Self::File(path) => Config::read(path, files),
            Self::Flags(config) => Ok(Config::clone(config)),
        }
    }
}

/// Asks for everything to be read again now.
pub(crate) struct Signal;

pub(crate) struct Reloader {
    source: Source,
    loader: Loader,
    files: Files,
    /// What the last attempt read and how it failed, so that the same outcome is not announced twice.
    outcome: (String, Option<String>),
}

/// Loads a configuration file with its secrets and policies, starting nothing, and describes it.
pub fn check_config(path: &Path) -> anyhow::Result<String> {
    let memory = |config: &Config| config.state().and(Ok(witgate_ledger::open("memory")?));
    let (_, deployment, _) = Reloader::start(Source::File(path.into()), memory)?;
    let lines = deployment.servers.iter().flat_map(|(name, (_, rules))| rules.describe(name));
    Ok(Vec::from_iter(lines).join("\n"))
}

impl Reloader {
    /// Makes the first deployment.
    pub(crate) fn start(
        source: Source,
        open_store: impl FnOnce(&Config) -> anyhow::Result<Arc<dyn Store>>,
    ) -> anyhow::Result<(Self, Deployment, Arc<dyn Store>)> {
        let mut files = Files::default();
        let config = source.read(&mut files)?;
        let store = open_store(&config)?;
        let mut loader = Loader::new(&config.limits, Default::default())?;
        let deployment = Deployment::build(config, None, &mut loader, &store, &mut files)?;
        loader.sweep();
        Ok((
            Self { source, loader, outcome: (files.fingerprint(), None), files },
            deployment,
            store,
        ))
    }

    /// Runs until the sender of `signals` is dropped. Compiling happens here, off the path of calls.
    pub(crate) fn watch(mut self, gateway: &Gateway, signals: &Receiver<Signal>) {
        let mut attempted = Instant::now();
        loop {
            let asked = match signals.recv_timeout(POLL * (1 + self.files.count() as u32 / 100)) {
                Ok(Signal) => true,
                Err(RecvTimeoutError::Timeout) => false,
                Err(RecvTimeoutError::Disconnected) => return,
            };
            let due = attempted.elapsed() > REFRESH
                && (self.outcome.1.is_some() || gateway.deployment().follows_tags());
            if asked || due || self.files.are_stale() {
                self.reload(gateway, asked);
                attempted = Instant::now();
            }
        }
    }

    fn reload(&mut self, gateway: &Gateway, asked: bool) {
        self.files = Files::patient();
        let (last, store) = (gateway.deployment(), &gateway.shared.store);
        let config = self.source.read(&mut self.files);
        let built = config.and_then(|config| {
            Deployment::build(config, Some(&last), &mut self.loader, store, &mut self.files)
        });
        let built = built.map_err(|error| format!("{error:#}"));
        let outcome = (self.files.fingerprint(), built.as_ref().err().cloned());
        if outcome == self.outcome && !asked {
            return;
        }
        self.outcome = outcome;
        match built {
            Ok(deployment) => {
                self.loader.sweep();
                gateway.swap(deployment);
            }
            Err(why) => gateway.report_failed_reload(&why),
        }
    }
}
