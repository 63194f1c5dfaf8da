//! Everything that one version of the configuration puts in force.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use anyhow::{Context, ensure};
use witgate_auth::{Authenticator, OidcConfig};
use witgate_ledger::Store;
use witgate_runtime::Chain;

use super::loader::Loaded;
use super::{Files, Loader};
use crate::approvals::Webhook;
use crate::config::{FILE_LIMIT, seconds};
use crate::gate::{Guard, Rules};
use crate::http::{Access, tls};
use crate::upstream::Upstream;
use crate::{Config, Endpoint, Lock, PolicyRef, ServerConfig};

/// A configuration with every file read and every policy loaded. Making one changes nothing.
pub(crate) struct Deployment {
    pub(crate) config: Config,
    pub(crate) servers: BTreeMap<String, (Arc<Upstream>, Arc<Rules>)>,
    pub(crate) policies: HashMap<PolicyRef, Loaded>,
    pub(crate) access: Access,
    /// `None` when no token is ever looked at.
    pub(crate) authenticator: Option<Arc<Authenticator>>,
    pub(crate) webhook: Option<Arc<Webhook>>,
    pub(crate) tls: Option<tokio_rustls::TlsAcceptor>,
}

impl Deployment {
    /// What is unchanged since `last` is shared with it, so that its connections and caches live on.
    pub(super) fn build(
        config: Config,
        last: Option<&Self>,
        loader: &mut Loader,
        store: &Arc<dyn Store>,
        files: &mut Files,
    ) -> anyhow::Result<Self> {
        ensure!(
            !config.servers.is_empty(),
            "no server is configured; add a table such as [servers.files]"
        );
        let keys: Vec<_> = config.trust.iter().map(|key| config.base.join(key)).collect();
        keys.iter().for_each(|key| files.watch(Some(key.clone())));
        loader.trust = witgate_oci::Trust::from_key_files(&keys)?;

        let mut builder = Builder { config: &config, loader, files, known: HashMap::new() };
        let mut servers = BTreeMap::new();
        for (name, server) in &config.servers {
            let last = last.and_then(|last| last.servers.get(name)).map(|(upstream, _)| upstream);
            let built = builder
                .upstream(name, server, last, store)
                .and_then(|upstream| Ok((upstream, Arc::new(builder.rules(name, server)?))));
            let only = server.inherit_env || config.adapter.is_some();
            servers.insert(
                name.clone(),
                if only { built? } else { built.with_context(|| format!("server {name}"))? },
            );
        }

        let policies = builder.known.into_iter().map(|(it, loaded)| (it.clone(), loaded)).collect();
        let authenticator = match last.filter(|last| last.config.oidc == config.oidc) {
            _ if config.anonymous => None,
            Some(last) => last.authenticator.clone(),
            None => Some(Arc::new(authenticator(&config, config.oidc.clone(), store)?)),
        };
        let webhook = config.webhook.as_ref().map(|hook| Webhook::new(hook, &config.base, files));
        let webhook = webhook.transpose().context("webhook")?.map(Arc::new);
        let tls = config.tls.as_ref().map(|pair| {
            let mut read = |path| files.read(&config.base.join(path), FILE_LIMIT);
            tls::acceptor(&read(&pair.cert)?, &read(&pair.key)?)
        });
        Ok(Self {
            servers,
            policies,
            access: Access::new(&config)?,
            authenticator,
            webhook,
            tls: tls.transpose()?,
            config,
        })
    }

    /// Whether a policy comes from a tag in a registry, which can move.
    pub(super) fn follows_tags(&self) -> bool {
        let own = self
            .config
            .servers
            .values()
            .flat_map(|server| server.policies.iter().chain(&server.shadow));
        let grants = self.config.grants.values();
        let mut all = own.chain(
            grants.flat_map(|grant| grant.policies.iter().chain(grant.servers.values().flatten())),
        );
        all.any(|policy| {
            witgate_oci::is_reference(&policy.path) && !witgate_oci::is_pinned(&policy.path)
        })
    }
}

fn authenticator(
    config: &Config,
    oidc: Option<OidcConfig>,
    store: &Arc<dyn Store>,
) -> anyhow::Result<Authenticator> {
    let oidc = oidc.map(|oidc| oidc.relative_to(&config.base));
    oidc.as_ref().map(OidcConfig::validate).transpose().context("oidc")?;
    Ok(Authenticator::new(store.clone(), oidc)?)
}

struct Builder<'a> {
    config: &'a Config,
    loader: &'a Loader,
    files: &'a mut Files,
    /// A policy that many chains name is read once, so that they all get the same version.
    known: HashMap<&'a PolicyRef, Loaded>,
}

impl<'a> Builder<'a> {
    fn upstream(
        &mut self,
        name: &str,
        server: &ServerConfig,
        last: Option<&Arc<Upstream>>,
        store: &Arc<dyn Store>,
    ) -> anyhow::Result<Arc<Upstream>> {
        let base = &self.config.base;
        let endpoint = match self.config.adapter {
            Some(_) => Endpoint::lent(),
            None => server.endpoint(base, self.files)?,
        };
        let secret = server.oauth.as_ref().and_then(|oauth| oauth.client_secret_file(base));
        let secret = secret.map(|path| self.files.read(&path, FILE_LIMIT)).transpose()?;
        let recipe = (endpoint, server.oauth.clone(), secret);
        match last.filter(|last| last.recipe == recipe) {
            Some(last) => Ok(last.clone()),
            None => Ok(Arc::new(Upstream::configured(name, recipe, self.config, store)?)),
        }
    }

    fn rules(&mut self, name: &str, server: &'a ServerConfig) -> anyhow::Result<Rules> {
        let mut grants = HashMap::new();
        for (grant, extra) in &self.config.grants {
            let policies = server
                .policies
                .iter()
                .chain(&extra.policies)
                .chain(extra.servers.get(name).into_iter().flatten());
            grants.insert(
                grant.clone(),
                self.guard(policies).with_context(|| format!("grant {grant}"))?,
            );
        }
        let lock = server.lock.as_ref().map(|path| {
            let lock = Lock::parse(&self.files.read(&self.config.base.join(path), FILE_LIMIT)?);
            lock.with_context(|| path.display().to_string())
        });
        // An adapter cannot list again, so it keeps what it last saw pass.
        let recheck = if self.config.adapter.is_some() { u32::MAX } else { 60 };
        Ok(Rules {
            lock: lock.transpose()?,
            everyone: self.guard(server.policies.iter())?,
            grants,
            shadow: self.guard(server.shadow.iter())?.chain.into_shadow(),
            recheck: seconds(server.recheck_seconds.unwrap_or(recheck)),
            tools_only: server.tools_only,
        })
    }

    fn guard(&mut self, policies: impl Iterator<Item = &'a PolicyRef>) -> anyhow::Result<Guard> {
        let mut chain = Vec::new();
        for policy in policies {
            let known = self.known.get(policy).cloned();
            let loaded = known
                .map_or_else(|| self.loader.load_in(policy, &self.config.base, self.files), Ok)?;
            self.config.adapter.iter().try_for_each(|adapter| adapter.admit(&loaded.policy))?;
            self.known.insert(policy, loaded.clone());
            chain.push(loaded);
        }
        let documents = chain.iter().all(|loaded| loaded.document);
        Ok(Guard::new(Chain::new(chain.into_iter().map(|loaded| loaded.policy))?, documents))
    }
}
