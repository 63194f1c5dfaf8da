//! Keys and references. `tests/e2e/test_oci.py` covers pushing and pulling, with a real registry.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::indexing_slicing)]

use std::net::TcpListener;
use std::path::{Path, PathBuf};

use witgate_oci::{OciError, SigningKey, Trust, is_pinned, pull};

fn saved(folder: &Path, content: impl AsRef<[u8]>) -> PathBuf {
    let path = folder.join("key.pem");
    std::fs::write(&path, content).unwrap();
    path
}

fn trust(content: impl AsRef<[u8]>) -> Result<Trust, OciError> {
    Trust::from_key_files(&[saved(tempfile::tempdir().unwrap().path(), content)])
}

fn pulled(reference: &str) -> OciError {
    pull(reference, &Trust::default(), tempfile::tempdir().unwrap().path(), 1 << 20).unwrap_err()
}

#[test]
fn a_saved_key_is_read_back() {
    let (key, folder) = (SigningKey::generate().unwrap(), tempfile::tempdir().unwrap());
    let read = SigningKey::from_file(&saved(folder.path(), key.private_pem().unwrap())).unwrap();
    assert_eq!(read.public_pem().unwrap(), key.public_pem().unwrap());
}

#[test]
fn a_key_reads_the_same_however_it_was_saved() {
    let pem = SigningKey::generate().unwrap().public_pem().unwrap();
    let windows = format!("\u{feff}{}", pem.replace('\n', "\r\n"));
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let clean = format!("{:?}", trust(&pem).unwrap());
    for variant in [windows.into_bytes(), utf16, format!("# release key\n{pem}").into_bytes()] {
        assert_eq!(format!("{:?}", trust(variant).unwrap()), clean);
    }
}

#[test]
fn a_file_without_a_public_key_is_refused_with_what_it_holds() {
    let key = SigningKey::generate().unwrap();
    let public = key.public_pem().unwrap();
    let commented: String = public.lines().map(|line| format!("# {line}\n")).collect();
    for (content, cause) in [
        (key.private_pem().unwrap(), "expected PUBLIC KEY, found PRIVATE KEY"),
        (commented, "found no PEM block"),
        (public.replacen("MFkw", "MF!w", 1), "damaged"),
        (public.replacen("MFkw", "AAAA", 1), "not an ECDSA P-256 key"),
    ] {
        let error = trust(content).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn only_a_sha256_digest_pins_a_reference() {
    let hex = "ab".repeat(32);
    assert!(is_pinned(&format!("oci://localhost:1/a@sha256:{hex}")));
    assert!(is_pinned(&format!("oci://localhost:1/a:v1@sha256:{hex}")));
    assert!(!is_pinned(&format!("oci://localhost:1/a@sha512:{hex}{hex}")));
    assert!(!is_pinned("oci://localhost:1/a:sha256"));
}

#[test]
fn a_reference_must_name_its_host_and_no_password() {
    assert!(pulled("oci://team/policy:v1").to_string().contains("names no registry host"));
    let error = pulled("oci://me:hunter2@localhost:1/policy:v1").to_string();
    assert!(error.contains("credentials do not belong") && !error.contains("hunter2"), "{error}");
}

#[test]
fn a_tag_without_a_trusted_key_is_refused_before_any_request() {
    let registry = TcpListener::bind("127.0.0.1:0").unwrap();
    registry.set_nonblocking(true).unwrap();
    let error = pulled(&format!("oci://{}/policy:v1", registry.local_addr().unwrap()));
    assert!(matches!(error, OciError::Unpinned), "{error}");
    assert!(registry.accept().is_err());
}

#[test]
fn a_pull_works_from_inside_an_async_runtime() {
    let registry = TcpListener::bind("127.0.0.1:0").unwrap();
    let reference = format!("oci://{}/a@sha256:{}", registry.local_addr().unwrap(), "0".repeat(64));
    std::thread::spawn(move || registry.incoming().for_each(drop));
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let error = runtime.block_on(async { pulled(&reference) });
    assert!(matches!(&error, OciError::Unreachable(why) if why.ends_with("nothing is cached")));
}
