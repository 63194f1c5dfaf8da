//! From files on disk to the rules in force, at start and whenever the files change.

mod deployment;
mod files;
mod loader;
mod watch;

pub(crate) use deployment::Deployment;
pub(crate) use files::Files;
pub use loader::Loader;
pub(crate) use watch::{Reloader, Signal};
pub use watch::{Source, check_config};
