//! Reads the encodings that editors and shells write.

/// Why bytes are not text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TextError {
    /// It is in a legacy encoding, which cannot be told from the others.
    #[error("line {0} is not UTF-8; save the file as UTF-8")]
    NotUtf8(usize),
    /// It starts as UTF-16 and does not go on so.
    #[error("the file starts as UTF-16 but is cut short or damaged; save it as UTF-8")]
    NotUtf16,
    /// It holds a NUL, as binary files and interrupted saves do.
    #[error("line {0} holds a NUL byte: the file is not text, or was only partly saved")]
    Nul(usize),
}

/// Decodes UTF-8 or UTF-16, with or without a byte-order mark.
pub fn decode_text(bytes: &[u8]) -> Result<String, TextError> {
    let text = match bytes {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, _, 0, ..] => utf16(bytes, u16::from_le_bytes)?,
        [0xfe, 0xff, ..] | [0, 1..=0x7f, 0, ..] => utf16(bytes, u16::from_be_bytes)?,
        _ => String::from_utf8(bytes.to_vec()).map_err(|error| {
            TextError::NotUtf8(line_of(bytes, error.utf8_error().valid_up_to()))
        })?,
    };
    match text.find('\0') {
        Some(at) => Err(TextError::Nul(line_of(text.as_bytes(), at))),
        None if text.starts_with('\u{feff}') => Ok(text.trim_start_matches('\u{feff}').into()),
        None => Ok(text),
    }
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, TextError> {
    let (pairs, []) = bytes.as_chunks() else { return Err(TextError::NotUtf16) };
    let text: Result<_, _> = char::decode_utf16(pairs.iter().copied().map(unit)).collect();
    text.map_err(|_| TextError::NotUtf16)
}

/// The number of the line that holds a byte, from 1.
pub(crate) fn line_of(text: &[u8], at: usize) -> usize {
    let ends_line = |(index, byte): &(usize, &u8)| {
        **byte == b'\n' || (**byte == b'\r' && text.get(index + 1) != Some(&b'\n'))
    };
    1 + text.iter().enumerate().take(at).filter(ends_line).count()
}
