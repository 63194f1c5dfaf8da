//! Policy documents, and the console's changes to them.

use witgate_compiler::{Diagnostics, compile, source_of, to_json};

use crate::input::parts;
use crate::tree::Tree;

/// A document is refused in plain text, or gives the rules that it gives when written as JSON.
pub fn document(input: &[u8]) -> bool {
    let json = to_json(input, "policy.yaml").inspect_err(is_plain).ok();
    let tree = json.as_ref().map(|json| Tree::read(json).unwrap());
    let strict = str::from_utf8(input).ok().filter(|text| witgate_json::parse(text).is_ok());
    if let Some(text) = strict.filter(|text| text.trim_ascii_start().starts_with('{')) {
        let as_json = to_json(input, "policy.json").ok().and_then(|json| Tree::read(&json));
        // A NUL, however it is spelled, may be refused.
        assert!(as_json.is_none() || as_json == Tree::read(text));
        assert_eq!(as_json, tree);
    }

    let Ok(compiled) = compile(input, "policy.yaml").inspect_err(is_plain) else { return false };
    is_plain(compiled.warnings());
    // JSON has no `yes`, and so may refuse what YAML takes.
    if let Ok(again) = compile(json.unwrap().as_bytes(), "policy.json") {
        assert_eq!(again.rule_ids(), compiled.rule_ids());
        assert!(again.engine_settings() == compiled.engine_settings());
    }
    assert!(source_of(&compiled.component()).is_some());
    true
}

fn is_plain(diagnostics: &Diagnostics) {
    let text = diagnostics.to_string();
    assert!(!text.contains(|it: char| it.is_control() && it != '\n'), "{text:?}");
}

/// A change is refused, or gives a document that says exactly what was wanted. The input's parts
/// are a document, a path with dots, and the JSON to put there.
pub fn patch(input: &[u8]) -> bool {
    let Some([source, path, new]) = parts(input) else { return false };
    // The console reads files into LF and no byte-order mark.
    let is_read = !source.contains('\r') && !source.starts_with('\u{feff}');
    let name = if source.starts_with('{') { "policy.json" } else { "policy.yaml" };
    let Some(before) = to_json(source.as_bytes(), name).ok().filter(|_| is_read) else {
        return false;
    };
    if let Ok(unchanged) = witgate_compiler::patch(source, name, &before) {
        assert_eq!(unchanged, source);
    }

    let Ok(mut wanted) = serde_json::from_str::<serde_json::Value>(&before) else { return false };
    let place = path.split('.').take(8).fold(&mut wanted, |value, key| {
        let index = key.parse().ok().filter(|at| value.as_array().is_some_and(|it| *at < it.len()));
        if let Some::<usize>(index) = index {
            return &mut value[index];
        }
        if !value.is_object() {
            *value = serde_json::json!({});
        }
        &mut value[key]
    });
    let Ok(new) = serde_json::from_str(new) else { return false };
    *place = new;
    let wanted = wanted.to_string();
    let Ok(patched) = witgate_compiler::patch(source, name, &wanted) else { return false };
    let after = to_json(patched.as_bytes(), name).unwrap();
    assert_eq!(Tree::read(&after).unwrap().rounded(), Tree::read(&wanted).unwrap().rounded());
    true
}
