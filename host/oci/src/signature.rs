//! Signatures in cosign's tag-based format: simple-signing payloads as the layers of a manifest
//! tagged `sha256-DIGEST.sig`, each with its signature in an annotation.

use oci_client::Reference;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::artifact::{Descriptor, Manifest};
use crate::error::{OciError, excerpt};
use crate::keys::{SigningKey, Trust};
use crate::reference::repository;
use crate::registry::Registry;

const PAYLOAD_TYPE: &str = "application/vnd.dev.cosign.simplesigning.v1+json";
const CONFIG_TYPE: &str = "application/vnd.oci.image.config.v1+json";
const ANNOTATION: &str = "dev.cosignproject.cosign/signature";
const CLAIM: &str = "cosign container image signature";
const MAX_PAYLOAD_BYTES: u64 = 64 << 10;
const MAX_SIGNATURES: usize = 32;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Signature {
    payload: String,
    signature: String,
}

impl Signature {
    /// Passes only if a trusted key signed this digest for this repository.
    pub fn verify(&self, trust: &Trust, image: &Reference, digest: &str) -> Result<(), OciError> {
        if !trust.signed(self.payload.as_bytes(), &self.signature) {
            return Err(OciError::Untrusted(format!("{digest} is not signed by a trusted key")));
        }
        let payload: Value = serde_json::from_str(&self.payload).unwrap_or_default();
        let claim = |pointer| payload.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        let signed_for = claim("/critical/identity/docker-reference");
        let signed_digest = claim("/critical/image/docker-manifest-digest");
        // cosign ignores the repository. We do not: one key signs strict and lax policies alike,
        // and whoever can write to the registry could put one in the place of the other.
        if claim("/critical/type") == CLAIM
            && signed_for == repository(image)
            && signed_digest == digest
        {
            return Ok(());
        }
        let signed = excerpt(&format!("{signed_for}@{signed_digest}"));
        let wanted = format!("{}@{digest}", repository(image));
        Err(OciError::Untrusted(format!("the signature is for {signed}, not for {wanted}")))
    }
}

fn location(image: &Reference, digest: &str) -> Reference {
    let tag = format!("{}.sig", digest.replace(':', "-"));
    Reference::with_tag(image.registry().into(), image.repository().into(), tag)
}

async fn layers(registry: &Registry, digest: &str) -> Result<Vec<Descriptor>, OciError> {
    match registry.manifest(&location(registry.image(), digest)).await {
        Ok(bytes) => Ok(Manifest::parse(&bytes)?.layers),
        Err(OciError::NotFound(_)) => Ok(Vec::new()),
        Err(error) => Err(error),
    }
}

/// Fetches a signature that vouches for the digest.
pub(crate) async fn find(
    registry: &Registry,
    trust: &Trust,
    digest: &str,
) -> Result<Signature, OciError> {
    let mut refusal = OciError::Unsigned(digest.into());
    for layer in layers(registry, digest).await?.iter().rev().take(MAX_SIGNATURES) {
        let Some(signature) = layer.annotations.get(ANNOTATION) else { continue };
        if layer.media_type != PAYLOAD_TYPE || layer.size > MAX_PAYLOAD_BYTES {
            continue;
        }
        let payload = registry.blob(layer, "the signature").await?;
        let Ok(payload) = String::from_utf8(payload) else { continue };
        let signature = Signature { payload, signature: signature.clone() };
        match signature.verify(trust, registry.image(), digest) {
            Ok(()) => return Ok(signature),
            Err(error) => refusal = error,
        }
    }
    Err(refusal)
}

/// Adds this key's signature. Those of other keys stay, so that keys can be rotated.
pub(crate) async fn attach(
    registry: &Registry,
    key: &SigningKey,
    digest: &str,
) -> Result<(), OciError> {
    let payload = json!({
        "critical": {
            "identity": {"docker-reference": repository(registry.image())},
            "image": {"docker-manifest-digest": digest},
            "type": CLAIM,
        },
        "optional": null,
    });
    let payload = payload.to_string().into_bytes();
    let mut layer = Descriptor::of(PAYLOAD_TYPE, &payload);
    layer.annotations.insert(ANNOTATION.into(), key.sign(&payload)?);

    let own = key.trust()?;
    let mut layers = layers(registry, digest).await?;
    layers.retain(|old| !old.annotations.get(ANNOTATION).is_some_and(|s| own.signed(&payload, s)));
    layers.push(layer);

    let diff_ids: Vec<&str> = layers.iter().map(|layer| layer.digest.as_str()).collect();
    let rootfs = json!({"type": "layers", "diff_ids": diff_ids});
    let config = json!({"architecture": "", "os": "", "config": {}, "rootfs": rootfs});
    let config = config.to_string().into_bytes();
    let manifest = Manifest { config: Descriptor::of(CONFIG_TYPE, &config), layers };
    registry.put_blob(payload).await?;
    registry.put_blob(config).await?;
    registry.put_manifest(&location(registry.image(), digest), manifest.to_bytes()).await
}
