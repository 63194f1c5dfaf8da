//! The gateway as a Streamable HTTP server, and its admin address.

mod access;
mod adapted;
mod admin;
mod body;
mod bridged;
mod cors;
mod errand;
mod exchange;
mod front;
mod held;
mod keys;
mod listener;
mod proxied;
pub(crate) mod respond;
mod sessions;
pub(crate) mod tls;

pub(crate) use access::Access;
pub(crate) use adapted::{check, guard};
pub(crate) use front::Visit;
pub(crate) use keys::SessionKeys;
pub(crate) use listener::{Role, accept, bind};
pub(crate) use sessions::Sessions;
