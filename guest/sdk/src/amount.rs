//! Exact quantities.

use std::fmt;
use std::str::FromStr;

use serde::de::{self, Deserialize, Deserializer, Visitor};
use witgate_json::Number;

use crate::Error;

/// The name under which an [`Amount`] asks the SDK's deserializer for a number's own digits.
pub(crate) const DIGITS: &str = "$witgate::Amount";

const ONE: u64 = 1_000_000;
const RANGE: &str = "a number, zero or more, and below 9223372036854";

/// A quantity of zero or more, exact to a millionth. Finer fractions round up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Amount(u64);

impl Amount {
    /// Nothing.
    pub const ZERO: Self = Self(0);
    /// One call.
    pub const ONE: Self = Self(ONE);
    /// The most that a counter holds.
    pub const MAX: Self = Self(u64::MAX >> 1);

    /// This many millionths, or [`Amount::MAX`] if that is less.
    pub fn from_micros(micros: u64) -> Self {
        Self(micros).min(Self::MAX)
    }

    /// The amount in millionths.
    pub fn micros(self) -> u64 {
        self.0
    }

    /// The sum, unless it passes [`Amount::MAX`].
    pub fn checked_add(self, other: Self) -> Option<Self> {
        Some(Self(self.0 + other.0)).filter(|sum| *sum <= Self::MAX)
    }
}

/// Whole units, up to [`Amount::MAX`].
impl From<u64> for Amount {
    fn from(units: u64) -> Self {
        Self::from_micros(units.saturating_mul(ONE))
    }
}

impl FromStr for Amount {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let micros = Number::parse(text).and_then(|number| number.micros());
        micros.map(Self).ok_or_else(|| Error::new(format_args!("expected {RANGE}")))
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = format!("{}.{:06}", self.0 / ONE, self.0 % ONE);
        f.pad(text.trim_end_matches('0').trim_end_matches('.'))
    }
}

impl<'de> Deserialize<'de> for Amount {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_newtype_struct(DIGITS, Digits)
    }
}

struct Digits;

impl<'de> Visitor<'de> for Digits {
    type Value = Amount;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(RANGE)
    }

    fn visit_bytes<E: de::Error>(self, digits: &[u8]) -> Result<Amount, E> {
        str::from_utf8(digits).unwrap_or_default().parse().map_err(E::custom)
    }

    // The rest serve other deserializers, and serde's buffering under `flatten` and `untagged`.
    fn visit_newtype_struct<D: Deserializer<'de>>(self, inner: D) -> Result<Amount, D::Error> {
        inner.deserialize_any(self)
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Amount, E> {
        number.to_string().parse().map_err(E::custom)
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Amount, E> {
        number.to_string().parse().map_err(E::custom)
    }
}
