//! JSON numbers, compared exactly.

use std::cmp::Ordering;

/// A JSON number. Comparison is by exact value, so `1.0 == 1` and `-0 == 0`.
#[derive(Clone, Copy, Debug)]
pub struct Number<'a> {
    text: &'a str,
    negative: bool,
    /// The significant digits, before and after the point, with no zero at either end.
    digits: (&'a [u8], &'a [u8]),
    /// The value is `0.DIGITS` times ten to this.
    magnitude: i64,
}

impl<'a> Number<'a> {
    /// Reads text that is exactly one JSON number.
    #[inline]
    pub fn parse(text: &'a str) -> Option<Self> {
        Self::prefix(text).filter(|number| number.text.len() == text.len())
    }

    /// Reads the number with which `text` starts.
    #[inline]
    pub(crate) fn prefix(text: &'a str) -> Option<Self> {
        let unsigned = text.as_bytes().strip_prefix(b"-");
        let (whole, mut rest) = digits(unsigned.unwrap_or(text.as_bytes()))?;
        let mut fraction = [].as_slice();
        if let [b'.', after @ ..] = rest {
            (fraction, rest) = digits(after)?;
        }
        let mut exponent = 0;
        if let [b'e' | b'E', after @ ..] = rest {
            (exponent, rest) = read_exponent(after)?;
        }
        let (digits, point) = match (whole, without_last_zeros(fraction)) {
            ([b'0'], fraction) => {
                let zeros = fraction.iter().take_while(|digit| **digit == b'0').count();
                (([].as_slice(), fraction.get(zeros..)?), -(zeros as i64))
            }
            ([b'0', ..], _) => return None,
            (_, []) => ((without_last_zeros(whole), [].as_slice()), whole.len() as i64),
            digits => (digits, whole.len() as i64),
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
        let (mut micros, mut places) = (0u64, places);
        for digit in self.digits() {
            if places <= 0 {
                micros += 1;
                break;
            }
            (micros, places) = (micros * 10 + u64::from(digit - b'0'), places - 1);
        }
        let micros = micros * 10u64.pow(places.max(0) as u32);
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
        self.digits.0.iter().chain(self.digits.1).copied()
    }
}

/// Splits off one or more leading digits.
#[inline]
fn digits(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let count = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
    text.split_at_checked(count).filter(|_| count > 0)
}

#[inline]
fn without_last_zeros(mut digits: &[u8]) -> &[u8] {
    while let [rest @ .., b'0'] = digits {
        digits = rest;
    }
    digits
}

/// Splits off what follows an `e`.
fn read_exponent(text: &[u8]) -> Option<(i64, &[u8])> {
    let (sign, (written, rest)) = match text {
        [b'-', unsigned @ ..] => (-1, digits(unsigned)?),
        [b'+', unsigned @ ..] | unsigned => (1, digits(unsigned)?),
    };
    // Far past any double, and far from overflow.
    let size =
        written.iter().fold(0, |size, digit| (size * 10 + i64::from(digit - b'0')).min(1 << 56));
    Some((sign * size, rest))
}

impl Ord for Number<'_> {
    #[inline]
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
