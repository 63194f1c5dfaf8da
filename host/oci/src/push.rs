//! Publishing a component.

use oci_client::RegistryOperation;

use crate::artifact::{self, CONFIG_TYPE, Descriptor, LAYER_TYPE, Manifest};
use crate::error::OciError;
use crate::keys::SigningKey;
use crate::registry::Registry;
use crate::{reference, signature};

/// Uploads a component under the tag in `reference`, signed if a key is given, and returns the
/// reference that pins it. `imports` and `exports` are listed in the artifact's config.
pub fn push(
    reference: &str,
    component: &[u8],
    imports: &[String],
    exports: &[String],
    key: Option<&SigningKey>,
) -> Result<String, OciError> {
    let image = reference::parse(reference)?;
    if image.digest().is_some() {
        return Err(OciError::Reference("a push needs a tag, and gives the digest".into()));
    }
    let layer = Descriptor::of(LAYER_TYPE, component);
    let config = artifact::config(&layer, imports, exports);
    let manifest = Manifest { config: Descriptor::of(CONFIG_TYPE, &config), layers: vec![layer] };
    let manifest = manifest.to_bytes();
    let digest = artifact::digest(&manifest);
    Registry::with(&image, RegistryOperation::Push, async |registry| {
        registry.put_blob(component.to_vec()).await?;
        registry.put_blob(config).await?;
        // The tag moves last, so that a gateway which polls it never finds it unsigned.
        if let Some(key) = key {
            signature::attach(registry, key, &digest).await?;
        }
        registry.put_manifest(&image, manifest).await
    })?;
    Ok(format!("oci://{}", image.clone_with_digest(digest)))
}
