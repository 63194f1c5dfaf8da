//! Registry credentials, from the environment or from `docker login`.

use docker_credential::{CredentialRetrievalError, DockerCredential};
use oci_client::Reference;
use oci_client::secrets::RegistryAuth;

/// What to log in with, and what to tell the user if the registry turns it down.
pub(crate) fn for_registry(image: &Reference) -> (RegistryAuth, String) {
    let host = image.registry();
    let variable = |name| std::env::var(name).ok();
    // The host must be named, or one registry's password would be offered to every other.
    if variable("WITGATE_REGISTRY").as_deref() == Some(host)
        && let Some(user) = variable("WITGATE_REGISTRY_USERNAME")
        && let Some(password) = variable("WITGATE_REGISTRY_PASSWORD")
    {
        let hint = "check WITGATE_REGISTRY_USERNAME and WITGATE_REGISTRY_PASSWORD";
        return (RegistryAuth::Basic(user, password), hint.into());
    }
    let server = if host == "docker.io" { "https://index.docker.io/v1/" } else { host };
    let lack = match docker_credential::get_credential(server) {
        Ok(DockerCredential::UsernamePassword(user, password)) => {
            let hint = format!("check the credentials that `docker login {host}` stored");
            return (RegistryAuth::Basic(user, password), hint);
        }
        Ok(DockerCredential::IdentityToken(_)) => "Docker's identity tokens are not supported",
        Err(CredentialRetrievalError::HelperFailure { .. }) => {
            "Docker's credential helper gave no credentials"
        }
        Err(_) => "no credentials were found",
    };
    let hint = format!(
        "{lack}; run `docker login {host}`, or set WITGATE_REGISTRY={host}, \
         WITGATE_REGISTRY_USERNAME and WITGATE_REGISTRY_PASSWORD"
    );
    (RegistryAuth::Anonymous, hint)
}
