//! Text as people save it.

use std::borrow::Cow;
use std::ops::Range;

use crate::{Error, Result};

/// Decodes UTF-8, or UTF-16 with a byte-order mark. Drops the mark and a C string's final NULs,
/// and turns CRLF and a lone CR into LF.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>> {
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    let mut text = match text {
        Cow::Borrowed(text) => Cow::Borrowed(text.trim_end_matches('\0')),
        Cow::Owned(text) => Cow::Owned(text.trim_end_matches('\0').into()),
    };
    if memchr::memchr(b'\r', text.as_bytes()).is_some() {
        text = text.replace("\r\n", "\n").replace('\r', "\n").into();
    }
    if is_malformed {
        let offset = text.find(char::REPLACEMENT_CHARACTER).unwrap_or_default();
        return Err(Error::in_text(&text, offset, format!("the text is not {}", encoding.name())));
    }
    Ok(text)
}

/// The line, from 1, that holds byte `offset`.
pub fn line_of(text: &str, offset: usize) -> u32 {
    let before = &text.as_bytes()[..offset.min(text.len())];
    u32::try_from(memchr::memchr_iter(b'\n', before).count() + 1).unwrap_or(u32::MAX)
}

/// The languages that allow nothing but ASCII outside their comments and strings.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Language {
    Ir,
    Ptx,
}

/// Finds the comments of a text. It is an error if a character that is not ASCII stands in the code
/// itself, as one does that was copied from a web page or a word processor.
pub fn comments(text: &str, language: Language) -> Result<Vec<Range<usize>>> {
    let line_comment = if language == Language::Ir { ";" } else { "//" };
    let (mut comments, mut at) = (Vec::new(), 0);
    while let Some(first) = text[at..].chars().next() {
        let rest = &text[at..];
        let until = |start: usize, end: &str| {
            rest[start..].find(end).map_or(rest.len(), |found| start + found + end.len())
        };
        let length = match first {
            '"' => until(1, "\""),
            _ if rest.starts_with(line_comment) => until(1, "\n"),
            _ if rest.starts_with("/*") => until(2, "*/"),
            _ if first.is_ascii() => 1,
            _ => {
                let message = format!("{} stands in the code", describe(first));
                return Err(Error::in_text(text, at, message));
            }
        };
        if first != '"' && length > 1 {
            comments.push(at..at + length);
        }
        at += length;
    }
    Ok(comments)
}

/// Names a character, since it may be invisible or look like another.
pub fn describe(character: char) -> String {
    let name = match character {
        '\u{a0}' | '\u{2007}' | '\u{202f}' => "a no-break space",
        '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}' => "an invisible character",
        '\u{2018}'..='\u{201f}' => "a typographic quotation mark",
        '\u{2010}'..='\u{2015}' | '\u{2212}' => "a typographic dash",
        _ if character.is_whitespace() => "a typographic space",
        _ => "a character that is not ASCII",
    };
    format!("{name} (U+{:04X})", u32::from(character))
}

/// Where `part`, which is a slice of `text`, starts in it.
pub fn offset_in(text: &str, part: &str) -> usize {
    part.as_ptr().addr() - text.as_ptr().addr()
}

/// Where `word` stands in `text`. On long texts this is many times faster than `match_indices`.
pub fn positions<'a>(text: &'a str, word: &'a str) -> impl Iterator<Item = usize> {
    memchr::memmem::find_iter(text.as_bytes(), word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn saved_forms_read_alike() {
        let utf16: Vec<u8> = "\u{feff}é\r\nb".encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in ["é\nb".as_bytes(), "\u{feff}é\r\nb\0".as_bytes(), "é\rb".as_bytes(), &utf16]
        {
            assert_eq!(decode(bytes).unwrap(), "é\nb");
        }
        assert_eq!(decode(b"a\n\xe9").unwrap_err().line, Some(2));
    }

    #[test]
    fn only_comments_and_strings_may_leave_ascii() {
        assert_eq!(comments("a; /* é */ \"é\" // é", Language::Ptx).unwrap(), [3..11, 17..22]);
        let error = comments("; é\n\"é\"\u{a0}b", Language::Ir).unwrap_err();
        assert_eq!(error.line, Some(2));
        assert!(error.message.contains("no-break space (U+00A0)"));
    }
}
