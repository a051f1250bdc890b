//! The tokens of textual IR.

use std::borrow::Cow;
use std::fmt::Write;

use crate::summary::name_from_bytes;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TokenKind {
    /// `@name`
    Global,
    /// `%name`: a value, a label or a type.
    Local,
    /// `$name`
    Comdat,
    /// `!12`
    Node,
    /// `!name`
    MetadataName,
    /// `#12`
    Attributes,
    String,
    /// A keyword, number, label or `#dbg_` record.
    Word,
    Open,
    Close,
    Punctuation,
}

#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    pub kind: TokenKind,
    pub text: &'a str,
    /// The offset in the text that is being read.
    pub start: usize,
}

impl<'a> Token<'a> {
    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }

    /// The name or string, less its sigil, quotes and escapes.
    pub fn name(&self) -> Cow<'a, str> {
        let bare = match self.kind {
            TokenKind::String | TokenKind::Word => self.text,
            _ => &self.text[1..],
        };
        let Some(quoted) = bare.strip_prefix('"') else { return bare.into() };
        let quoted = quoted.strip_suffix('"').unwrap_or(quoted);
        if !quoted.contains('\\') {
            return quoted.into();
        }
        let (mut bytes, mut rest) = (Vec::new(), quoted.as_bytes());
        while let [first, after @ ..] = rest {
            let digit = |at: usize| char::from(*after.get(at)?).to_digit(16);
            let (byte, length) = match (first, digit(0), digit(1)) {
                (b'\\', Some(high), Some(low)) => ((high * 16 + low) as u8, 3),
                (b'\\', ..) if after.first() == Some(&b'\\') => (b'\\', 2),
                _ => (*first, 1),
            };
            bytes.push(byte);
            rest = &rest[length..];
        }
        name_from_bytes(&bytes).into()
    }

    /// The number of a `!12` or `#12`.
    pub fn number(&self) -> Option<u32> {
        self.text.get(1..)?.parse().ok()
    }

    /// How the token changes the nesting of brackets.
    pub fn depth(&self) -> i32 {
        i32::from(self.kind == TokenKind::Open) - i32::from(self.kind == TokenKind::Close)
    }
}

/// `text` as an IR string, which is also the form that any name may take after its sigil.
pub fn quote(text: &str) -> String {
    let mut quoted = String::from('"');
    for byte in text.bytes() {
        match byte {
            b' '..=b'~' if byte != b'"' && byte != b'\\' => quoted.push(char::from(byte)),
            _ => drop(write!(quoted, "\\{byte:02X}")),
        }
    }
    quoted + "\""
}

/// The trimmed parts of `text` between commas that are in no bracket.
pub fn split_commas(text: &str) -> Vec<&str> {
    let (mut parts, mut part, mut depth) = (Vec::new(), None::<(usize, usize)>, 0);
    for token in Lexer::new(text) {
        depth += token.depth();
        if depth == 0 && token.text == "," {
            parts.extend(part.take().map(|(start, end)| &text[start..end]));
        } else {
            part = Some((part.map_or(token.start, |part| part.0), token.end()));
        }
    }
    parts.extend(part.map(|(start, end)| &text[start..end]));
    parts
}

const IN_NAME: [bool; 256] = {
    let mut table = [false; 256];
    let mut index = 0;
    while index < 256 {
        let byte = index as u8;
        table[index] = byte.is_ascii_alphanumeric()
            || matches!(byte, b'_' | b'.' | b'$' | b'-' | b'+' | b'\\' | 0x80..);
        index += 1;
    }
    table
};

#[derive(Clone)]
pub struct Lexer<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str) -> Self {
        Lexer { text, at: 0 }
    }

    /// The `@name` tokens of `text`, each with whether a `(` follows. Far quicker than reading every
    /// token.
    pub fn globals(text: &'a str) -> impl Iterator<Item = (Token<'a>, bool)> {
        let mut lexer = Lexer::new(text);
        std::iter::from_fn(move || {
            loop {
                lexer.at += memchr::memchr3(b'@', b'"', b';', lexer.rest().as_bytes())?;
                let token = lexer.next()?;
                if token.kind == TokenKind::Global {
                    return Some((token, lexer.rest().starts_with('(')));
                }
            }
        })
    }

    pub fn peek(&self) -> Option<Token<'a>> {
        self.clone().next()
    }

    /// The next token's text, or nothing at the end.
    pub fn peek_text(&self) -> &'a str {
        self.peek().map_or("", |token| token.text)
    }

    /// Takes the next token if it is `text`.
    pub fn eat(&mut self, text: &str) -> bool {
        let found = self.peek_text() == text;
        if found {
            self.next();
        }
        found
    }

    /// The end of the last token taken.
    pub fn offset(&self) -> usize {
        self.at
    }

    pub fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    /// Takes a bracketed group, and gives what is inside it.
    pub fn group(&mut self) -> Option<&'a str> {
        let open = self.peek().filter(|token| token.kind == TokenKind::Open)?;
        let (text, mut depth) = (self.text, 0);
        let close = self.find(|token| {
            depth += token.depth();
            depth == 0
        })?;
        Some(&text[open.end()..close.start])
    }

    /// Takes one token, or one whole group.
    pub fn skip_one(&mut self) -> Option<()> {
        if self.peek()?.kind == TokenKind::Open {
            self.group().map(drop)
        } else {
            self.next().map(drop)
        }
    }

    fn skip_past(&mut self, byte: u8) {
        let found = memchr::memchr(byte, &self.text.as_bytes()[self.at..]);
        self.at = found.map_or(self.text.len(), |offset| self.at + offset + 1);
    }

    fn skip_name(&mut self) {
        let rest = &self.text.as_bytes()[self.at..];
        self.at += rest.iter().take_while(|byte| IN_NAME[usize::from(**byte)]).count();
    }
}

impl<'a> Iterator for Lexer<'a> {
    type Item = Token<'a>;

    fn next(&mut self) -> Option<Token<'a>> {
        let bytes = self.text.as_bytes();
        loop {
            let start = self.at;
            let byte = *bytes.get(start)?;
            self.at += 1;
            let next = bytes.get(self.at).copied().unwrap_or(0);
            let kind = match byte {
                0..=b' ' => continue,
                b';' => {
                    self.skip_past(b'\n');
                    continue;
                }
                b'/' if next == b'*' => {
                    self.at += self.rest().find("*/").map_or(self.rest().len(), |end| end + 2);
                    continue;
                }
                b'"' => {
                    self.skip_past(b'"');
                    TokenKind::String
                }
                b'@' | b'%' | b'$' => {
                    if next == b'"' {
                        self.at += 1;
                        self.skip_past(b'"');
                    } else {
                        self.skip_name();
                    }
                    match byte {
                        b'@' => TokenKind::Global,
                        b'%' => TokenKind::Local,
                        _ => TokenKind::Comdat,
                    }
                }
                b'!' | b'#' | b'^' if IN_NAME[usize::from(next)] => {
                    self.skip_name();
                    match (byte, next.is_ascii_digit()) {
                        (b'!', true) => TokenKind::Node,
                        (b'!', false) => TokenKind::MetadataName,
                        (b'#', true) => TokenKind::Attributes,
                        _ => TokenKind::Word,
                    }
                }
                b'(' | b'[' | b'{' | b'<' => TokenKind::Open,
                b')' | b']' | b'}' | b'>' => TokenKind::Close,
                _ if IN_NAME[usize::from(byte)] => {
                    self.skip_name();
                    TokenKind::Word
                }
                _ => TokenKind::Punctuation,
            };
            return Some(Token { kind, text: &self.text[start..self.at], start });
        }
    }
}
