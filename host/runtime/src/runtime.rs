//! Turns bytes into policies.

use std::sync::Arc;

#[cfg(feature = "cranelift")]
use crate::sandbox::Code;
use crate::sandbox::{Precompiled, Sandbox};
use crate::{Config, LoadError, Options, Policy};

/// Loads policies. Clones share one engine; a process needs only one.
///
/// A thread keeps its deadlines, and sleeps while no policy runs. Threads do not survive `fork`,
/// so a child process must make a runtime of its own.
#[derive(Clone)]
pub struct Runtime {
    sandbox: Arc<Sandbox>,
    #[cfg(feature = "cranelift")]
    in_use: Arc<InUse>,
}

/// Machine code that some policy is using, by the component's digest. Precompiled code never
/// enters it, or a file could pass itself off as a component that is loaded later.
#[cfg(feature = "cranelift")]
type InUse = parking_lot::Mutex<std::collections::HashMap<String, std::sync::Weak<Code>>>;

impl Runtime {
    /// Starts the engine.
    pub fn new(config: Config) -> Result<Self, LoadError> {
        Ok(Self {
            sandbox: Arc::new(Sandbox::new(config)?),
            #[cfg(feature = "cranelift")]
            in_use: Arc::default(),
        })
    }

    /// Compiles, configures and describes a component, which need not be trusted.
    ///
    /// Compiling can take seconds, so keep this off the path of requests. It is skipped when the
    /// same bytes are in use or in the cache. It needs the feature `cranelift`.
    #[cfg(feature = "cranelift")]
    pub fn load(&self, component: &[u8], options: Options) -> Result<Policy, LoadError> {
        let limit = self.sandbox.config.component_limit;
        if component.len() > limit {
            return Err(LoadError::TooLarge(limit));
        }
        let digest = crate::digest(component);
        let known = self.in_use.lock().get(&digest).and_then(std::sync::Weak::upgrade);
        let code = match known {
            Some(code) => code,
            None => {
                let code = Arc::new(Code::compile(&self.sandbox, component, &digest)?);
                let mut in_use = self.in_use.lock();
                in_use.retain(|_, code| code.strong_count() > 0);
                in_use.insert(digest.clone(), Arc::downgrade(&code));
                code
            }
        };
        Policy::start(code, digest, options)
    }

    /// Configures and describes a policy from `witgate compile --precompile`. Its digest is that of
    /// the component that it was made from.
    ///
    /// A file that is damaged, or was made by another version or for another kind of machine, is
    /// refused.
    ///
    /// # Safety
    ///
    /// The file is machine code, and the sandbox was compiled into it. Whoever can write such a
    /// file can run anything in this process, and no check here can tell. It must come from your
    /// own run of `precompile`, by a way that you would trust with the program itself. The
    /// component that went into that run need not be trusted.
    ///
    /// ```
    /// # use witgate_runtime::{Config, Options, Runtime};
    /// # let component = witgate_compiler::compile(b"version: 1\ndefault: deny", "")?.component();
    /// let code = witgate_runtime::precompile(&component)?;
    ///
    /// let runtime = Runtime::new(Config::default())?;
    /// // SAFETY: `precompile` made these bytes just now.
    /// let policy = unsafe { runtime.load_precompiled(&code, Options::default()) }?;
    /// assert_eq!(policy.digest(), witgate_runtime::digest(&component));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[allow(unsafe_code)]
    pub unsafe fn load_precompiled(
        &self,
        file: &[u8],
        options: Options,
    ) -> Result<Policy, LoadError> {
        let file = Precompiled::read(file)?;
        // SAFETY: the caller vouches for the file.
        let code = unsafe { file.link(&self.sandbox) }?;
        Policy::start(Arc::new(code), file.digest.into(), options)
    }
}
