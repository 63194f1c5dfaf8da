//! Strict JSON.

use witgate_json::{Parser, Value, canonical, one_line, parse, quote, with_member, without_member};

use crate::tree::{Tree, double};

/// Text is accepted exactly if it is portable JSON, reads as in serde_json, and survives each edit.
pub fn json(input: &[u8]) -> bool {
    let text = &*String::from_utf8_lossy(input);
    assert_eq!(Tree::read(&quote(text)), Some(Tree::Text(text.into())));
    wander(Value::trusted(text), 4);

    let (theirs, ours) = (Tree::read(text).filter(|tree| tree.is_portable(128)), parse(text));
    assert_eq!(ours.clone().ok().map(Tree::of), theirs);
    if Parser::new().tolerant().parse(text).is_ok() {
        serde_json::from_str::<serde::de::IgnoredAny>(text).unwrap();
    }
    let (Ok(value), Some(tree)) = (ours, theirs) else { return false };

    assert_eq!(Tree::read(&one_line(text)).as_ref(), Some(&tree));
    let plain = canonical(value);
    assert_eq!(Tree::read(&plain).unwrap().rounded(), tree.rounded());
    assert_eq!(canonical(parse(&plain).unwrap()), plain);

    for key in tree.map().into_iter().flat_map(|map| map.keys()).take(3) {
        assert_eq!(value.get(key).map(Tree::of).as_ref(), tree.map().unwrap().get(key));
        let mut fewer = tree.map().unwrap().clone();
        fewer.remove(key);
        assert_eq!(Tree::read(&without_member(value, key)), Some(Tree::Map(fewer)));
        for key in [key, "\"new\""] {
            assert_eq!(Tree::read(&with_member(value, key, text)), Some(tree.with(&[key], &tree)));
        }
    }
    let numbers = Vec::from_iter(value.elements().filter_map(Value::as_number));
    for pair in numbers.windows(2) {
        let (a, b) = (double(pair[0].text()), double(pair[1].text()));
        assert!(a == b || a.partial_cmp(&b) == Some(pair[0].cmp(&pair[1])));
    }
    true
}

/// Salvage reads text that was refused, which must not panic.
fn wander(value: Value<'_>, depth: usize) {
    let _ = (value.as_str(), value.as_number().map(|number| number.micros()), value.lookup("id"));
    for inner in value.elements().chain(value.members().map(|(_, inner)| inner)) {
        if depth > 0 {
            wander(inner, depth - 1);
        }
    }
}
