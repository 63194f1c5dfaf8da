//! What an embedder can set.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

/// Takes a policy's name and a line that it logged. The line is the guest's text: escape it.
pub type LogSink = Arc<dyn Fn(&str, &str) + Send + Sync>;

/// The limits and services of a [`Runtime`](crate::Runtime).
#[derive(Clone)]
#[non_exhaustive]
pub struct Config {
    /// How long one answer may take, a fresh instance and its `configure` included. Default: 2 s.
    pub time_limit: Duration,
    /// The bytes of memory that one instance may hold. Default: 256 MiB.
    pub memory_limit: usize,
    /// The bytes that a component may have. Default: 64 MiB.
    pub component_limit: usize,
    /// Where machine code is kept between runs. It is ignored if another user could write to it,
    /// and without the feature `cranelift`.
    pub cache_dir: Option<PathBuf>,
    /// Where policies' log lines go, bounded in length and rate. By default they are dropped.
    pub log: Option<LogSink>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            time_limit: Duration::from_secs(2),
            memory_limit: 256 << 20,
            component_limit: 64 << 20,
            cache_dir: None,
            log: None,
        }
    }
}

/// How one component is loaded.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub(crate) name: Option<String>,
    pub(crate) fallback_name: Option<String>,
    pub(crate) settings: Option<String>,
    pub(crate) digest: Option<String>,
}

impl Options {
    /// The operator's name for the policy. Its counters hang on it.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// The name to use if neither the operator nor the policy gives one, such as the file's stem.
    pub fn fallback_name(self, name: impl Into<String>) -> Self {
        Self { fallback_name: Some(name.into()), ..self }
    }

    /// JSON text for the policy's `configure`. Default: `{}`.
    pub fn settings(self, settings: impl Into<String>) -> Self {
        Self { settings: Some(settings.into()), ..self }
    }

    /// The digest to report, where a shared component and its settings stand in for another file.
    pub fn digest(self, digest: impl Into<String>) -> Self {
        Self { digest: Some(digest.into()), ..self }
    }
}
