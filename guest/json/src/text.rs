//! Strings: escapes, case folding, and text that is safe on a terminal.

use std::borrow::Cow;
use std::fmt::Write;

use crate::scan::{plain_end, unicode_escape};

/// Reads the inside of a JSON string.
pub(crate) fn unescape(mut rest: &str) -> Cow<'_, str> {
    if plain_end(rest.as_bytes(), 0) == rest.len() {
        return Cow::Borrowed(rest);
    }
    let mut text = String::with_capacity(rest.len());
    while let Some((plain, escape)) = rest.split_at_checked(plain_end(rest.as_bytes(), 0)) {
        text.push_str(plain);
        let (character, length) = match escape.as_bytes().get(1) {
            None => break,
            Some(b'u') => {
                unicode_escape(escape.as_bytes(), 0).unwrap_or((char::REPLACEMENT_CHARACTER, 6))
            }
            Some(b'b') => ('\u{8}', 2),
            Some(b'f') => ('\u{c}', 2),
            Some(b'n') => ('\n', 2),
            Some(b'r') => ('\r', 2),
            Some(b't') => ('\t', 2),
            Some(&other) => (char::from(other), 2),
        };
        text.push(character);
        rest = escape.get(length..).unwrap_or_default();
    }
    Cow::Owned(text)
}

/// `text` as a JSON string.
pub fn quote(text: &str) -> String {
    let mut quoted = String::with_capacity(text.len() + 2);
    push_quoted(&mut quoted, text);
    quoted
}

/// Appends `text` as a JSON string.
pub fn push_quoted(out: &mut String, mut text: &str) {
    out.push('"');
    while let Some((plain, rest)) = text.split_at_checked(plain_end(text.as_bytes(), 0)) {
        out.push_str(plain);
        match rest.bytes().next() {
            None => break,
            Some(b'"') => out.push_str("\\\""),
            Some(b'\\') => out.push_str("\\\\"),
            Some(b'\n') => out.push_str("\\n"),
            Some(b'\r') => out.push_str("\\r"),
            Some(b'\t') => out.push_str("\\t"),
            Some(control) => _ = write!(out, "\\u{control:04x}"),
        }
        text = rest.get(1..).unwrap_or_default();
    }
    out.push('"');
}

/// The characters of `text` with case removed.
///
/// This joins what Go, .NET, Java or Python would join, so `K` (the Kelvin sign), `ſ` and `ı`
/// fold to ASCII letters.
pub fn fold(text: &str) -> impl Iterator<Item = char> + '_ {
    text.chars()
        .map(|character| if character == '\u{130}' { 'i' } else { character })
        .flat_map(char::to_lowercase)
        .flat_map(char::to_uppercase)
        .flat_map(char::to_lowercase)
}

/// Whether two texts are equal, or differ only in case under [`fold`].
#[inline]
pub fn folds_to_same(a: &str, b: &str) -> bool {
    for (x, y) in a.bytes().zip(b.bytes()) {
        if !(x | y).is_ascii() {
            return fold(a).eq(fold(b));
        }
        if !x.eq_ignore_ascii_case(&y) {
            return false;
        }
    }
    a.len() == b.len()
}

/// `text` on one line, with control, direction and invisible characters spelled as escapes.
pub fn printable(text: &str) -> Cow<'_, str> {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) || !text.contains(is_unprintable) {
        return Cow::Borrowed(text);
    }
    let mut shown = String::with_capacity(text.len() + 8);
    for character in text.chars() {
        if is_unprintable(character) {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    Cow::Owned(shown)
}

fn is_unprintable(character: char) -> bool {
    character.is_control()
        || matches!(character,
            '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}' | '\u{1160}' | '\u{180e}' | '\u{200b}'..='\u{200f}'
            | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '\u{3164}' | '\u{feff}' | '\u{ffa0}'
            | '\u{fff9}'..='\u{fffb}' | '\u{e0000}'..='\u{e01ef}')
}
