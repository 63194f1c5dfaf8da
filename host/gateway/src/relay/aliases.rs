//! Lets any replica cancel a call that another sent under an alias.

use std::sync::Arc;
use std::time::Duration;

use witgate_json::{Value, canonical};
use witgate_runtime::Requirement;

use super::ids::{self, Key};
use super::{Relay, Shape};
use crate::gate::aside;

/// Only a call that lasts this long is worth a write to the ledger.
const SLOW: Duration = Duration::from_millis(200);
const KEPT_MS: u64 = 3_600_000;

impl Relay {
    fn alias_key(&self, client_id: Value<'_>) -> String {
        self.deferral_key("alias", self.owner.session(), &canonical(client_id))
    }

    /// Leaves a request's alias in the ledger if it turns out to be slow.
    pub(crate) fn share_alias(self: &Arc<Self>, server_id: &str) {
        let in_session = matches!(self.shape, Shape::Proxied(Some(_)));
        let Some(client_id) = ids::client_id(Value::trusted(server_id)).filter(|_| in_session)
        else {
            return;
        };
        let (relay, alias) = (self.clone(), server_id.to_owned());
        tokio::spawn(async move {
            tokio::time::sleep(SLOW).await;
            if relay.table.lock().pending.contains_key(&Key::of(&alias)) {
                let (store, key) =
                    (relay.gate.shared.store.clone(), relay.alias_key(Value::trusted(&client_id)));
                aside(false, move || store.put_record(&key, &alias, Some(KEPT_MS), false)).await;
            }
        });
    }

    /// The alias of a request that is not waiting here.
    pub(super) async fn alias_elsewhere(&self, client_id: Value<'_>) -> Option<String> {
        let reviewed =
            self.gate.rules.load().guard(self.owner.grant()).chain.requires(Requirement::Replies);
        let here = self
            .table
            .lock()
            .pending
            .values()
            .any(|pending| witgate_json::same(Value::trusted(&pending.client_id), client_id));
        if here || !reviewed || !matches!(self.shape, Shape::Proxied(Some(_))) {
            return None;
        }
        for wait in [Duration::ZERO, SLOW * 2, SLOW * 4] {
            tokio::time::sleep(wait).await;
            let (store, key) = (self.gate.shared.store.clone(), self.alias_key(client_id));
            if let Some(alias) = aside(false, move || store.get_record(&key)).await?.ok()? {
                return ids::client_id(witgate_json::parse(&alias).ok()?).and(Some(alias));
            }
        }
        None
    }
}
