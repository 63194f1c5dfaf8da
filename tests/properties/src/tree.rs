//! JSON as serde_json reads it, to compare with what witgate read.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;
use witgate_json::{Kind, Value};

#[derive(Clone, Debug, PartialEq)]
pub enum Tree {
    Null,
    Bool(bool),
    /// As it was written.
    Number(String),
    Text(String),
    List(Vec<Tree>),
    Map(BTreeMap<String, Tree>),
}

impl Tree {
    /// Reads with serde_json alone. `None` for a repeated key or a lone surrogate, too.
    pub fn read(text: &str) -> Option<Self> {
        Self::from_raw(serde_json::from_str(text).ok()?, 300)
    }

    fn from_raw(raw: &RawValue, depth: usize) -> Option<Self> {
        let (text, inner) = (raw.get(), |raw| Self::from_raw(raw, depth.checked_sub(1)?));
        Some(match text.as_bytes()[0] {
            b'n' => Self::Null,
            b't' | b'f' => Self::Bool(text == "true"),
            b'"' => Self::Text(serde_json::from_str(text).ok()?),
            b'[' => {
                let items: Vec<&RawValue> = serde_json::from_str(text).ok()?;
                Self::List(items.into_iter().map(inner).collect::<Option<_>>()?)
            }
            b'{' => {
                let mut map = BTreeMap::new();
                for (key, raw) in members(text)? {
                    if map.insert(key, inner(raw)?).is_some() {
                        return None;
                    }
                }
                Self::Map(map)
            }
            _ => Self::Number(text.into()),
        })
    }

    /// Reads with witgate-json alone.
    pub fn of(value: Value<'_>) -> Self {
        match value.kind() {
            Kind::Null => Self::Null,
            Kind::Bool => Self::Bool(value.as_bool().unwrap()),
            Kind::Number => Self::Number(value.as_number().unwrap().text().into()),
            Kind::String => Self::Text(value.as_str().unwrap().into()),
            Kind::Array => Self::List(value.elements().map(Self::of).collect()),
            Kind::Object => {
                Self::Map(value.members().map(|(key, it)| (key.into(), Self::of(it))).collect())
            }
        }
    }

    /// The value under these keys, unless it is null.
    pub fn at(&self, path: &[&str]) -> Option<&Self> {
        let found = path.iter().try_fold(self, |tree, key| tree.map()?.get(*key));
        found.filter(|found| **found != Self::Null)
    }

    pub fn map(&self) -> Option<&BTreeMap<String, Self>> {
        if let Self::Map(map) = self { Some(map) } else { None }
    }

    pub fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    /// A copy with `new` under these keys. What is no map on the way becomes one.
    pub fn with(&self, path: &[&str], new: &Self) -> Self {
        let [key, rest @ ..] = path else { return new.clone() };
        let mut map = self.map().cloned().unwrap_or_default();
        let inner = map.get(*key).unwrap_or(&Self::Null).with(rest, new);
        map.insert((*key).into(), inner);
        Self::Map(map)
    }

    /// Whether it nests at most so deep, and a double holds each of its numbers.
    pub fn is_portable(&self, depth: usize) -> bool {
        match self {
            Self::Number(text) => {
                let mut digits = text.bytes().take_while(|byte| !b"eE".contains(byte));
                let (zero, double) = (!digits.any(|byte| byte > b'0'), double(text));
                double.is_finite() && (double == 0.0) == zero
            }
            Self::List(items) => depth > 0 && items.iter().all(|it| it.is_portable(depth - 1)),
            Self::Map(map) => depth > 0 && map.values().all(|it| it.is_portable(depth - 1)),
            _ => true,
        }
    }

    /// A copy in which numbers that are the same double are spelled the same.
    pub fn rounded(&self) -> Self {
        match self {
            Self::Number(text) => Self::Number(format!("{:e}", double(text) + 0.0)),
            Self::List(items) => Self::List(items.iter().map(Self::rounded).collect()),
            Self::Map(map) => {
                Self::Map(map.iter().map(|(k, v)| (k.clone(), v.rounded())).collect())
            }
            other => other.clone(),
        }
    }
}

pub fn double(text: &str) -> f64 {
    text.parse().unwrap()
}

/// An object's members, repeats included.
fn members(text: &str) -> Option<Vec<(String, &RawValue)>> {
    struct Members;
    impl<'a> Visitor<'a> for Members {
        type Value = Vec<(String, &'a RawValue)>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            std::iter::from_fn(|| map.next_entry().transpose()).collect()
        }
    }
    serde_json::Deserializer::from_str(text).deserialize_map(Members).ok()
}
