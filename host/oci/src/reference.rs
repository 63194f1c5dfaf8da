//! `oci://` references.

use std::net::Ipv4Addr;

use oci_client::Reference;

use crate::error::{OciError, excerpt};

const SCHEME: &str = "oci://";

/// Whether this names a policy in a registry rather than a file.
pub fn is_reference(text: &str) -> bool {
    text.starts_with(SCHEME)
}

/// Whether this reference holds a digest, so that what it names can never change.
pub fn is_pinned(text: &str) -> bool {
    parse(text).is_ok_and(|reference| reference.digest().is_some())
}

pub(crate) fn parse(text: &str) -> Result<Reference, OciError> {
    let invalid = |why: &str| OciError::Reference(format!("`{}` {why}", excerpt(text)));
    let rest = text.strip_prefix(SCHEME).ok_or_else(|| invalid("does not start with oci://"))?;
    let host = rest.split_once('/').map_or("", |(host, _)| host);
    if host.contains('@') {
        // Not echoed, since it may hold a password.
        return Err(OciError::Reference("credentials do not belong in a reference".into()));
    }
    // Docker's grammar would send `oci://team/policy` to Docker Hub, where a stranger may own it.
    if !host.contains(['.', ':']) && host != "localhost" {
        return Err(invalid("names no registry host"));
    }
    let reference: Reference =
        rest.parse().map_err(|error| invalid(&format!("is not valid ({error})")))?;
    if reference.digest().is_some_and(|digest| !crate::artifact::is_digest(digest)) {
        return Err(invalid("has a digest that is not lower-case SHA-256"));
    }
    Ok(reference)
}

/// `HOST/REPOSITORY`, which is what a signature binds besides the digest.
pub(crate) fn repository(reference: &Reference) -> String {
    format!("{}/{}", reference.resolve_registry(), reference.repository())
}

pub(crate) fn is_loopback(reference: &Reference) -> bool {
    let host = reference.registry().split(':').next().unwrap_or_default();
    host == "localhost" || host.parse::<Ipv4Addr>().is_ok_and(|address| address.is_loopback())
}
