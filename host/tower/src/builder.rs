//! Sets up a layer.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, ensure};
use http::request::Parts;
use witgate_auth::Secret;
use witgate_gateway::adapter::{Adapter, Core};
use witgate_gateway::{Config, ServerConfig};
use witgate_runtime::{Caller, Requirement};

use crate::identity::Identify;
use crate::{GuardLayer, Identity, PolicySource};

/// The layer sees only the client's own requests, so it cannot ask for definitions.
const GIVES: [Requirement; 3] = [Requirement::Rewrites, Requirement::Replies, Requirement::Holds];

/// The options of a [`GuardLayer`]. Their defaults are those of `witgate run`.
#[must_use]
pub struct Builder {
    server: String,
    policies: Vec<PolicySource>,
    shadow: Vec<PolicySource>,
    tools_only: bool,
    limits: Vec<String>,
    identify: Identify,
    config: Config,
}

impl GuardLayer {
    /// Starts on a layer for the server of this name, on which budgets hang.
    pub fn builder(server: impl Into<String>) -> Builder {
        Builder {
            server: server.into(),
            policies: Vec::new(),
            shadow: Vec::new(),
            tools_only: false,
            limits: Vec::new(),
            identify: Arc::new(|_| Some(Identity::new(Caller::LOCAL))),
            config: Config::default(),
        }
    }
}

impl Builder {
    /// Adds a policy to the chain.
    pub fn policy(mut self, policy: impl Into<PolicySource>) -> Self {
        self.policies.push(policy.into());
        self
    }

    /// Adds a candidate policy, whose verdicts are only logged.
    pub fn shadow(mut self, policy: impl Into<PolicySource>) -> Self {
        self.shadow.push(policy.into());
        self
    }

    /// Says who made each request, such as from an extension that an outer layer set. A request
    /// for which it gives `None` gets 401. Without this, every caller is the grant `local`.
    pub fn caller(
        self,
        identify: impl Fn(&Parts) -> Option<Identity> + Send + Sync + 'static,
    ) -> Self {
        Self { identify: Arc::new(identify), ..self }
    }

    /// Where counters and approvals live: a SQLite file, a `redis://` URL or `memory`.
    pub fn state(mut self, location: impl Into<String>) -> Self {
        self.config.state = Some(Secret::literal(location));
        self
    }

    /// The audit log, or `off`.
    pub fn audit(mut self, path: impl Into<PathBuf>) -> Self {
        self.config.audit = Some(path.into());
        self
    }

    /// Records calls, arguments included, for `witgate replay`.
    pub fn record(mut self, path: impl Into<PathBuf>) -> Self {
        self.config.record = Some(path.into());
        self
    }

    /// Serves the console, health checks and metrics on this address.
    pub fn admin(mut self, address: impl Into<String>) -> Self {
        self.config.admin = Some(address.into());
        self
    }

    /// Adds a public key whose signature admits an `oci://` policy.
    pub fn trust(mut self, key: impl Into<PathBuf>) -> Self {
        self.config.trust.push(key.into());
        self
    }

    /// Whether to refuse resources, prompts and unknown methods, which otherwise pass unjudged.
    pub fn tools_only(self, tools_only: bool) -> Self {
        Self { tools_only, ..self }
    }

    /// Changes one of the keys under `[limits]` in `witgate.toml`, such as `hold_seconds`.
    pub fn limit(mut self, key: &str, value: u64) -> Self {
        self.limits.push(format!("{key}={value}"));
        self
    }

    /// Loads the policies, and opens the ledger and the logs. This blocks, for seconds if a module
    /// must be compiled.
    pub fn build(self) -> Result<GuardLayer, BuildError> {
        let identify = self.identify.clone();
        let core = self
            .config()
            .and_then(|config| Core::start(config, Adapter::new("the tower layer", &GIVES)));
        Ok(GuardLayer { core: core.map_err(|error| BuildError(format!("{error:#}")))?, identify })
    }

    fn config(self) -> anyhow::Result<Config> {
        let Self { server: name, policies, shadow, tools_only, limits, mut config, .. } = self;
        let is_printable = !name.is_empty() && witgate_json::printable(&name) == name;
        ensure!(is_printable, "{name:?} cannot name a server: use printable text");
        ensure!(!policies.is_empty(), "the layer needs a policy");
        let references = |sources: Vec<PolicySource>| {
            sources.into_iter().map(PolicySource::into_reference).collect::<Result<_, _>>()
        };
        let mut server = ServerConfig::default();
        (server.policies, server.shadow) = (references(policies)?, references(shadow)?);
        server.tools_only = tools_only;
        config.servers.insert(name, server);
        limits.iter().try_for_each(|limit| config.limits.set(limit)).context("a limit is wrong")?;
        Ok(config)
    }
}

/// Why a layer could not start, such as a policy's faults with their lines.
pub struct BuildError(String);

impl fmt::Display for BuildError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// The same as `Display`, so that it stays readable when `main` returns it.
impl fmt::Debug for BuildError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for BuildError {}
