//! What a reader says about bytes that it cannot read. The caller adds the file's name.

use std::fmt;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub message: String,
    /// The line, from 1, in a text format.
    pub line: Option<u32>,
    /// The text ends in the middle of something.
    pub is_truncated: bool,
}

impl Error {
    pub fn new(message: impl Into<String>) -> Self {
        Error { message: message.into(), line: None, is_truncated: false }
    }

    /// An error at byte `offset` of `text`.
    pub fn in_text(text: &str, offset: usize, message: impl Into<String>) -> Self {
        Error { line: Some(crate::text::line_of(text, offset)), ..Error::new(message) }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "line {line}: {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

impl std::error::Error for Error {}

impl From<object::Error> for Error {
    fn from(error: object::Error) -> Self {
        Error::new(error.to_string())
    }
}
