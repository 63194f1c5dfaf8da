//! ECDSA P-256 keys in PEM files, as OpenSSL writes them.

use std::fmt;
use std::path::{Path, PathBuf};

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{
    ECDSA_P256_SHA256_ASN1, ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair, KeyPair, ParsedPublicKey,
    UnparsedPublicKey,
};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::error::OciError;

/// The public keys whose signatures admit a tagged policy. The default trusts none.
#[derive(Clone, Debug, Default)]
pub struct Trust {
    keys: Vec<Vec<u8>>,
}

impl Trust {
    /// Reads every `PUBLIC KEY` block of every file. A file without one is an error.
    pub fn from_key_files(paths: &[PathBuf]) -> Result<Self, OciError> {
        let mut keys = Vec::new();
        for path in paths {
            let found = read_blocks(path, &["PUBLIC KEY"])?;
            if found.iter().any(|der| ParsedPublicKey::new(&ECDSA_P256_SHA256_ASN1, der).is_err()) {
                return Err(unusable(path, "it is not an ECDSA P-256 key"));
            }
            keys.extend(found);
        }
        Ok(Self { keys })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    pub(crate) fn signed(&self, payload: &[u8], signature: &str) -> bool {
        let Ok(signature) = STANDARD.decode(signature) else { return false };
        self.keys.iter().any(|key| {
            UnparsedPublicKey::new(&ECDSA_P256_SHA256_ASN1, key).verify(payload, &signature).is_ok()
        })
    }
}

/// A private key that signs what is pushed.
pub struct SigningKey(EcdsaKeyPair);

impl SigningKey {
    /// Makes a new key.
    pub fn generate() -> Result<Self, OciError> {
        EcdsaKeyPair::generate(&ECDSA_P256_SHA256_ASN1_SIGNING).map(Self).map_err(failed)
    }

    /// Reads an unencrypted PKCS #8 or SEC 1 key.
    pub fn from_file(path: &Path) -> Result<Self, OciError> {
        match read_blocks(path, &["PRIVATE KEY", "EC PRIVATE KEY"])?.as_slice() {
            [der] => EcdsaKeyPair::from_private_key_der(&ECDSA_P256_SHA256_ASN1_SIGNING, der)
                .map(Self)
                .map_err(|_| unusable(path, "it is not an ECDSA P-256 key")),
            _ => Err(unusable(path, "it holds more than one private key")),
        }
    }

    /// The secret half, as PKCS #8.
    pub fn private_pem(&self) -> Result<String, OciError> {
        Ok(pem("PRIVATE KEY", self.0.to_pkcs8v1().map_err(failed)?.as_ref()))
    }

    /// The half that gateways trust.
    pub fn public_pem(&self) -> Result<String, OciError> {
        Ok(pem("PUBLIC KEY", &self.public_der()?))
    }

    fn public_der(&self) -> Result<Vec<u8>, OciError> {
        Ok(self.0.public_key().as_der().map_err(failed)?.as_ref().to_vec())
    }

    pub(crate) fn trust(&self) -> Result<Trust, OciError> {
        Ok(Trust { keys: vec![self.public_der()?] })
    }

    pub(crate) fn sign(&self, payload: &[u8]) -> Result<String, OciError> {
        Ok(STANDARD.encode(self.0.sign(&SystemRandom::new(), payload).map_err(failed)?))
    }
}

impl fmt::Debug for SigningKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("SigningKey(..)")
    }
}

fn failed(_: aws_lc_rs::error::Unspecified) -> OciError {
    OciError::Local("the cryptography library failed".into())
}

fn unusable(path: &Path, cause: impl ToString) -> OciError {
    OciError::Key { path: path.into(), cause: cause.to_string() }
}

fn pem(label: &str, der: &[u8]) -> String {
    let lines: Vec<String> = der.chunks(48).map(|chunk| STANDARD.encode(chunk)).collect();
    format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", lines.join("\n"))
}

/// The contents of the blocks that bear one of these labels; at least one.
fn read_blocks(path: &Path, labels: &[&str]) -> Result<Vec<Vec<u8>>, OciError> {
    let bytes = std::fs::read(path).map_err(|error| unusable(path, error))?;
    // PEM is ASCII, so this also reads a file with a byte-order mark or in UTF-16.
    let text: String = bytes.into_iter().filter(|b| (1..128).contains(b)).map(char::from).collect();
    let (mut blocks, mut other) = (Vec::new(), None);
    let mut lines = text.split(['\r', '\n']).map(str::trim);
    // A marker must start its line, so that a key which was commented out is no longer trusted.
    while let Some(label) =
        lines.find_map(|line| line.strip_prefix("-----BEGIN ")?.strip_suffix("-----"))
    {
        let body: String = lines.by_ref().take_while(|l| !l.starts_with("-----END ")).collect();
        if labels.contains(&label) {
            blocks.push(STANDARD.decode(body).map_err(|_| unusable(path, "its PEM is damaged"))?);
        } else {
            other = Some(label);
        }
    }
    if blocks.is_empty() {
        let wanted = labels.first().copied().unwrap_or_default();
        let found = other.map_or_else(|| "no PEM block".into(), crate::error::excerpt);
        return Err(unusable(path, format!("expected {wanted}, found {found}")));
    }
    Ok(blocks)
}
