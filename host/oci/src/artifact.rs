//! The CNCF Wasm OCI artifact layout: a manifest, a config, and one `application/wasm` layer.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::error::{OciError, excerpt};

pub(crate) const MANIFEST_TYPE: &str = "application/vnd.oci.image.manifest.v1+json";
pub(crate) const CONFIG_TYPE: &str = "application/vnd.wasm.config.v0+json";
pub(crate) const LAYER_TYPE: &str = "application/wasm";

/// A blob, as a manifest names it. It has no `urls`, so a manifest cannot send us elsewhere.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Descriptor {
    pub media_type: String,
    pub digest: String,
    pub size: u64,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
}

impl Descriptor {
    pub fn of(media_type: &str, content: &[u8]) -> Self {
        Self {
            media_type: media_type.into(),
            digest: digest(content),
            size: content.len() as u64,
            annotations: BTreeMap::new(),
        }
    }
}

#[derive(Deserialize)]
pub(crate) struct Manifest {
    pub config: Descriptor,
    pub layers: Vec<Descriptor>,
}

impl Manifest {
    pub fn parse(bytes: &[u8]) -> Result<Self, OciError> {
        serde_json::from_slice(bytes).map_err(|error| {
            OciError::Layout(format!(
                "its manifest is unreadable ({})",
                excerpt(&error.to_string())
            ))
        })
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": MANIFEST_TYPE,
            "config": self.config,
            "layers": self.layers,
        });
        manifest.to_string().into_bytes()
    }

    /// The layer that holds the component.
    pub fn component(&self, max_bytes: u64) -> Result<&Descriptor, OciError> {
        if self.config.media_type != CONFIG_TYPE {
            let found = excerpt(&self.config.media_type);
            return Err(OciError::Layout(format!("its config is {found}, not {CONFIG_TYPE}")));
        }
        match self.layers.as_slice() {
            [layer] if layer.media_type == LAYER_TYPE && layer.size <= max_bytes => Ok(layer),
            [layer] if layer.media_type == LAYER_TYPE => {
                Err(OciError::TooLarge { size: layer.size, limit: max_bytes })
            }
            _ => Err(OciError::Layout(format!("it must have exactly one layer, of {LAYER_TYPE}"))),
        }
    }
}

pub(crate) fn config(layer: &Descriptor, imports: &[String], exports: &[String]) -> Vec<u8> {
    let config = json!({
        // A fixed date, so that one component always has one digest.
        "created": "1970-01-01T00:00:00Z",
        "architecture": "wasm",
        "os": "wasip2",
        "layerDigests": [layer.digest],
        "component": {"exports": exports, "imports": imports},
    });
    config.to_string().into_bytes()
}

pub(crate) fn hex_sha256(content: &[u8]) -> String {
    Sha256::digest(content).iter().map(|byte| format!("{byte:02x}")).collect()
}

pub(crate) fn digest(content: &[u8]) -> String {
    format!("sha256:{}", hex_sha256(content))
}

pub(crate) fn is_digest(text: &str) -> bool {
    text.strip_prefix("sha256:").is_some_and(|hex| {
        hex.len() == 64 && hex.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
    })
}
