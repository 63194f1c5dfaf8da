//! JSON numbers, compared exactly.

use std::cmp::Ordering;

/// A JSON number. Comparison is by exact value, so `1.0 == 1` and `-0 == 0`.
#[derive(Clone, Copy, Debug)]
pub struct Number<'a> {
    text: &'a str,
    negative: bool,
    /// The significant digits, before and after the point, with no zero at either end.
    digits: (&'a str, &'a str),
    /// The value is `0.DIGITS` times ten to this.
    magnitude: i64,
}

impl<'a> Number<'a> {
    /// Reads text that is exactly one JSON number.
    pub fn parse(text: &'a str) -> Option<Self> {
        Self::prefix(text).filter(|number| number.text.len() == text.len())
    }

    /// Reads the number with which `text` starts.
    pub(crate) fn prefix(text: &'a str) -> Option<Self> {
        let unsigned = text.strip_prefix('-');
        let (whole, mut rest) = digits(unsigned.unwrap_or(text))?;
        if whole.len() > 1 && whole.starts_with('0') {
            return None;
        }
        let mut fraction = "";
        if let Some(after) = rest.strip_prefix('.') {
            (fraction, rest) = digits(after)?;
        }
        let mut exponent = 0;
        if let Some(after) = rest.strip_prefix(['e', 'E']) {
            let written;
            (written, rest) = digits(after.strip_prefix(['+', '-']).unwrap_or(after))?;
            // Far past any double, and far from overflow.
            let size = written
                .bytes()
                .fold(0, |size, digit| (size * 10 + i64::from(digit - b'0')).min(1 << 56));
            exponent = if after.starts_with('-') { -size } else { size };
        }
        let (digits, point) = if whole == "0" {
            let significant = fraction.trim_start_matches('0');
            (
                ("", significant.trim_end_matches('0')),
                significant.len() as i64 - fraction.len() as i64,
            )
        } else {
            let fraction = fraction.trim_end_matches('0');
            let kept = if fraction.is_empty() { whole.trim_end_matches('0') } else { whole };
            ((kept, fraction), whole.len() as i64)
        };
        let zero = digits.0.is_empty() && digits.1.is_empty();
        Some(Self {
            text: text.get(..text.len() - rest.len())?,
            negative: unsigned.is_some() && !zero,
            digits,
            magnitude: if zero { 0 } else { point + exponent },
        })
    }

    /// The number as it was written.
    pub fn text(&self) -> &'a str {
        self.text
    }

    /// One spelling for each value: plain decimal, or with an exponent if that would be very long.
    pub fn canonical(&self) -> String {
        let sign = if self.negative { "-" } else { "" };
        let digits: String = self.digits().map(char::from).collect();
        let zeros = |count: i64| "0".repeat(count as usize);
        match self.magnitude {
            _ if self.is_zero() => "0".into(),
            point @ -40..=0 => format!("{sign}0.{}{digits}", zeros(-point)),
            point @ 1..=40 => match digits.split_at_checked(point as usize) {
                Some((whole, fraction)) if !fraction.is_empty() => {
                    format!("{sign}{whole}.{fraction}")
                }
                _ => format!("{sign}{digits}{}", zeros(point - digits.len() as i64)),
            },
            point => format!("{sign}0.{digits}e{point}"),
        }
    }

    /// The value in millionths, rounded up. `None` if it is negative, or 2^63 millionths or more.
    pub fn micros(&self) -> Option<u64> {
        let places = self.magnitude + 6;
        if self.negative || places > 19 {
            return None;
        }
        let mut digits = self.digits();
        let next =
            |micros: u64, _| micros * 10 + digits.next().map_or(0, |digit| u64::from(digit - b'0'));
        let micros = (0..places).fold(0, next) + u64::from(digits.next().is_some());
        (micros < 1 << 63).then_some(micros)
    }

    pub(crate) fn fits_double(&self) -> bool {
        match self.magnitude {
            -322..=308 => true,
            -323 => self.digits().ge(*b"24703282292062328"),
            309 => self.digits().le(*b"17976931348623158"),
            _ => false,
        }
    }

    fn is_zero(&self) -> bool {
        self.digits.0.is_empty() && self.digits.1.is_empty()
    }

    fn digits(&self) -> impl Iterator<Item = u8> + use<'a> {
        self.digits.0.bytes().chain(self.digits.1.bytes())
    }
}

/// Splits off one or more leading digits.
fn digits(text: &str) -> Option<(&str, &str)> {
    let count = text.bytes().take_while(u8::is_ascii_digit).count();
    text.split_at_checked(count).filter(|_| count > 0)
}

impl Ord for Number<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        let sign = |number: &Self| if number.negative { -1 } else { i8::from(!number.is_zero()) };
        sign(self).cmp(&sign(other)).then_with(|| {
            let size = self
                .magnitude
                .cmp(&other.magnitude)
                .then_with(|| self.digits().cmp(other.digits()));
            if self.negative { size.reverse() } else { size }
        })
    }
}

impl PartialOrd for Number<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Number<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Number<'_> {}
