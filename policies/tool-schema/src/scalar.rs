//! The keywords that hold no schema of their own.

use regex_lite::Regex;
use witgate_guest::{Json, Kind};
use witgate_json::{Number, same};

/// Whether `value` meets a keyword, or `None` if the keyword is invalid. Unknown ones are notes.
pub(crate) fn holds(name: &str, keyword: Json<'_>, value: Json<'_>) -> Option<bool> {
    let size = || match value.kind() {
        Kind::String => value.as_str().map_or(0, |text| text.chars().count()),
        Kind::Array => value.elements().count(),
        _ => value.members().count(),
    };
    Some(match (name, value.kind()) {
        ("type", _) if keyword.kind() == Kind::Array => {
            keyword.elements().any(|it| is_a(value, it))
        }
        ("type", _) => is_a(value, keyword),
        ("const", _) => same(keyword, value),
        ("enum", _) => keyword.elements().any(|choice| same(choice, value)),
        ("minimum", Kind::Number) => value.as_number()? >= keyword.as_number()?,
        ("maximum", Kind::Number) => value.as_number()? <= keyword.as_number()?,
        ("exclusiveMinimum", Kind::Number) => value.as_number()? > keyword.as_number()?,
        ("exclusiveMaximum", Kind::Number) => value.as_number()? < keyword.as_number()?,
        ("multipleOf", Kind::Number) => is_multiple(value.as_number()?, keyword.as_number()?)?,
        ("pattern", Kind::String) => matches(&keyword.as_str()?, &value.as_str()?)?,
        ("minLength", Kind::String)
        | ("minItems", Kind::Array)
        | ("minProperties", Kind::Object) => size() >= count(keyword)?,
        ("maxLength", Kind::String)
        | ("maxItems", Kind::Array)
        | ("maxProperties", Kind::Object) => size() <= count(keyword)?,
        _ => true,
    })
}

pub(crate) fn count(keyword: Json<'_>) -> Option<usize> {
    let count: u64 = keyword.as_number()?.canonical().parse().ok()?;
    Some(usize::try_from(count).unwrap_or(usize::MAX))
}

/// `None` for a pattern that regex-lite lacks the syntax for, such as look-around.
pub(crate) fn matches(pattern: &str, text: &str) -> Option<bool> {
    Some(Regex::new(pattern).ok()?.is_match(text))
}

fn is_a(value: Json<'_>, name: Json<'_>) -> bool {
    match (&*name.as_str().unwrap_or_default(), value.kind()) {
        ("integer", _) => value.as_number().is_some_and(|number| !number.canonical().contains('.')),
        ("null", Kind::Null)
        | ("boolean", Kind::Bool)
        | ("number", Kind::Number)
        | ("string", Kind::String)
        | ("array", Kind::Array)
        | ("object", Kind::Object) => true,
        _ => false,
    }
}

/// In decimal, where 19.99 is a multiple of 0.01. `None` past 38 digits.
fn is_multiple(value: Number<'_>, step: Number<'_>) -> Option<bool> {
    let (value, step) = (value.canonical(), step.canonical());
    let places = |text: &str| text.split_once('.').map_or(0, |(_, fraction)| fraction.len());
    let scale = places(&value).max(places(&step));
    let scaled =
        |text: &str| (text.replace('.', "") + &"0".repeat(scale - places(text))).parse::<i128>();
    Some(scaled(&value).ok()?.checked_rem(scaled(&step).ok()?)? == 0)
}
