//! A running gateway: what is in force, and how that changes.

use std::collections::HashMap;
use std::sync::Arc;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use witgate_ledger::{Heartbeat, ServerStatus, Store};

use crate::approvals::Holds;
use crate::audit::{Audit, Line};
use crate::console::{self, Console};
use crate::gate::{Gate, Rules, Shadows, Shared};
use crate::http::{SessionKeys, Sessions};
use crate::record::Recorder;
use crate::reload::Deployment;
use crate::telemetry::Metrics;

pub(crate) struct Gateway {
    pub(crate) shared: Arc<Shared>,
    deployment: ArcSwap<Deployment>,
    gates: ArcSwap<HashMap<String, Arc<Gate>>>,
    /// The server at `/mcp`, under `run`.
    only: Option<String>,
    pub(crate) console: Console,
    pub(crate) sessions: Sessions,
    pub(crate) keys: SessionKeys,
    pub(crate) draining: CancellationToken,
    pub(crate) heartbeat: Mutex<Heartbeat>,
    /// Marked whenever a deployment has been put in force.
    pub(crate) swapped: tokio::sync::watch::Sender<()>,
    /// Asks for the heartbeat to be published now.
    pub(crate) beat: tokio::sync::Notify,
}

impl Gateway {
    pub(crate) fn new(
        deployment: Deployment,
        store: Arc<dyn Store>,
        single: bool,
    ) -> anyhow::Result<Self> {
        let config = &deployment.config;
        let audit = Arc::new(Audit::open(config)?);
        let shared = Shared {
            shadows: Shadows::start(store.clone(), audit.clone())?,
            recorder: Recorder::open(config, &*store)?,
            holds: Arc::new(Holds::new(config, store.clone())),
            store: store.clone(),
            audit,
            metrics: Metrics::new(),
            limits: config.limits,
            deferrals: Default::default(),
            trips: Default::default(),
            turns: Default::default(),
            overdue: CancellationToken::new(),
            anonymous: config.anonymous,
        };
        let gateway = Self {
            shared: Arc::new(shared),
            only: deployment.servers.keys().next().filter(|_| single).cloned(),
            deployment: ArcSwap::from_pointee(deployment),
            gates: ArcSwap::default(),
            console: Console::default(),
            sessions: Sessions::default(),
            keys: SessionKeys::new(store),
            draining: CancellationToken::new(),
            heartbeat: Mutex::new(Heartbeat::new()),
            beat: Default::default(),
            swapped: Default::default(),
        };
        gateway.install(&gateway.deployment(), "start");
        Ok(gateway)
    }

    pub(crate) fn deployment(&self) -> Arc<Deployment> {
        self.deployment.load_full()
    }

    pub(crate) fn gate(&self, server: &str) -> Option<Arc<Gate>> {
        self.gates.load().get(server).cloned()
    }

    /// The one server, under `run` or an adapter.
    pub(crate) fn only(&self) -> Option<Arc<Gate>> {
        self.gate(self.only.as_ref()?)
    }

    /// The name of the server that a path asks for, whether or not there is one.
    pub(crate) fn server_at(&self, path: &str) -> Option<String> {
        match &self.only {
            Some(only) => (path == "/mcp").then(|| only.clone()),
            None => path
                .strip_prefix("/mcp/")
                .filter(|name| crate::config::is_server_name(name))
                .map(Into::into),
        }
    }

    /// Puts a deployment in force. Each call is judged by the old rules or the new, never a mixture.
    pub(crate) fn swap(&self, deployment: Deployment) {
        let deployment = Arc::new(deployment);
        let (old, new) = (&self.deployment.swap(deployment.clone()).config, &deployment.config);
        let fixed = [
            ("listen", old.listen == new.listen),
            ("admin", old.admin == new.admin),
            ("state", old.state == new.state),
            ("audit", old.audit == new.audit),
            ("record", old.record == new.record),
            ("limits", old.limits == new.limits),
        ];
        for (key, _) in fixed.iter().filter(|(_, same)| !same) {
            tracing::warn!("the change to `{key}` takes effect at the next start");
        }
        self.install(&deployment, "swap");
        self.swapped.send_replace(());
        self.shared.metrics.swap();
        tracing::info!("reloaded");
    }

    pub(crate) fn report_failed_reload(&self, why: &str) {
        // Without the lines that quote the file, since settings can hold secrets.
        let quotes = |line: &&str| {
            line.split_once('│').is_some_and(|(number, _)| number.trim().parse::<u32>().is_ok())
        };
        let words = why.lines().filter(|line| !quotes(line)).flat_map(str::split_whitespace);
        let words = words.filter(|word| !word.trim_matches(['│', '┌', '─', '^', '-']).is_empty());
        let summary = &Vec::from_iter(words.take(100)).join(" ");
        self.shared.audit.note(Line::new("reload_failed").text("reason", summary));
        self.console.note_failed_reload(summary);
        self.shared.metrics.failed_reload();
        self.heartbeat.lock().last_error = Some(summary.into());
        self.beat.notify_one();
        tracing::error!("reload failed, keeping the last good policies: {why}");
    }

    fn install(&self, deployment: &Deployment, event: &str) {
        self.shared.holds.webhook.store(deployment.webhook.clone());
        let old = self.gates.load_full();
        let (mut gates, mut changed) = (HashMap::new(), Vec::new());
        for (name, (upstream, rules)) in &deployment.servers {
            let kept = old.get(name).filter(|gate| upstream.continues(&gate.upstream.load()));
            let new =
                || Arc::new(Gate::new(name, self.shared.clone(), upstream.clone(), rules.clone()));
            let gate = kept.cloned().unwrap_or_else(new);
            gate.upstream.store(upstream.clone());
            let before = gate.rules.swap(rules.clone());
            if kept.is_none()
                || !rules.is_same(&before)
                || rules.shadow.policies() != before.shadow.policies()
            {
                changed.push((gate.clone(), kept.is_some() && !rules.is_same(&before)));
            }
            gates.insert(name.clone(), gate);
        }
        self.gates.store(Arc::new(gates.clone()));
        for (name, gate) in old.iter() {
            if gates.get(name).is_none_or(|new| !Arc::ptr_eq(new, gate)) {
                gate.retired.cancel();
            }
        }
        for (gate, announce) in changed {
            self.report_in_force(&gate.name, &gate.rules.load(), event);
            if announce {
                gate.changed.send_replace(());
            }
        }
        console::note_in_force(self);
        let mut heartbeat = self.heartbeat.lock();
        heartbeat.servers = deployment
            .servers
            .iter()
            .map(|(name, (_, rules))| ServerStatus::new(name, rules.status()))
            .collect();
        heartbeat.last_error = None;
        self.beat.notify_one();
    }

    fn report_in_force(&self, server: &str, rules: &Rules, event: &str) {
        let policies = serde_json::Value::from_iter(rules.status().into_iter().map(|policy| {
            let mut entry = serde_json::Map::from_iter([
                ("name".into(), policy.name.into()),
                ("digest".into(), policy.digest.into()),
            ]);
            entry.extend(policy.grant.map(|grant| ("grant".into(), grant.into())));
            entry.extend(policy.shadow.then(|| ("shadow".into(), true.into())));
            entry
        }));
        self.shared.audit.note(Line::new(event).text("server", server).json("policies", policies));
        rules.describe(server).iter().for_each(|line| tracing::info!("{line}"));
    }
}
