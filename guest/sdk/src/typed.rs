//! Reads JSON into an author's types.
//!
//! serde_json would take `Force` for an unknown key and leave `force` unset, read amounts through
//! floats, and quote the agent's values in its errors. This deserializer does none of those.

use std::fmt;

use serde::de::value::{MapAccessDeserializer, SeqDeserializer};
use serde::de::{self, DeserializeOwned, DeserializeSeed, IntoDeserializer, Visitor};
use witgate_json::{Kind, Lookup, Members, Value, folds_to_same};

use crate::amount::DIGITS;
use crate::{Error, Result};

/// Reads a value as a `T`. A key that differs from one of `T`'s fields only in case is an error.
pub fn from_json<T: DeserializeOwned>(json: Value<'_>) -> Result<T> {
    Ok(T::deserialize(Reader(json))?)
}

/// Reads one member of an object, which is a `what` to the reader of an error.
pub(crate) fn member<T: DeserializeOwned>(object: Value<'_>, what: &str, key: &str) -> Result<T> {
    let refuse = |why: &dyn fmt::Display| Error::new(format_args!("the {what} `{key}`{why}"));
    match object.lookup(key) {
        Lookup::Found(value) => from_json(value).map_err(|why| refuse(&format_args!(": {why}"))),
        Lookup::Absent => from_json(Value::trusted("null")).map_err(|_| refuse(&" is missing")),
        Lookup::Ambiguous => Err(refuse(&" is written in another case")),
    }
}

#[derive(Debug)]
struct Mismatch(String);

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Mismatch {}

impl de::Error for Mismatch {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self(message.to_string())
    }

    fn invalid_type(_: de::Unexpected<'_>, expected: &dyn de::Expected) -> Self {
        Self(format!("expected {expected}"))
    }

    fn invalid_value(found: de::Unexpected<'_>, expected: &dyn de::Expected) -> Self {
        Self::invalid_type(found, expected)
    }

    fn unknown_variant(_: &str, expected: &'static [&'static str]) -> Self {
        Self(format!("expected one of: {}", expected.join(", ")))
    }
}

struct Reader<'a>(Value<'a>);

impl<'de> IntoDeserializer<'de, Mismatch> for Reader<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> de::Deserializer<'de> for Reader<'de> {
    type Error = Mismatch;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        let text = self.0.text();
        match self.0.kind() {
            Kind::Null => visitor.visit_unit(),
            Kind::Bool => visitor.visit_bool(text == "true"),
            Kind::String => visitor.visit_string(self.0.as_str().unwrap_or_default().into_owned()),
            Kind::Array => {
                SeqDeserializer::new(self.0.elements().map(Reader)).deserialize_any(visitor)
            }
            Kind::Object => visitor.visit_map(Object::new(self.0, &[])),
            Kind::Number => {
                // By value, so that `5.0` and `5e0` are the integer that a server takes them for.
                let text = self.0.as_number().map(|number| number.canonical()).unwrap_or_default();
                match (text.parse(), text.parse()) {
                    (Ok(number), _) => visitor.visit_u64(number),
                    (_, Ok(number)) => visitor.visit_i64(number),
                    _ => visitor.visit_f64(text.parse().map_err(de::Error::custom)?),
                }
            }
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        if self.0.kind() == Kind::Null { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        if name == DIGITS {
            return visitor.visit_bytes(self.0.text().as_bytes());
        }
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        match (self.0.kind(), self.0.members().next()) {
            (Kind::Object | Kind::Null, None) => visitor.visit_unit(),
            _ => Err(Mismatch("expected nothing but `{}`".into())),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        if self.0.kind() != Kind::Object {
            return Err(Mismatch("expected an object".into()));
        }
        visitor.visit_map(Object::new(self.0, fields))
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        match self.0.as_str() {
            Some(name) => visitor.visit_enum(name.into_deserializer()),
            None if self.0.members().count() == 1 => {
                visitor.visit_enum(MapAccessDeserializer::new(Object::new(self.0, &[])))
            }
            None => Err(Mismatch("expected a string, or an object with one key".into())),
        }
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit
        seq tuple tuple_struct map identifier
    }
}

struct Object<'a> {
    members: Members<'a>,
    fields: &'static [&'static str],
    /// The value of the key that was read last, and the field that it fills.
    next: Option<(Value<'a>, Option<&'static str>)>,
}

impl<'a> Object<'a> {
    fn new(object: Value<'a>, fields: &'static [&'static str]) -> Self {
        Self { members: object.members(), fields, next: None }
    }
}

impl<'de> de::MapAccess<'de> for Object<'de> {
    type Error = Mismatch;

    fn next_key_seed<K>(&mut self, seed: K) -> Result<Option<K::Value>, Mismatch>
    where
        K: DeserializeSeed<'de>,
    {
        let Some((key, value)) = self.members.next() else { return Ok(None) };
        let field = self.fields.iter().copied().find(|field| *field == key);
        if field.is_none()
            && let Some(like) = self.fields.iter().find(|field| folds_to_same(field, &key))
        {
            return Err(Mismatch(format!("`{like}` is written in another case")));
        }
        self.next = Some((value, field));
        seed.deserialize(key.into_deserializer()).map(Some)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, Mismatch> {
        let (value, field) = self.next.take().ok_or_else(|| Mismatch("expected a key".into()))?;
        seed.deserialize(Reader(value)).map_err(|why| match field {
            Some(field) => Mismatch(format!("`{field}`: {why}")),
            None => why,
        })
    }
}
