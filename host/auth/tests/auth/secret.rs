//! Secrets as people write and save them.

use std::path::Path;

use serde_json::{Value, json};
use witgate_auth::Secret;

fn secret(value: Value) -> Secret {
    serde_json::from_value(value).unwrap()
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let folder = tempfile::tempdir().unwrap();
    let utf16 =
        |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect();
    let forms: [Vec<u8>; 6] = [
        "tok en".into(),
        "\n tok en\n\n".into(),
        "\u{feff}tok en \r\n".into(),
        utf16("\u{feff}tok en\r\n", u16::to_le_bytes),
        utf16("\u{feff}tok en\r\n", u16::to_be_bytes),
        utf16("tok en", u16::to_le_bytes),
    ];
    for bytes in forms {
        std::fs::write(folder.path().join("key"), bytes).unwrap();
        let value = secret(json!({"file": "key", "prefix": "Bearer "})).resolve(folder.path());
        assert_eq!(value.unwrap(), "Bearer tok en");
    }
}

#[test]
fn a_missing_or_empty_secret_is_an_error_that_names_it() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("blank"), "\n").unwrap();
    for (source, words) in [
        (json!({"env": "WITGATE_TEST_UNSET"}), "WITGATE_TEST_UNSET is not set"),
        (json!({"file": "none"}), "none cannot be read"),
        (json!({"file": "blank", "prefix": "Bearer "}), "blank is empty"),
    ] {
        assert!(secret(source).resolve(folder.path()).unwrap_err().to_string().contains(words));
    }
    for wrong in [json!({}), json!({"env": "A", "file": "b"}), json!({"evn": "A"})] {
        assert!(serde_json::from_value::<Secret>(wrong).is_err());
    }
}

#[test]
fn debug_output_hides_a_literal() {
    let literal = secret(json!("hunter2"));
    assert_eq!(literal.resolve(Path::new("")).unwrap(), "hunter2");
    assert_eq!(format!("{literal:?}"), "Secret(hidden)");
}
