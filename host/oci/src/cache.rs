//! The last verified copy of each reference: one file, of a JSON line and then the component.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use oci_client::Reference;
use serde::{Deserialize, Serialize};

use crate::artifact::hex_sha256;
use crate::signature::Signature;

const VERSION: u32 = 1;
const MAX_HEADER_BYTES: u64 = 8 << 20;

/// A component, with all that is needed to verify it again.
#[derive(PartialEq)]
pub(crate) struct Artifact {
    pub manifest: String,
    pub signature: Option<Signature>,
    pub component: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
struct Header {
    version: u32,
    #[serde(default)]
    manifest: String,
    signature: Option<Signature>,
}

pub(crate) struct Slot {
    folder: PathBuf,
    file: PathBuf,
}

impl Slot {
    pub fn new(cache_dir: &Path, image: &Reference) -> Self {
        let file = cache_dir.join(hex_sha256(image.whole().as_bytes()));
        Self { folder: cache_dir.into(), file }
    }

    /// What is stored, unverified.
    pub fn read(&self, max_bytes: u64) -> io::Result<Artifact> {
        let mut bytes = Vec::new();
        let limit = max_bytes.saturating_add(MAX_HEADER_BYTES);
        std::fs::File::open(&self.file)?.take(limit).read_to_end(&mut bytes)?;
        let newline = bytes.iter().position(|&byte| byte == b'\n');
        let component = bytes.split_off(newline.map_or(bytes.len(), |at| at + 1));
        let Header { version, manifest, signature } = serde_json::from_slice(&bytes)?;
        if version != VERSION {
            let cause = format!("it has version {version}, and this witgate reads {VERSION}");
            return Err(io::Error::other(cause));
        }
        Ok(Artifact { manifest, signature, component })
    }

    pub fn write(&self, artifact: &Artifact) -> io::Result<()> {
        let Artifact { manifest, signature, component } = artifact;
        let header =
            Header { version: VERSION, manifest: manifest.clone(), signature: signature.clone() };
        std::fs::create_dir_all(&self.folder)?;
        let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
        file.write_all((serde_json::to_string(&header)? + "\n").as_bytes())?;
        file.write_all(component)?;
        file.as_file().sync_all()?;
        file.persist(&self.file)?;
        Ok(())
    }
}
