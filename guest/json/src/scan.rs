//! Finds where a token ends. On malformed text these stop early or at the end, and never panic.

const ONES: u64 = u64::MAX / 255;

#[inline]
pub(crate) fn skip_space(bytes: &[u8], mut at: usize) -> usize {
    while let Some(b' ' | b'\t' | b'\n' | b'\r') = bytes.get(at) {
        at += 1;
    }
    at
}

/// Sets the high bit of the first byte that is less than `bound`, and perhaps of later ones.
#[inline(always)]
fn below(word: u64, bound: u8) -> u64 {
    word.wrapping_sub(ONES * u64::from(bound)) & !word & (ONES << 7)
}

#[inline(always)]
fn equal(word: u64, byte: u8) -> u64 {
    below(word ^ (ONES * u64::from(byte)), 1)
}

/// The first byte from `at` that `marks` finds, or the length. It is shown eight bytes at a time.
#[inline(always)]
fn find(bytes: &[u8], at: usize, marks: impl Fn(u64) -> u64) -> usize {
    let mut rest = bytes.get(at..).unwrap_or_default();
    while let Some((chunk, after)) = rest.split_first_chunk::<8>() {
        let marked = marks(u64::from_le_bytes(*chunk));
        if marked != 0 {
            return bytes.len() - rest.len() + marked.trailing_zeros() as usize / 8;
        }
        rest = after;
    }
    let passed = rest.iter().take_while(|byte| marks(u64::from(**byte)) & 0x80 == 0).count();
    bytes.len() - rest.len() + passed
}

/// The first quote, backslash or control character from `at`, or the length.
#[inline(always)]
pub(crate) fn plain_end(bytes: &[u8], at: usize) -> usize {
    find(bytes, at, |word| below(word, 0x20) | equal(word, b'"') | equal(word, b'\\'))
}

/// Just past the string whose opening quote is at `at`, and whether it holds an escape.
#[inline(always)]
pub(crate) fn string_end(bytes: &[u8], mut at: usize) -> (usize, bool) {
    let mut escaped = false;
    at += 1;
    loop {
        at = plain_end(bytes, at);
        match bytes.get(at) {
            Some(b'"') => return (at + 1, escaped),
            Some(b'\\') => (at, escaped) = (at + 2, true),
            Some(_) => at += 1,
            None => return (bytes.len(), escaped),
        }
    }
}

/// Just past the value that starts at `at`.
#[inline(always)]
pub(crate) fn value_end(bytes: &[u8], mut at: usize) -> usize {
    match bytes.get(at) {
        Some(b'"') => string_end(bytes, at).0,
        Some(b'{' | b'[') => container_end(bytes, at),
        _ => {
            while bytes.get(at).is_some_and(|byte| !matches!(byte, 0..=b' ' | b',' | b'}' | b']')) {
                at += 1;
            }
            at
        }
    }
}

fn container_end(bytes: &[u8], mut at: usize) -> usize {
    // A square bracket is one bit away from its curly one.
    let curly = |word: u64| word | (ONES * 0x20);
    let marks = |word| equal(word, b'"') | equal(curly(word), b'{') | equal(curly(word), b'}');
    let mut depth = 0usize;
    while let Some(byte) = bytes.get(at) {
        match byte {
            b'"' => at = string_end(bytes, at).0 - 1,
            b'{' | b'[' => depth += 1,
            b'}' | b']' if depth == 1 => return at + 1,
            b'}' | b']' => depth -= 1,
            b',' | b':' => {}
            _ => at = find(bytes, at + 1, marks) - 1,
        }
        at += 1;
    }
    bytes.len()
}

/// The UTF-16 code unit of a `\uXXXX` escape at `at`.
pub(crate) fn code_unit(bytes: &[u8], at: usize) -> Option<u32> {
    let [b'\\', b'u', digits @ ..] = bytes.get(at..)?.first_chunk::<6>()? else { return None };
    digits.iter().try_fold(0, |unit, &digit| Some(unit * 16 + char::from(digit).to_digit(16)?))
}

/// The character of the `\u` escape or surrogate pair at `at`, and its length in the text.
pub(crate) fn unicode_escape(bytes: &[u8], at: usize) -> Option<(char, usize)> {
    match (code_unit(bytes, at)?, code_unit(bytes, at + 6)) {
        (high @ 0xd800..=0xdbff, Some(low @ 0xdc00..=0xdfff)) => {
            Some((char::from_u32(0x10000 + ((high - 0xd800) << 10) + (low - 0xdc00))?, 12))
        }
        (unit, _) => Some((char::from_u32(unit)?, 6)),
    }
}
