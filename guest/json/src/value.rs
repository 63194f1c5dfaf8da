//! Finds one's way in checked JSON text without copying it.

use std::borrow::Cow;
use std::ops::Range;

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
    #[inline]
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
        Members { text: if self.0.starts_with('{') { self.0 } else { "" }, at: 1 }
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
        let (mut members, mut found) = (self.members(), Lookup::Absent);
        let initial = key.bytes().next().filter(u8::is_ascii);
        while let Some(member) = members.step() {
            // Nearly every other key is ruled out by its first letter, unless that is an escape.
            if let (Some(ours), Some(theirs)) =
                (initial, self.0.as_bytes().get(member.key.start + 1))
                && theirs.is_ascii_alphanumeric()
                && !theirs.eq_ignore_ascii_case(&ours)
            {
                continue;
            }
            match members.read(member) {
                Some((name, value)) if name == key => found = Lookup::Found(value),
                Some((name, _)) if !folds_to_same(&name, key) => {}
                _ => return Lookup::Ambiguous,
            }
        }
        found
    }
}

/// The members of an object.
#[derive(Clone, Debug)]
pub struct Members<'a> {
    text: &'a str,
    at: usize,
}

/// Where a member is. The key includes its quotes.
struct Member {
    key: Range<usize>,
    escaped: bool,
    value: Range<usize>,
}

impl<'a> Members<'a> {
    /// The next member with its key as written, quotes included, so that it can be spliced.
    pub fn next_raw(&mut self) -> Option<(Value<'a>, Value<'a>)> {
        let Member { key, value, .. } = self.step()?;
        Some((Value(self.text.get(key)?), Value(self.text.get(value)?)))
    }

    #[inline(always)]
    fn step(&mut self) -> Option<Member> {
        let bytes = self.text.as_bytes();
        let start = skip_space(bytes, self.at);
        bytes.get(start).filter(|byte| **byte == b'"')?;
        let (end, escaped) = string_end(bytes, start);
        let first = skip_space(bytes, skip_space(bytes, end) + 1);
        let last = value_end(bytes, first);
        self.at = skip_space(bytes, last) + 1;
        (first < last).then_some(Member { key: start..end, escaped, value: first..last })
    }

    #[inline(always)]
    fn read(&self, Member { key, escaped, value }: Member) -> Option<(Cow<'a, str>, Value<'a>)> {
        let key = self.text.get(key.start + 1..key.end - 1)?;
        let key = if escaped { unescape(key) } else { Cow::Borrowed(key) };
        Some((key, Value(self.text.get(value)?)))
    }
}

impl<'a> Iterator for Members<'a> {
    type Item = (Cow<'a, str>, Value<'a>);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let member = self.step()?;
        self.read(member)
    }
}

/// The elements of an array.
#[derive(Clone, Debug)]
pub struct Elements<'a>(&'a str);

impl<'a> Iterator for Elements<'a> {
    type Item = Value<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let bytes = self.0.as_bytes();
        let start = skip_space(bytes, 0);
        let end = value_end(bytes, start);
        let value = self.0.get(start..end).filter(|value| !value.is_empty())?;
        self.0 = self.0.get(skip_space(bytes, end) + 1..).unwrap_or_default();
        Some(Value(value))
    }
}
