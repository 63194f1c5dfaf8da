//! A component as machine code, linked to its imports.

use std::sync::Arc;

use wasmtime::StoreContextMut;
use wasmtime::component::{Component, Linker};

use super::bindings::PolicyPre;
use super::state::State;
use super::{Sandbox, wasi};
use crate::LoadError;

pub(crate) struct Code {
    pub(super) sandbox: Arc<Sandbox>,
    pub(super) linked: PolicyPre<State>,
}

impl Code {
    pub(super) fn new(sandbox: &Arc<Sandbox>, component: &Component) -> Result<Self, LoadError> {
        Ok(Self { sandbox: sandbox.clone(), linked: link(component)? })
    }
}

/// Fails unless the component is a policy.
pub(super) fn link(component: &Component) -> Result<PolicyPre<State>, LoadError> {
    try_link(component).map_err(|error| LoadError::WrongWorld(explain(&error)))
}

fn try_link(component: &Component) -> wasmtime::Result<PolicyPre<State>> {
    let mut linker = Linker::new(component.engine());
    linker.instance("witgate:policy/log@1.0.0")?.func_wrap(
        "write",
        |mut store: StoreContextMut<'_, State>, (line,): (String,)| {
            store.data_mut().log(&line);
            Ok(())
        },
    )?;
    wasi::define(&mut linker, component)?;
    PolicyPre::new(linker.instantiate_pre(component)?)
}

/// These errors quote names from the component.
pub(super) fn explain(error: &wasmtime::Error) -> String {
    witgate_json::printable(super::clip(&format!("{error:#}"), 1024)).into()
}
