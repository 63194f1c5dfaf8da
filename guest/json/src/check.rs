//! Checks JSON text, refusing whatever two parsers could read differently.

use std::borrow::Cow;
use std::fmt;

use crate::scan::{code_unit, plain_end, skip_space, unicode_escape};
use crate::text::unescape;
use crate::{Number, Value};

/// Checks `text` with the default [`Parser`].
pub fn parse(text: &str) -> Result<Value<'_>, Error> {
    Parser::new().parse(text)
}

/// How strictly text is checked. A repeated key is always refused.
#[derive(Clone, Copy, Debug)]
pub struct Parser {
    depth: usize,
    portable: bool,
}

impl Default for Parser {
    fn default() -> Self {
        Self::new()
    }
}

impl Parser {
    /// The most that [`Parser::depth`] can allow, since checking recurses.
    pub const DEEPEST: usize = 1024;

    /// Allows 128 levels, and refuses lone surrogates and numbers that no double holds.
    pub const fn new() -> Self {
        Self { depth: 128, portable: true }
    }

    /// Allows this many levels of arrays and objects.
    pub fn depth(self, depth: usize) -> Self {
        Self { depth: depth.min(Self::DEEPEST), ..self }
    }

    /// Accepts lone surrogates, which read as U+FFFD, and numbers of any size. For replies:
    /// servers written in JavaScript cut strings in the middle of a pair.
    pub const fn tolerant(self) -> Self {
        Self { portable: false, ..self }
    }

    /// Checks that `text` is one JSON value.
    pub fn parse(self, text: &str) -> Result<Value<'_>, Error> {
        let mut checker = Checker { text, at: 0, portable: self.portable, keys: Vec::new() };
        let checked = checker.value(self.depth).and_then(|()| match checker.peek() {
            None => Ok(()),
            Some(_) => Err(Fault::Expected("the end of the text")),
        });
        match checked {
            Ok(()) => Ok(Value::trusted(text)),
            Err(Fault::TooDeep(_)) => {
                Err(Error { fault: Fault::TooDeep(self.depth), offset: checker.at })
            }
            Err(fault) => Err(Error { fault, offset: checker.at }),
        }
    }
}

/// Why and where text was refused. It never quotes the text, so it is safe to log.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Error {
    /// What is wrong.
    pub fault: Fault,
    /// The byte at which it was found.
    pub offset: usize,
}

/// What is wrong with JSON text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// The grammar calls for this.
    Expected(&'static str),
    /// An object has the same key twice, once escapes are read.
    RepeatedKey,
    /// Nesting passes this limit.
    TooDeep(usize),
    /// A `\u` escape is half of a surrogate pair.
    LoneSurrogate,
    /// A double would read the number as infinite, or as zero when it is not.
    NumberOutOfRange,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.fault {
            Fault::Expected(what) => write!(f, "not JSON: expected {what}"),
            Fault::RepeatedKey => write!(f, "an object repeats a key"),
            Fault::TooDeep(limit) => write!(f, "nested deeper than the limit of {limit}"),
            Fault::LoneSurrogate => write!(f, "a string holds half of a surrogate pair"),
            Fault::NumberOutOfRange => write!(f, "a number is beyond the range of a double"),
        }?;
        write!(f, " (at byte {})", self.offset)
    }
}

impl std::error::Error for Error {}

struct Checker<'a> {
    text: &'a str,
    at: usize,
    portable: bool,
    /// The keys of every open object, with their offsets.
    keys: Vec<(Cow<'a, str>, usize)>,
}

impl Checker<'_> {
    #[inline]
    fn peek(&mut self) -> Option<u8> {
        self.at = skip_space(self.text.as_bytes(), self.at);
        self.text.as_bytes().get(self.at).copied()
    }

    fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.at += usize::from(found);
        found
    }

    fn value(&mut self, depth: usize) -> Result<(), Fault> {
        match self.peek() {
            Some(b'{') => self.object(depth.checked_sub(1).ok_or(Fault::TooDeep(0))?),
            Some(b'[') => self.array(depth.checked_sub(1).ok_or(Fault::TooDeep(0))?),
            Some(b'"') => self.string().map(drop),
            Some(b'-' | b'0'..=b'9') => {
                let number = Number::prefix(self.text.get(self.at..).unwrap_or_default());
                let number = number.ok_or(Fault::Expected("a number"))?;
                if self.portable && !number.fits_double() {
                    return Err(Fault::NumberOutOfRange);
                }
                self.at += number.text().len();
                Ok(())
            }
            _ => {
                let rest = self.text.get(self.at..).unwrap_or_default();
                let word =
                    ["true", "false", "null"].into_iter().find(|word| rest.starts_with(word));
                self.at += word.ok_or(Fault::Expected("a value"))?.len();
                Ok(())
            }
        }
    }

    fn array(&mut self, depth: usize) -> Result<(), Fault> {
        self.at += 1;
        if self.eat(b']') {
            return Ok(());
        }
        loop {
            self.value(depth)?;
            if !self.eat(b',') {
                return self.eat(b']').then_some(()).ok_or(Fault::Expected("`,` or `]`"));
            }
        }
    }

    fn object(&mut self, depth: usize) -> Result<(), Fault> {
        self.at += 1;
        if self.eat(b'}') {
            return Ok(());
        }
        let first = self.keys.len();
        loop {
            if self.peek() != Some(b'"') {
                return Err(Fault::Expected("a key in double quotes"));
            }
            let start = self.at;
            let escaped = self.string()?;
            let key = self.text.get(start + 1..self.at - 1).unwrap_or_default();
            self.keys.push((if escaped { unescape(key) } else { Cow::Borrowed(key) }, start));
            if !self.eat(b':') {
                return Err(Fault::Expected("`:`"));
            }
            self.value(depth)?;
            if self.eat(b'}') {
                break;
            }
            if !self.eat(b',') {
                return Err(Fault::Expected("`,` or `}`"));
            }
        }
        if let Some(again) = repeated(self.keys.get_mut(first..).unwrap_or_default()) {
            self.at = again;
            return Err(Fault::RepeatedKey);
        }
        self.keys.truncate(first);
        Ok(())
    }

    /// Passes a string, and says whether it holds an escape.
    #[inline(always)]
    fn string(&mut self) -> Result<bool, Fault> {
        let bytes = self.text.as_bytes();
        let mut escaped = false;
        self.at += 1;
        loop {
            self.at = plain_end(bytes, self.at);
            self.at += match bytes.get(self.at..).unwrap_or_default() {
                [b'"', ..] => {
                    self.at += 1;
                    return Ok(escaped);
                }
                [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
                [b'\\', ..] => match unicode_escape(bytes, self.at) {
                    Some((_, length)) => length,
                    None if code_unit(bytes, self.at).is_none() => {
                        return Err(Fault::Expected("a valid escape"));
                    }
                    None if self.portable => return Err(Fault::LoneSurrogate),
                    None => 6,
                },
                [] => return Err(Fault::Expected("a closing quote")),
                _ => return Err(Fault::Expected("an escape in place of a control character")),
            };
            escaped = true;
        }
    }
}

/// The offset of a key that repeats an earlier one.
fn repeated(keys: &mut [(Cow<'_, str>, usize)]) -> Option<usize> {
    if keys.len() <= 8 {
        let is_repeat = |place, key: &str| keys.iter().take(place).any(|(it, _)| it == key);
        let again = keys.iter().enumerate().find(|(place, (key, _))| is_repeat(*place, key));
        return again.map(|(_, (_, offset))| *offset);
    }
    // Sorted, not hashed: the sender picks the keys, and a guest has no random seed.
    keys.sort_unstable_by(|a, b| (a.0.len(), a).cmp(&(b.0.len(), b)));
    keys.array_windows().find(|[a, b]| a.0 == b.0).map(|[_, (_, offset)]| *offset)
}
