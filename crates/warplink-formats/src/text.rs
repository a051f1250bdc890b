//! Text as people save it.

use std::borrow::Cow;

use crate::{Error, Result};

/// Decodes UTF-8, or UTF-16 with a byte-order mark. Drops the mark and a C string's final NULs,
/// and turns CRLF into LF.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>> {
    let text: Cow<'_, str> = match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes)?.into(),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes)?.into(),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => match std::str::from_utf8(rest) {
            Ok(text) => text.trim_end_matches('\0').into(),
            Err(error) => {
                let before = String::from_utf8_lossy(&rest[..error.valid_up_to()]);
                return Err(Error::in_text(&before, before.len(), "the text is not UTF-8"));
            }
        },
    };
    let has_returns = memchr::memchr(b'\r', text.as_bytes()).is_some();
    Ok(if has_returns { text.replace("\r\n", "\n").into() } else { text })
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String> {
    let (pairs, odd) = bytes.as_chunks();
    let text = char::decode_utf16(pairs.iter().copied().map(unit)).map(|c| c.ok());
    let text: Option<String> = text.collect();
    text.filter(|_| odd.is_empty()).ok_or_else(|| Error::new("the text is not valid UTF-16"))
}

/// The line, from 1, that holds byte `offset`.
pub fn line_of(text: &str, offset: usize) -> u32 {
    let before = &text.as_bytes()[..offset.min(text.len())];
    u32::try_from(memchr::memchr_iter(b'\n', before).count() + 1).unwrap_or(u32::MAX)
}

#[cfg(test)]
mod tests {
    use super::decode;

    #[test]
    fn saved_forms_read_alike() {
        let utf16: Vec<u8> = "\u{feff}é\r\nb".encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in ["é\nb".as_bytes(), "\u{feff}é\r\nb\0".as_bytes(), &utf16] {
            assert_eq!(decode(bytes).unwrap(), "é\nb");
        }
        assert_eq!(decode(b"a\n\xe9").unwrap_err().line, Some(2));
    }
}
