//! Fetching a component, and deciding whether to believe it.

use std::io::ErrorKind;
use std::path::Path;

use oci_client::{Reference, RegistryOperation};

use crate::artifact::{Manifest, digest};
use crate::cache::{Artifact, Slot};
use crate::error::OciError;
use crate::keys::Trust;
use crate::registry::Registry;
use crate::{reference, signature};

/// Returns the component that `reference` names, if it is pinned by digest or signed by a trusted
/// key, and has at most `max_bytes`.
///
/// The registry is always asked. The copy under `cache_dir` answers only when the registry is
/// unreachable, after the same checks as a download; it never overrides a refusal.
pub fn pull(
    reference: &str,
    trust: &Trust,
    cache_dir: &Path,
    max_bytes: u64,
) -> Result<Vec<u8>, OciError> {
    let image = reference::parse(reference)?;
    if image.digest().is_none() && trust.is_empty() {
        return Err(OciError::Unpinned);
    }
    let slot = Slot::new(cache_dir, &image);
    let cached = slot.read(max_bytes);
    let fetched = Registry::with(&image, RegistryOperation::Pull, async |registry| {
        fetch(registry, trust, cached.as_ref().ok(), max_bytes).await
    });
    match fetched {
        Ok(artifact) => {
            verify(&artifact, &image, trust, max_bytes)?;
            if cached.ok().as_ref() != Some(&artifact)
                && let Err(error) = slot.write(&artifact)
            {
                tracing::warn!("{reference} could not be cached against an outage: {error}");
            }
            Ok(artifact.component)
        }
        Err(OciError::Unreachable(outage)) => {
            let unusable = |cause: &dyn std::fmt::Display| {
                OciError::Unreachable(format!("{outage}; the cached copy is unusable: {cause}"))
            };
            let artifact = cached.map_err(|error| match error.kind() {
                ErrorKind::NotFound => {
                    OciError::Unreachable(format!("{outage}; nothing is cached"))
                }
                _ => unusable(&error),
            })?;
            verify(&artifact, &image, trust, max_bytes).map_err(|error| unusable(&error))?;
            tracing::warn!("using the cached {reference}: the registry is unreachable: {outage}");
            Ok(artifact.component)
        }
        Err(refusal) => Err(refusal),
    }
}

async fn fetch(
    registry: &Registry,
    trust: &Trust,
    cached: Option<&Artifact>,
    max_bytes: u64,
) -> Result<Artifact, OciError> {
    let manifest = registry.manifest(registry.image()).await?;
    let signature = match registry.image().digest() {
        Some(_) => None,
        None => Some(signature::find(registry, trust, &digest(&manifest)).await?),
    };
    let parsed = Manifest::parse(&manifest)?;
    let layer = parsed.component(max_bytes)?;
    // Tags are polled, and most polls find what the last one did.
    let component = match cached.filter(|cached| digest(&cached.component) == layer.digest) {
        Some(cached) => cached.component.clone(),
        None => registry.blob(layer, "the component").await?,
    };
    let manifest = String::from_utf8(manifest)
        .map_err(|_| OciError::Layout("its manifest is not UTF-8".into()))?;
    Ok(Artifact { manifest, signature, component })
}

/// The one gate, for downloads and cached copies alike.
fn verify(
    artifact: &Artifact,
    image: &Reference,
    trust: &Trust,
    max_bytes: u64,
) -> Result<(), OciError> {
    let actual = digest(artifact.manifest.as_bytes());
    match (image.digest(), &artifact.signature) {
        (Some(pinned), _) if pinned == actual => {}
        (Some(_), _) => return Err(OciError::Tampered("the manifest".into())),
        (None, Some(signature)) => signature.verify(trust, image, &actual)?,
        (None, None) => return Err(OciError::Unsigned(actual)),
    }
    let manifest = Manifest::parse(artifact.manifest.as_bytes())?;
    let layer = manifest.component(max_bytes)?;
    if layer.size != artifact.component.len() as u64 || layer.digest != digest(&artifact.component)
    {
        return Err(OciError::Tampered("the component".into()));
    }
    Ok(())
}
