//! Turns a component into machine code, for now or for later.

use std::sync::Arc;

use wasmtime::Engine;
use wasmtime::component::Component;

use super::cache::Cache;
use super::code::{explain, link};
use super::{Code, Precompiled, Sandbox, engine};
use crate::{Config, LoadError};

impl Code {
    /// Takes the machine code from the cache if it is there.
    pub(crate) fn compile(
        sandbox: &Arc<Sandbox>,
        bytes: &[u8],
        digest: &str,
    ) -> Result<Self, LoadError> {
        let Sandbox { engine, config, .. } = &**sandbox;
        let cache = config.cache_dir.as_ref().and_then(|dir| Cache::open(dir, engine, digest));
        let component = match cache.as_ref().and_then(|cache| cache.read(engine)) {
            Some(component) => component,
            None => {
                let component = compile(engine, bytes)?;
                cache.inspect(|cache| cache.write(&component));
                component
            }
        };
        Self::new(sandbox, &component)
    }
}

/// Compiles a component ahead of time, for [`Runtime::load_precompiled`](crate::Runtime::load_precompiled).
///
/// The result runs on every processor of this architecture, under this operating system and this
/// version of the crate. `witgate compile --precompile` writes the same.
pub fn precompile(component: &[u8]) -> Result<Vec<u8>, LoadError> {
    let limit = Config::default().component_limit;
    if component.len() > limit {
        return Err(LoadError::TooLarge(limit));
    }
    let broken = |error| LoadError::Engine(explain(&error));
    let mut settings = engine::settings();
    // Naming the target keeps this processor's own extensions out of the code.
    settings.target(&target_lexicon::HOST.to_string()).map_err(broken)?;
    let compiled = compile(&Engine::new(&settings).map_err(broken)?, component)?;
    link(&compiled)?;
    Ok(Precompiled::write(&crate::digest(component), &compiled.serialize().map_err(broken)?))
}

fn compile(engine: &Engine, bytes: &[u8]) -> Result<Component, LoadError> {
    let why = if bytes.starts_with(Precompiled::MAGIC) {
        "it is precompiled machine code, which only `Runtime::load_precompiled` takes"
    } else if !bytes.starts_with(b"\0asm") {
        "it does not start with WebAssembly's magic number"
    } else if bytes.starts_with(b"\0asm\x01\0\0\0") {
        "it is a core module; `witgate build` makes a component"
    } else {
        return Component::from_binary(engine, bytes)
            .map_err(|error| LoadError::Invalid(explain(&error)));
    };
    Err(LoadError::Invalid(why.into()))
}
