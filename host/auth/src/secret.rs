//! Secrets: those that the configuration names, and those made here.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::de::{self, Deserialize, Deserializer, MapAccess, Visitor};
use sha2::{Digest, Sha256};

use crate::AuthError;

/// A value written as `"text"`, `{ env = "NAME" }` or `{ file = "path" }`.
///
/// The two tables may add a `prefix`, such as `"Bearer "`.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret {
    source: Source,
    prefix: String,
}

#[derive(Clone, PartialEq, Eq)]
enum Source {
    Literal(String),
    Env(String),
    File(PathBuf),
}

impl Secret {
    /// A secret that is already in hand.
    pub fn literal(text: impl Into<String>) -> Self {
        Self { source: Source::Literal(text.into()), prefix: String::new() }
    }

    /// A secret that is read from a file.
    pub fn from_file(path: PathBuf) -> Self {
        Self { source: Source::File(path), prefix: String::new() }
    }

    /// The file that holds the value, if one does, for a caller that watches it.
    pub fn file(&self, base_dir: &Path) -> Option<PathBuf> {
        match &self.source {
            Source::File(path) => Some(base_dir.join(path)),
            Source::Literal(_) | Source::Env(_) => None,
        }
    }

    /// Reads the value. A relative file is looked for in `base_dir`.
    ///
    /// A variable or file that is missing or empty is an error.
    pub fn resolve(&self, base_dir: &Path) -> Result<String, AuthError> {
        let (origin, read) = match &self.source {
            Source::Literal(text) => return Ok(text.clone()),
            Source::Env(name) => (format!("the environment variable {name}"), read_variable(name)),
            Source::File(path) => {
                let path = base_dir.join(path);
                (format!("the secret file {}", path.display()), read_file(&path))
            }
        };
        let text = read.map_err(|problem| AuthError::Setting(format!("{origin} {problem}")))?;
        match text.trim_start_matches('\u{feff}').trim() {
            "" => Err(AuthError::Setting(format!("{origin} is empty"))),
            value => Ok(format!("{}{value}", self.prefix)),
        }
    }
}

fn read_variable(name: &str) -> Result<String, String> {
    let value = std::env::var_os(name).ok_or("is not set")?;
    Ok(value.into_string().map_err(|_| "is not UTF-8")?)
}

/// PowerShell's `>` writes UTF-16, so that is read too.
fn read_file(path: &Path) -> Result<String, String> {
    let bytes = std::fs::read(path).map_err(|error| format!("cannot be read: {error}"))?;
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        let (pairs, rest) = bytes.as_chunks();
        let units: Vec<u16> = pairs.iter().copied().map(unit).collect();
        String::from_utf16(&units).ok().filter(|_| rest.is_empty())
    };
    let text = match bytes.as_slice() {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => utf16(u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => utf16(u16::from_be_bytes),
        _ => String::from_utf8(bytes).ok(),
    };
    Ok(text.ok_or("is neither UTF-8 nor UTF-16")?)
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.source {
            Source::Literal(_) => f.write_str("Secret(hidden)"),
            Source::Env(name) => write!(f, "Secret(env {name})"),
            Source::File(path) => write!(f, "Secret(file {})", path.display()),
        }
    }
}

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    env: Option<String>,
    file: Option<PathBuf>,
    #[serde(default)]
    prefix: String,
}

struct SecretVisitor;

impl<'de> Visitor<'de> for SecretVisitor {
    type Value = Secret;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(r#"a string, { env = "NAME" } or { file = "path" }"#)
    }

    fn visit_str<E>(self, text: &str) -> Result<Secret, E> {
        Ok(Secret::literal(text))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Secret, A::Error> {
        let Table { env, file, prefix } =
            Table::deserialize(de::value::MapAccessDeserializer::new(map))?;
        match (env, file) {
            (Some(name), None) => Ok(Secret { source: Source::Env(name), prefix }),
            (None, Some(path)) => Ok(Secret { source: Source::File(path), prefix }),
            _ => Err(de::Error::custom("a secret needs exactly one of `env` and `file`")),
        }
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(SecretVisitor)
    }
}

/// 256 random bits, in hexadecimal.
pub(crate) fn random() -> Result<String, AuthError> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes)
        .map_err(|error| AuthError::Unavailable(format!("no random numbers: {error}")))?;
    Ok(hex(&bytes))
}

/// The SHA-256 of a text, in hexadecimal.
pub(crate) fn digest(text: &str) -> String {
    hex(&Sha256::digest(text))
}

fn hex(bytes: &[u8]) -> String {
    let nibbles = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    nibbles.filter_map(|nibble| char::from_digit(nibble.into(), 16)).collect()
}
