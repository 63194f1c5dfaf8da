//! The `[oidc]` table.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Deserializer};

use crate::AuthError;
use crate::fetch::configured_url;

/// Which JWTs the gateway accepts.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OidcConfig {
    pub(crate) issuer: String,
    #[serde(deserialize_with = "one_or_many")]
    pub(crate) audience: Vec<String>,
    pub(crate) jwks_uri: Option<String>,
    #[serde(default = "subject")]
    pub(crate) grant_claim: String,
    pub(crate) servers: Option<Vec<String>>,
    pub(crate) servers_claim: Option<String>,
    #[serde(default)]
    pub(crate) scopes: Vec<String>,
    pub(crate) ca: Option<PathBuf>,
}

fn subject() -> String {
    "sub".to_owned()
}

fn one_or_many<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a string or a list of strings")]
    enum Strings {
        One(String),
        Many(Vec<String>),
    }
    Ok(match Strings::deserialize(deserializer)? {
        Strings::One(one) => vec![one],
        Strings::Many(many) => many,
    })
}

impl OidcConfig {
    /// Resolves a relative `ca` against the configuration file's folder.
    #[must_use]
    pub fn relative_to(mut self, base_dir: &Path) -> Self {
        self.ca = self.ca.map(|ca| base_dir.join(ca));
        self
    }

    /// Checks what can be checked without the network.
    pub fn validate(&self) -> Result<(), AuthError> {
        configured_url("oidc.issuer", &self.issuer)?;
        if let Some(jwks_uri) = &self.jwks_uri {
            configured_url("oidc.jwks_uri", jwks_uri)?;
        }
        if self.audience.is_empty() || self.audience.iter().any(String::is_empty) {
            return Err(AuthError::Setting("oidc.audience must not be empty".into()));
        }
        let is_word = |s: &&String| !s.is_empty() && s.chars().all(|c| c.is_ascii_graphic());
        match self.scopes.iter().find(|scope| !is_word(scope)) {
            Some(scope) => {
                Err(AuthError::Setting(format!("oidc.scopes: {scope:?} is not one word")))
            }
            None => Ok(()),
        }
    }
}
