//! Agreement with published labels and with authors' own annotations.
//!
//! A server is held out if the first byte of the SHA-256 of its name is odd.

use std::fs;
use std::path::PathBuf;

use serde_json::Value;
use sha2::{Digest, Sha256};
use witgate_scan::{Annotations, Category, Tool};

use crate::record;

fn data() -> Option<PathBuf> {
    let folder = std::env::var_os("WITGATE_DATA").filter(|folder| !folder.is_empty());
    if folder.is_none() {
        eprintln!("skipped: WITGATE_DATA does not name the folder of public data");
    }
    folder.map(PathBuf::from)
}

fn held_out(server: &str) -> bool {
    Sha256::digest(server)[0] % 2 == 1
}

/// A label names its server, or a page whose address does.
fn server_of(label: &Value) -> &str {
    label["server"].as_str().unwrap_or_else(|| {
        let source = label["source"].as_str().unwrap();
        source.rsplit('/').nth(usize::from(source.contains("/tools/"))).unwrap()
    })
}

fn share(what: &str, outcomes: &[bool]) -> f64 {
    assert!(!outcomes.is_empty(), "no {what}");
    let count = outcomes.iter().filter(|&&outcome| outcome).count();
    println!("{what}: {count} of {}", outcomes.len());
    count as f64 / outcomes.len() as f64
}

#[test]
fn held_out_tools_get_their_published_category_85_times_in_100() {
    let Some(data) = data() else { return };
    let mut all = Vec::new();
    for file in ["labels.jsonl", "labels-rough.jsonl"] {
        let text = fs::read_to_string(data.join(file)).unwrap();
        let labels = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let agreed = labels.filter(|label| held_out(server_of(label))).map(|label| {
            label["category"] == Tool::rate(&label, Annotations::Ignored).category.to_string()
        });
        let agreed: Vec<_> = agreed.collect();
        share(file, &agreed);
        all.extend(agreed);
    }
    assert!(share("agreement", &all) >= 0.85);
}

#[test]
fn without_annotations_read_is_kept_for_the_tools_that_their_authors_call_read_only() {
    let Some(data) = data() else { return };
    let (mut mutating, mut read_only) = (Vec::new(), Vec::new());
    for file in fs::read_dir(data.join("tools")).unwrap() {
        let list: Value = serde_json::from_slice(&fs::read(file.unwrap().path()).unwrap()).unwrap();
        for tool in list["tools"].as_array().unwrap() {
            let read = Tool::rate(tool, Annotations::Ignored).category == Category::Read;
            match tool["annotations"]["readOnlyHint"].as_bool() {
                Some(true) => read_only.push(read),
                Some(false) => mutating.push(read),
                None => {}
            }
        }
    }
    assert!(share("mutating tools rated Read", &mutating) <= 0.02);
    assert!(share("read-only tools rated Read", &read_only) >= 0.90);
}

#[test]
fn the_catalogues_five_tools_get_their_category_severity_signals_and_rule() {
    let Some(data) = data() else { return };
    let text = fs::read(data.join("../cases/catalogue.json")).unwrap();
    let catalogue: Value = serde_json::from_slice(&text).unwrap();
    let cases = catalogue["tools"].as_array().unwrap();
    assert_eq!(cases.len(), 5);
    let page = record(cases.iter().map(|case| case["tool"].clone()).collect()).to_value();
    for (case, tool) in cases.iter().zip(page["tools"].as_array().unwrap()) {
        let name = tool["name"].as_str().unwrap();
        assert_eq!(
            (&tool["category"], &tool["severity"]),
            (&case["category"], &case["severity"]),
            "{name}"
        );
        assert_eq!(page["policy"]["tools"][name], case["rule"]);
        let signals = tool["signals"].as_array().unwrap();
        for path in case["signals_on"].as_array().unwrap() {
            assert!(signals.iter().any(|signal| signal["path"] == *path), "{name}: {path}");
        }
        assert_eq!(signals.is_empty(), case["signals_on"][0].is_null(), "{name}");
    }
}
