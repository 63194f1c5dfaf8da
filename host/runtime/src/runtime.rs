//! Turns bytes into policies.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::sandbox::{Code, Sandbox};
use crate::{Config, LoadError, Options, Policy};

/// Loads policies. Clones share one engine; a process needs only one.
#[derive(Clone)]
pub struct Runtime {
    sandbox: Arc<Sandbox>,
    /// Machine code that some policy is using, by the component's digest.
    in_use: Arc<Mutex<HashMap<String, Weak<Code>>>>,
}

impl Runtime {
    /// Starts the engine, and the thread that keeps its deadlines.
    pub fn new(config: Config) -> Result<Self, LoadError> {
        Ok(Self { sandbox: Arc::new(Sandbox::new(config)?), in_use: Arc::default() })
    }

    /// Compiles, configures and describes a component.
    ///
    /// Compiling can take seconds, so keep this off the path of requests. It is skipped when the
    /// same bytes are in use or in the cache.
    pub fn load(&self, component: &[u8], options: Options) -> Result<Policy, LoadError> {
        let limit = self.sandbox.config.component_limit;
        if component.len() > limit {
            return Err(LoadError::TooLarge(limit));
        }
        let digest = crate::digest(component);
        let known = self.in_use.lock().get(&digest).and_then(Weak::upgrade);
        let code = match known {
            Some(code) => code,
            None => {
                let code = Arc::new(Code::new(&self.sandbox, component, &digest)?);
                let mut in_use = self.in_use.lock();
                in_use.retain(|_, code| code.strong_count() > 0);
                in_use.insert(digest.clone(), Arc::downgrade(&code));
                code
            }
        };
        Policy::start(code, digest, options)
    }
}
