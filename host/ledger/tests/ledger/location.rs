//! Reading the text of a location.

use witgate_ledger::{StoreError, decode_record, is_path, open, printable_location};

#[test]
fn a_mistyped_url_is_an_error_that_does_not_show_its_password() {
    for url in [
        "redis://:hunter2/x@127.0.0.1:1",
        "redis://127.0.0.1:1#hunter2@127.0.0.1:1",
        "redis://127.0.0.1:1?hunter2@127.0.0.1:1",
        "redis://127.0.0.1:1?password=hunter2",
        "redis://:hunter2@127.0.0.1:1/zero",
        "redis:/:hunter2@127.0.0.1:1",
        "postgres://user:hunter2@127.0.0.1:1",
    ] {
        let Err(error @ StoreError::Location(_)) = open(url) else { panic!("{url} was opened") };
        assert!(!format!("{error:?} {}", printable_location(url)).contains("hunter2"), "{url}");
        assert!(!is_path(url));
    }
    assert!(matches!(open(""), Err(StoreError::Location(_))));
}

#[test]
fn a_record_from_a_newer_witgate_is_refused() {
    let error = decode_record::<serde_json::Value>("grant/a", r#"{"format": 2}"#).unwrap_err();
    assert_eq!(error.to_string(), "the ledger's entry \"grant/a\" was written by a newer witgate");
}
