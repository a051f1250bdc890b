//! Edits to a text, made in one pass.

use std::borrow::Cow;

pub struct Patch<'a> {
    text: &'a str,
    edits: Vec<(usize, usize, String)>,
    appended: String,
}

impl<'a> Patch<'a> {
    pub fn new(text: &'a str) -> Self {
        Patch { text, edits: Vec::new(), appended: String::new() }
    }

    /// Replaces `part`, which must be a slice of the text. An edit inside another is dropped.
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

    pub fn apply(mut self) -> Cow<'a, str> {
        if self.edits.is_empty() && self.appended.is_empty() {
            return self.text.into();
        }
        // At one position: insertions first, then the widest replacement.
        self.edits.sort_by_key(|(start, end, _)| (*start, start != end, usize::MAX - end));
        let (mut result, mut done) = (String::with_capacity(self.text.len()), 0);
        for (start, end, with) in &self.edits {
            if *start >= done {
                result.push_str(&self.text[done..*start]);
                result.push_str(with);
                done = *end;
            }
        }
        result.push_str(&self.text[done..]);
        result.push_str(&self.appended);
        result.into()
    }
}
