//! A component as machine code, linked to its imports.

use std::sync::Arc;

use wasmtime::StoreContextMut;
use wasmtime::component::{Component, Linker};

use super::bindings::PolicyPre;
use super::cache::Cache;
use super::state::State;
use super::{Sandbox, wasi};
use crate::LoadError;

pub(crate) struct Code {
    pub(super) sandbox: Arc<Sandbox>,
    pub(super) linked: PolicyPre<State>,
}

impl Code {
    pub(crate) fn new(
        sandbox: &Arc<Sandbox>,
        bytes: &[u8],
        digest: &str,
    ) -> Result<Self, LoadError> {
        if !bytes.starts_with(b"\0asm") {
            return Err(LoadError::Invalid(
                "it does not start with WebAssembly's magic number".into(),
            ));
        }
        if bytes.starts_with(b"\0asm\x01\0\0\0") {
            return Err(LoadError::Invalid(
                "it is a core module; `witgate build` makes a component".into(),
            ));
        }
        let cache = sandbox
            .config
            .cache_dir
            .as_ref()
            .and_then(|dir| Cache::open(dir, &sandbox.engine, digest));
        let component = match cache.as_ref().and_then(|cache| cache.read(&sandbox.engine)) {
            Some(component) => component,
            None => {
                let component = Component::from_binary(&sandbox.engine, bytes);
                let component = component.map_err(|error| LoadError::Invalid(explain(&error)))?;
                cache.inspect(|cache| cache.write(&component));
                component
            }
        };
        let linked =
            link(sandbox, &component).map_err(|error| LoadError::WrongWorld(explain(&error)))?;
        Ok(Self { sandbox: sandbox.clone(), linked })
    }
}

fn link(sandbox: &Sandbox, component: &Component) -> wasmtime::Result<PolicyPre<State>> {
    let mut linker = Linker::new(&sandbox.engine);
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
fn explain(error: &wasmtime::Error) -> String {
    witgate_json::printable(super::clip(&format!("{error:#}"), 1024)).into()
}
