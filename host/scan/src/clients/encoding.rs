//! Reads a file as text in a way that writes back to the same bytes.

#[derive(Clone, Copy, Debug)]
pub(super) enum Encoding {
    Utf8,
    Utf16 {
        big_endian: bool,
    },
    /// Any encoding of one byte a character, each read as the code point of that number.
    Bytes,
}

impl Encoding {
    /// A byte-order mark stays at the start of the text.
    pub fn decode(bytes: &[u8]) -> Option<(Self, String)> {
        let big_endian = match bytes {
            [0xfe, 0xff, ..] | [0, _, ..] => true,
            [0xff, 0xfe, ..] | [_, 0, ..] => false,
            _ => {
                return Some(match std::str::from_utf8(bytes) {
                    Ok(text) => (Self::Utf8, text.to_owned()),
                    Err(_) => (Self::Bytes, bytes.iter().copied().map(char::from).collect()),
                });
            }
        };
        let (pairs, []) = bytes.as_chunks() else { return None };
        let read = if big_endian { u16::from_be_bytes } else { u16::from_le_bytes };
        let text = char::decode_utf16(pairs.iter().copied().map(read)).collect::<Result<_, _>>();
        Some((Self::Utf16 { big_endian }, text.ok()?))
    }

    /// `text` holds only ASCII and characters that were decoded.
    pub fn encode(self, text: &str) -> Vec<u8> {
        match self {
            Self::Utf8 => text.into(),
            Self::Utf16 { big_endian: true } => {
                text.encode_utf16().flat_map(u16::to_be_bytes).collect()
            }
            Self::Utf16 { big_endian: false } => {
                text.encode_utf16().flat_map(u16::to_le_bytes).collect()
            }
            Self::Bytes => text.chars().map(|character| character as u8).collect(),
        }
    }
}
