//! Why a policy could not be pushed or pulled.

use std::path::PathBuf;

/// Why a policy could not be pushed or pulled. Text from a registry is cut short and escaped.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum OciError {
    /// The text is not a usable `oci://` reference.
    #[error("{0}; write oci://HOST/REPOSITORY:TAG or oci://HOST/REPOSITORY@sha256:DIGEST")]
    Reference(String),
    /// The reference names a tag, and no key is trusted to vouch for it.
    #[error(
        "a tag can be moved by whoever controls the registry; pin the reference by digest \
         (@sha256:...) or require a signature with --trust KEY.pub"
    )]
    Unpinned,
    /// The registry holds no signature for this digest.
    #[error("{0} is not signed; push it with --key, or pin it by digest")]
    Unsigned(String),
    /// There are signatures, but none that a trusted key made for this repository and digest.
    #[error("no trusted signature: {0}")]
    Untrusted(String),
    /// Content does not match the digest that names it.
    #[error("{0} does not match its digest, so it was tampered with or damaged")]
    Tampered(String),
    /// The artifact is something other than one Wasm component.
    #[error("not a Wasm artifact: {0}")]
    Layout(String),
    /// The component is larger than the caller accepts.
    #[error("the component has {size} bytes, and the limit is {limit}")]
    TooLarge {
        /// The size that the manifest states.
        size: u64,
        /// The caller's limit.
        limit: u64,
    },
    /// The registry has no such repository, tag or digest.
    #[error("the registry does not have {0}")]
    NotFound(String),
    /// The registry answered, and the answer was no.
    #[error("the registry refused: {0}")]
    Refused(String),
    /// The registry did not answer in time, or said that it is out of order.
    #[error("the registry is unreachable: {0}")]
    Unreachable(String),
    /// A key file is missing or holds something else.
    #[error("cannot use the key {}: {cause}", path.display())]
    Key {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        cause: String,
    },
    /// This machine could not start the client or run the signing algorithm.
    #[error("{0}")]
    Local(String),
}

/// Makes a stranger's text fit for one line of a log or a terminal.
pub(crate) fn excerpt(text: &str) -> String {
    let start: String = text.trim().chars().take(300).collect();
    witgate_json::printable(&start).to_string()
}
