//! The instances of one policy, fresh or warm.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use parking_lot::Mutex;
use wasmtime::Store;

use super::bindings::Policy as Exports;
use super::engine::SLOTS;
use super::log::{LINE_LIMIT, Log};
use super::state::State;
use super::{Code, clip, wit};
use crate::error::Fault;

/// How many instances one policy keeps warm.
const WARM_LIMIT: usize = 32;
/// Memory never shrinks, so an instance that grew by more than this is dropped.
const GROWTH_LIMIT: usize = 8 << 20;

pub(crate) struct Guest {
    code: Arc<Code>,
    settings: String,
    log: Arc<Log>,
    reusable: bool,
    #[allow(clippy::vec_box, reason = "an instance is large, and moves twice for each call")]
    warm: Mutex<Vec<Box<Instance>>>,
}

struct Instance {
    store: Store<State>,
    exports: Exports,
    configured_size: usize,
}

impl Guest {
    pub(crate) fn new(code: Arc<Code>, settings: String, name: &str) -> Self {
        let log = Arc::new(Log::new(name, code.sandbox.config.log.clone()));
        Self { code, settings, log, reusable: false, warm: Mutex::default() }
    }

    /// Takes on what `describe` said.
    pub(crate) fn settle_in(&mut self, name: &str, reusable: bool) {
        self.log = Arc::new(Log::new(name, self.code.sandbox.config.log.clone()));
        self.reusable = reusable;
    }

    pub(crate) fn log(&self, line: &str) {
        self.log.write(line);
    }

    /// Calls one export, within the limits. An instance that fails is never used again.
    pub(crate) fn run<T>(
        &self,
        export: impl FnOnce(&wit::Guest, &mut Store<State>) -> wasmtime::Result<T>,
    ) -> Result<T, Fault> {
        let sandbox = &self.code.sandbox;
        let warm = if self.reusable { self.warm.lock().pop() } else { None };
        let mut instance = match warm {
            Some(mut instance) => {
                sandbox.warm.fetch_sub(1, Ordering::Relaxed);
                sandbox.clock.arm(&mut instance.store);
                instance.store.data_mut().panic = None;
                instance
            }
            None => self.instantiate()?,
        };
        let answer = export(instance.exports.witgate_policy_judge(), &mut instance.store);
        let answer =
            answer.map_err(|error| instance.store.data_mut().fault(&error, &sandbox.config))?;
        if self.reusable && instance.store.data().memory <= instance.configured_size + GROWTH_LIMIT
        {
            let mut warm = self.warm.lock();
            // Half of the slots stay free for calls, however many policies are loaded.
            if warm.len() < WARM_LIMIT && sandbox.warm.load(Ordering::Relaxed) < SLOTS as usize / 2
            {
                sandbox.warm.fetch_add(1, Ordering::Relaxed);
                warm.push(instance);
            }
        }
        Ok(answer)
    }

    fn instantiate(&self) -> Result<Box<Instance>, Fault> {
        let sandbox = &self.code.sandbox;
        let mut store =
            Store::new(&sandbox.engine, State::new(self.log.clone(), sandbox.config.memory_limit));
        store.limiter(|state| state);
        // Armed first: a start function is guest code too.
        sandbox.clock.arm(&mut store);
        let started = self.code.linked.instantiate(&mut store).and_then(|exports| {
            let configured =
                exports.witgate_policy_judge().call_configure(&mut store, &self.settings)?;
            Ok((exports, configured))
        });
        match started {
            Ok((exports, Ok(()))) => {
                Ok(Box::new(Instance { configured_size: store.data().memory, store, exports }))
            }
            Ok((_, Err(reason))) => Err(Fault::Settings(clip(&reason, LINE_LIMIT).into())),
            Err(error) => Err(store.data_mut().fault(&error, &sandbox.config)),
        }
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        self.code.sandbox.warm.fetch_sub(self.warm.get_mut().len(), Ordering::Relaxed);
    }
}
