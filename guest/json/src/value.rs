//! Finds one's way in checked JSON text without copying it.

use std::borrow::Cow;

use crate::Number;
use crate::scan::{skip_space, string_end, value_end};
use crate::text::{folds_to_same, unescape};

/// One JSON value, as a slice of the text that holds it.
///
/// Stepping into an array or object reads it from its start, so each level costs its own length.
#[derive(Clone, Copy, Debug)]
pub struct Value<'a>(&'a str);

/// The type of a [`Value`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Kind {
    Null,
    Bool,
    Number,
    String,
    Array,
    Object,
}

/// What an object holds under a key, to a reader who may ignore case.
#[derive(Clone, Copy, Debug)]
pub enum Lookup<'a> {
    /// The key is there, and no other is like it.
    Found(Value<'a>),
    /// Neither the key nor any like it is there.
    Absent,
    /// Some key differs from it only in case.
    Ambiguous,
}

impl<'a> Value<'a> {
    /// Wraps text that was checked already. Other text gives meaningless answers, but no panic.
    pub fn trusted(text: &'a str) -> Self {
        Self(text.trim_ascii())
    }

    /// The value exactly as it was written.
    pub fn text(self) -> &'a str {
        self.0
    }

    /// The value's type.
    pub fn kind(self) -> Kind {
        match self.0.as_bytes().first() {
            Some(b'{') => Kind::Object,
            Some(b'[') => Kind::Array,
            Some(b'"') => Kind::String,
            Some(b't' | b'f') => Kind::Bool,
            Some(b'-' | b'0'..=b'9') => Kind::Number,
            _ => Kind::Null,
        }
    }

    /// A string's text, with escapes read.
    pub fn as_str(self) -> Option<Cow<'a, str>> {
        Some(unescape(self.0.strip_prefix('"')?.strip_suffix('"')?))
    }

    /// A number's exact value.
    pub fn as_number(self) -> Option<Number<'a>> {
        Number::parse(self.0)
    }

    /// A boolean's value.
    pub fn as_bool(self) -> Option<bool> {
        self.0.parse().ok()
    }

    /// An object's keys and values, in order. Other types have none.
    pub fn members(self) -> Members<'a> {
        Members(self.0.strip_prefix('{').unwrap_or_default())
    }

    /// An array's elements. Other types have none.
    pub fn elements(self) -> Elements<'a> {
        Elements(self.0.strip_prefix('[').unwrap_or_default())
    }

    /// The member with exactly this key.
    pub fn get(self, key: &str) -> Option<Self> {
        self.members().find(|(name, _)| name == key).map(|(_, value)| value)
    }

    /// The value under these keys, each inside the last.
    pub fn at(self, path: &[&str]) -> Option<Self> {
        path.iter().try_fold(self, |value, key| value.get(key))
    }

    /// The member with this key, unless another key could be taken for it.
    pub fn lookup(self, key: &str) -> Lookup<'a> {
        let mut found = Lookup::Absent;
        for (name, value) in self.members() {
            if name == key {
                found = Lookup::Found(value);
            } else if folds_to_same(&name, key) {
                return Lookup::Ambiguous;
            }
        }
        found
    }
}

/// The members of an object.
#[derive(Clone, Debug)]
pub struct Members<'a>(&'a str);

impl<'a> Members<'a> {
    /// The next member with its key as written, quotes included, so that it can be spliced.
    pub fn next_raw(&mut self) -> Option<(Value<'a>, Value<'a>)> {
        self.step().map(|(key, _, value)| (Value(key), value))
    }

    #[inline]
    fn step(&mut self) -> Option<(&'a str, bool, Value<'a>)> {
        let bytes = self.0.as_bytes();
        let start = skip_space(bytes, 0);
        bytes.get(start).filter(|byte| **byte == b'"')?;
        let (end, escaped) = string_end(bytes, start);
        let key = self.0.get(start..end)?;
        let mut rest = Elements(self.0.get(skip_space(bytes, end) + 1..)?);
        let value = rest.next()?;
        self.0 = rest.0;
        Some((key, escaped, value))
    }
}

impl<'a> Iterator for Members<'a> {
    type Item = (Cow<'a, str>, Value<'a>);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let (key, escaped, value) = self.step()?;
        let key = key.get(1..key.len() - 1)?;
        Some((if escaped { unescape(key) } else { Cow::Borrowed(key) }, value))
    }
}

/// The elements of an array.
#[derive(Clone, Debug)]
pub struct Elements<'a>(&'a str);

impl<'a> Iterator for Elements<'a> {
    type Item = Value<'a>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let bytes = self.0.as_bytes();
        let start = skip_space(bytes, 0);
        let end = value_end(bytes, start);
        let value = self.0.get(start..end).filter(|value| !value.is_empty())?;
        self.0 = self.0.get(skip_space(bytes, end) + 1..).unwrap_or_default();
        Some(Value(value))
    }
}
