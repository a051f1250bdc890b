//! Edits to a text, made in one pass.

use std::borrow::Cow;

use super::{Lexer, Token};
use crate::{Error, Result};

/// IR with some tokens replaced. `new` gets each token, and the lexer just after it.
pub fn replace_tokens<'a>(
    text: &'a str,
    mut new: impl FnMut(&Token<'a>, &Lexer<'a>) -> Option<String>,
) -> String {
    let (mut lexer, mut result, mut done) = (Lexer::new(text), String::new(), 0);
    while let Some(token) = lexer.next() {
        if let Some(new) = new(&token, &lexer) {
            result.extend([&text[done..token.start], &new]);
            done = token.end();
        }
    }
    result + &text[done..]
}

pub struct Patch<'a> {
    text: &'a str,
    edits: Vec<(usize, usize, String)>,
    appended: String,
    error: Option<Error>,
}

impl<'a> Patch<'a> {
    pub fn new(text: &'a str) -> Self {
        Patch { text, edits: Vec::new(), appended: String::new(), error: None }
    }

    /// Replaces `part`, which must be a slice of the text.
    pub fn replace(&mut self, part: &'a str, with: impl Into<String>) {
        let start = part.as_ptr().addr().wrapping_sub(self.text.as_ptr().addr());
        assert!(start <= self.text.len(), "an edit must be to a slice of the patched text");
        self.edits.push((start, start + part.len(), with.into()));
    }

    pub fn insert_before(&mut self, part: &'a str, text: impl Into<String>) {
        self.replace(&part[..0], text);
    }

    pub fn insert_after(&mut self, part: &'a str, text: impl Into<String>) {
        self.replace(&part[part.len()..], text);
    }

    /// Adds a line at the end.
    pub fn append(&mut self, line: &str) {
        self.appended.push('\n');
        self.appended.push_str(line);
    }

    /// Adds what another patch makes of its own text, or takes over its error.
    pub fn append_patched(&mut self, other: Patch<'_>) {
        match other.apply() {
            Ok(text) => self.append(&text),
            Err(error) => self.error = Some(error),
        }
    }

    /// It is an error if two edits overlap, since one of them would be lost.
    pub fn apply(mut self) -> Result<Cow<'a, str>> {
        if let Some(error) = self.error {
            return Err(error);
        } else if self.edits.is_empty() && self.appended.is_empty() {
            return Ok(self.text.into());
        }
        // At one position, the insertions come first and in their order.
        self.edits.sort_by_key(|(start, end, _)| (*start, *end));
        let (mut result, mut done) = (String::with_capacity(self.text.len()), 0);
        for (start, end, with) in &self.edits {
            let overlap = || Error::in_text(self.text, *start, "two edits overlap");
            result.extend([self.text.get(done..*start).ok_or_else(overlap)?, with]);
            done = *end;
        }
        Ok((result + &self.text[done..] + &self.appended).into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn edits_may_touch_but_not_overlap() {
        let text = "one two";
        let mut patch = Patch::new(text);
        patch.replace(&text[..3], "1");
        patch.insert_before(&text[..3], "<");
        patch.insert_after(&text[..3], ">");
        assert_eq!(patch.apply().unwrap(), "<1> two");
        for inner in [&text[1..2], &text[2..2], &text[..3], &text[2..5]] {
            let mut patch = Patch::new(text);
            patch.replace(&text[..3], "1");
            patch.replace(inner, "x");
            assert!(patch.apply().is_err(), "{inner:?}");
        }
    }
}
