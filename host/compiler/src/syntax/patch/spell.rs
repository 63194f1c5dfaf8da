//! Writes new values as JSON or YAML.

use witgate_json::{Kind, Value, printable};

use super::Addition;

/// A value on one line.
pub(super) fn flow(value: Value<'_>, json: bool) -> String {
    let inside = || Vec::from_iter(parts(value).iter().map(|it| flow_item(it, json))).join(", ");
    match value.kind() {
        Kind::Object => format!("{{{}}}", inside()),
        Kind::Array => format!("[{}]", inside()),
        _ => value.as_str().map_or_else(|| value.text().into(), |text| string(&text, json)),
    }
}

pub(super) fn flow_item((key, value): &Addition<'_>, json: bool) -> String {
    let key = key.as_ref().map(|key| string(key, json) + ": ");
    key.unwrap_or_default() + &flow(*value, json)
}

/// YAML lines, each after a line break. A list's elements take one line each.
pub(super) fn block(items: &[Addition<'_>], column: usize) -> String {
    let line = |item: &Addition<'_>| match (item, parts(item.1)) {
        ((None, value), _) => format!("- {}", flow(*value, false)),
        (_, parts) if parts.is_empty() => flow_item(item, false),
        ((Some(key), _), parts) => format!("{}:{}", string(key, false), block(&parts, column + 2)),
    };
    items.iter().map(|item| format!("\n{:column$}{}", "", line(item))).collect()
}

fn parts(value: Value<'_>) -> Vec<Addition<'_>> {
    match value.kind() {
        Kind::Object => value.members().map(|(key, value)| (Some(key.into()), value)).collect(),
        Kind::Array => value.elements().map(|value| (None, value)).collect(),
        _ => Vec::new(),
    }
}

/// Servers choose tools' names, so whatever an editor would not show becomes an escape.
fn string(text: &str, json: bool) -> String {
    let word = text.starts_with(|first: char| first.is_ascii_alphabetic())
        && text.chars().all(|it| it.is_ascii_alphanumeric() || "_.-".contains(it));
    let keyword =
        "true false null yes no on off y n".split(' ').any(|it| it.eq_ignore_ascii_case(text));
    if word && !keyword && !json {
        return text.into();
    }
    let escape = |it: char| match it.to_string() {
        plain if it == '"' || it == '\\' => format!("\\{plain}"),
        plain if printable(&plain) == plain && !matches!(it, '\u{fffe}' | '\u{ffff}') => plain,
        _ if !json && it.len_utf16() == 2 => format!("\\U{:08x}", u32::from(it)),
        plain => plain.encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}
