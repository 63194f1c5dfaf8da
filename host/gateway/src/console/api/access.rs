//! Users and grants.

use serde::Deserialize;
use serde_json::{Value, json};
use witgate_auth::{Grant, GrantState, Grants};
use witgate_ledger::now_ms;

use super::{Ask, Problem, Result};
use crate::console::{Role, Users, setup};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Named {
    name: String,
}

impl Ask {
    fn users(&self) -> Users {
        Users::new(self.gateway.shared.store.clone())
    }

    fn grants(&self) -> Grants {
        Grants::new(self.gateway.shared.store.clone())
    }
}

pub(super) fn offer(ask: &Ask) -> Result<Value> {
    Ok(json!({"open": setup::offer(&ask.gateway)?}))
}

pub(super) fn set_up(ask: &Ask) -> Result<Value> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Body {
        code: String,
        name: String,
    }
    let Body { code, name } = ask.body()?;
    let token = setup::redeem(&ask.gateway, &code, &name)?;
    ask.audit("set_up", &[("user", &name)]);
    Ok(json!({"token": token}))
}

pub(super) fn users(ask: &Ask) -> Result<Value> {
    Ok(json!({"users": ask.users().list()?}))
}

pub(super) fn add_user(ask: &Ask) -> Result<Value> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Body {
        name: String,
        role: Role,
    }
    let Body { name, role } = ask.body()?;
    let token = ask.users().add(&name, role)?;
    ask.audit("add_user", &[("user", &name), ("role", &role.to_string())]);
    Ok(json!({"token": token}))
}

pub(super) fn revoke_user(ask: &Ask) -> Result<Value> {
    let Named { name } = ask.body()?;
    if name == ask.by() {
        return Err(Problem::conflict("you cannot revoke yourself; another admin can"));
    }
    ask.users().revoke(&name)?;
    ask.audit("revoke_user", &[("user", &name)]);
    Ok(json!({}))
}

pub(super) fn grants(ask: &Ask) -> Result<Value> {
    let describe = |grant: Grant| {
        let state = match grant.state(now_ms()) {
            GrantState::Active => "active",
            GrantState::Expired => "expired",
            _ => "revoked",
        };
        let Grant { name, servers, created_ms, expires_ms, .. } = grant;
        json!({"name": name, "state": state, "servers": servers, "created_ms": created_ms, "expires_ms": expires_ms})
    };
    Ok(json!({"grants": Value::from_iter(ask.grants().list()?.into_iter().map(describe))}))
}

pub(super) fn create_grant(ask: &Ask) -> Result<Value> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Body {
        name: String,
        servers: Vec<String>,
        expires_seconds: Option<std::num::NonZeroU32>,
    }
    let Body { name, servers, expires_seconds } = ask.body()?;
    if let Some(unknown) = servers.iter().find(|it| *it != "*" && ask.gateway.gate(it).is_none()) {
        return Err(Problem::invalid(format!("no server is named {unknown:?}")));
    }
    let expires = expires_seconds.map(|seconds| now_ms() + 1000 * u64::from(seconds.get()));
    let (_, token) = ask.grants().create(&name, &servers, expires)?;
    ask.audit("create_grant", &[("grant", &name), ("servers", &servers.join(","))]);
    Ok(json!({"token": token}))
}

pub(super) fn rotate_grant(ask: &Ask) -> Result<Value> {
    let Named { name } = ask.body()?;
    let (_, token) = ask.grants().rotate(&name, None)?;
    ask.audit("rotate_grant", &[("grant", &name)]);
    Ok(json!({"token": token}))
}

pub(super) fn revoke_grant(ask: &Ask) -> Result<Value> {
    let Named { name } = ask.body()?;
    ask.grants().revoke(&name)?;
    ask.audit("revoke_grant", &[("grant", &name)]);
    Ok(json!({}))
}
