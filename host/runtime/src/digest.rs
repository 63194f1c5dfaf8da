//! Names for content.

use sha2::{Digest, Sha256};

/// `sha256:` and the SHA-256 of `bytes` in hexadecimal, as policies are identified everywhere.
pub fn digest(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(71);
    text.push_str("sha256:");
    let nibbles = Sha256::digest(bytes).into_iter().flat_map(|byte| [byte >> 4, byte & 15]);
    text.extend(nibbles.filter_map(|nibble| char::from_digit(nibble.into(), 16)));
    text
}
