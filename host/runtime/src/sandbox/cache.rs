//! Machine code on disk. Any failure here only means compiling again.
//!
//! An entry is a checksum and then the code. The checksum also covers the entry's name, which
//! comes from the format, the component and the engine. So an entry that is cut short, damaged,
//! or copied over another is never run.

use std::fs::{self, File, Metadata};
use std::hash::{Hash, Hasher};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

use sha2::{Digest, Sha256};
use wasmtime::Engine;
use wasmtime::component::Component;

const FORMAT: &str = "witgate code cache 1";
const SUFFIX: &str = ".code";
/// Past this many bytes, the entries that were used longest ago are removed.
const BUDGET: u64 = 512 << 20;

/// The place of one component's entry.
pub(super) struct Cache {
    dir: PathBuf,
    name: String,
}

impl Cache {
    pub(super) fn open(dir: &Path, engine: &Engine, digest: &str) -> Option<Self> {
        let mut builder = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(dir).ok()?;
        fs::metadata(dir).ok().filter(is_private)?;

        let mut identity = Bytes::default();
        (FORMAT, digest, engine.precompile_compatibility_hash()).hash(&mut identity);
        let name = crate::digest(&identity.0).replace(':', "-") + SUFFIX;
        Some(Self { dir: dir.into(), name })
    }

    pub(super) fn read(&self, engine: &Engine) -> Option<Component> {
        let path = self.dir.join(&self.name);
        // Checked before opening too, since opening a named pipe would wait for ever.
        fs::metadata(&path).ok().filter(Metadata::is_file)?;
        let mut file = File::open(path).ok()?;
        file.metadata().ok().filter(is_private)?;
        // Read, not mapped: what runs must be what was checked, whatever happens to the file.
        let mut entry = Vec::new();
        file.read_to_end(&mut entry).ok()?;
        let (checksum, code) = entry.split_first_chunk::<32>()?;
        if *checksum != self.checksum(code) {
            return None;
        }
        let _ = file.set_modified(SystemTime::now());
        // SAFETY: only this user can have written the file, and the checksum shows that it is,
        // unchanged, what `write` serialised for this component and this engine.
        #[allow(unsafe_code)]
        let component = unsafe { Component::deserialize(engine, code) };
        component.ok()
    }

    pub(super) fn write(&self, component: &Component) {
        static WRITES: AtomicU64 = AtomicU64::new(0);
        let Ok(code) = component.serialize() else { return };
        let draft = format!(
            "{}-{}-{}",
            std::process::id(),
            WRITES.fetch_add(1, Ordering::Relaxed),
            self.name
        );
        let draft = self.dir.join(draft);
        let mut options = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let written = options.write(true).create_new(true).open(&draft).and_then(|mut file| {
            file.write_all(&self.checksum(&code))?;
            file.write_all(&code)?;
            fs::rename(&draft, self.dir.join(&self.name))
        });
        if written.is_err() {
            let _ = fs::remove_file(draft);
        }
        let _ = self.prune();
    }

    fn checksum(&self, code: &[u8]) -> [u8; 32] {
        Sha256::new().chain_update(&self.name).chain_update(code).finalize().into()
    }

    fn prune(&self) -> io::Result<()> {
        let mut entries = Vec::new();
        for entry in fs::read_dir(&self.dir)?.flatten() {
            if entry
                .file_name()
                .to_str()
                .is_some_and(|name| name.contains("sha256-") && name.ends_with(SUFFIX))
            {
                let metadata = entry.metadata()?;
                entries.push((metadata.modified()?, metadata.len(), entry.path()));
            }
        }
        entries.sort();
        let mut kept = 0;
        for (_, size, path) in entries.into_iter().rev() {
            kept += size;
            if kept > BUDGET {
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }
}

#[cfg(unix)]
fn is_private(metadata: &Metadata) -> bool {
    use std::os::unix::fs::MetadataExt;
    metadata.uid() == rustix::process::geteuid().as_raw() && metadata.mode() & 0o022 == 0
}

/// Ownership is not checked on other systems, so nothing is cached there.
#[cfg(not(unix))]
fn is_private(_: &Metadata) -> bool {
    false
}

/// Collects what a value feeds to a hasher.
#[derive(Default)]
struct Bytes(Vec<u8>);

impl Hasher for Bytes {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend(bytes);
    }

    fn finish(&self) -> u64 {
        self.0.len() as u64
    }
}
