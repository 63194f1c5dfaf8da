//! Changes and compares JSON text, leaving every other byte as it was.

use std::borrow::Cow;

use crate::{Kind, Value, push_quoted};

/// `whole`, with each of some values inside it replaced by JSON text.
///
/// `None` unless the values are slices of `whole`, in order, and do not overlap.
pub fn splice<'a>(
    whole: &str,
    edits: impl IntoIterator<Item = (Value<'a>, impl AsRef<str>)>,
) -> Option<String> {
    let mut out = String::with_capacity(whole.len());
    let mut done = 0;
    for (old, new) in edits {
        let start = old.text().as_ptr().addr().checked_sub(whole.as_ptr().addr())?;
        out.push_str(whole.get(done..start)?);
        out.push_str(new.as_ref());
        done = start + old.text().len();
    }
    out.push_str(whole.get(done..)?);
    Some(out)
}

/// An object with `key` set to the JSON text `new`. Any other type counts as an empty object.
pub fn with_member(object: Value<'_>, key: &str, new: &str) -> String {
    if let Some(edited) = object.get(key).and_then(|old| splice(object.text(), [(old, new)])) {
        return edited;
    }
    let open = object.text().strip_suffix('}').map_or("{", str::trim_ascii_end);
    let mut out = String::with_capacity(open.len() + key.len() + new.len() + 5);
    out.push_str(open);
    if open != "{" {
        out.push(',');
    }
    push_quoted(&mut out, key);
    out.extend([":", new, "}"]);
    out
}

/// An object without `key`.
pub fn without_member(object: Value<'_>, key: &str) -> String {
    let mut out = String::from("{");
    let mut members = object.members();
    while let Some((name, value)) = members.next_raw() {
        if name.as_str().is_some_and(|name| name != key) {
            out.extend([if out.len() > 1 { "," } else { "" }, name.text(), ":", value.text()]);
        }
    }
    out + "}"
}

/// Checked JSON text with no CR or LF, which can only be white space there.
pub fn one_line(text: &str) -> Cow<'_, str> {
    let bytes = text.as_bytes();
    if bytes.contains(&b'\n') || bytes.contains(&b'\r') {
        text.replace(['\n', '\r'], " ").into()
    } else {
        text.into()
    }
}

/// One spelling for each value: keys sorted, no white space, plain escapes and numbers.
pub fn canonical(value: Value<'_>) -> String {
    let mut out = String::with_capacity(value.text().len());
    push_canonical(&mut out, value);
    out
}

/// Whether two values differ only in key order, white space, escapes or the spelling of numbers.
pub fn same(a: Value<'_>, b: Value<'_>) -> bool {
    match (a.kind(), b.kind()) {
        _ if a.text() == b.text() => true,
        (Kind::Object, Kind::Object) => {
            let (a, b) = (sorted_members(a), sorted_members(b));
            let same_keys = a.iter().map(|it| &it.0).eq(b.iter().map(|it| &it.0));
            same_keys && a.iter().zip(&b).all(|(a, b)| same(a.1, b.1))
        }
        (Kind::Array, Kind::Array) => {
            let mut others = b.elements();
            a.elements().all(|a| others.next().is_some_and(|b| same(a, b)))
                && others.next().is_none()
        }
        (Kind::String, Kind::String) => a.as_str() == b.as_str(),
        (Kind::Number, Kind::Number) => a.as_number() == b.as_number(),
        _ => false,
    }
}

fn sorted_members(object: Value<'_>) -> Vec<(Cow<'_, str>, Value<'_>)> {
    let mut members: Vec<_> = object.members().collect();
    members.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    members
}

fn push_canonical(out: &mut String, value: Value<'_>) {
    match value.kind() {
        Kind::Object => {
            out.push('{');
            for (index, (key, value)) in sorted_members(value).into_iter().enumerate() {
                out.push_str(if index > 0 { "," } else { "" });
                push_quoted(out, &key);
                out.push(':');
                push_canonical(out, value);
            }
            out.push('}');
        }
        Kind::Array => {
            out.push('[');
            for (index, element) in value.elements().enumerate() {
                out.push_str(if index > 0 { "," } else { "" });
                push_canonical(out, element);
            }
            out.push(']');
        }
        Kind::String => push_quoted(out, &value.as_str().unwrap_or_default()),
        Kind::Number => out.extend(value.as_number().map(|number| number.canonical())),
        Kind::Bool | Kind::Null => out.push_str(value.text()),
    }
}
