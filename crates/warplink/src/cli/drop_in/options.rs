//! The grammar that nvcc and nvlink share: how words become options, values and inputs.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use warplink::Diagnostic;
use warplink_diagnostic::error;
use warplink_formats::words::split_escaped;

use super::super::arguments::{self, Nesting};
use super::Tool;
use super::table::{Meaning, Spelling, spellings};

pub enum Word {
    /// An option of the table, and its value. That of a flag is empty.
    Known(Spelling, String),
    /// Any other option, as it was written.
    Unknown(String),
    Input(PathBuf),
}

/// The items of a value that is a list.
pub fn items(value: &str) -> impl Iterator<Item = &str> {
    value.split(',').filter(|item| !item.is_empty())
}

/// Reads the words, and those of the options files that they name.
pub fn read(tool: Tool, words: &[OsString]) -> Result<Vec<Word>, Diagnostic> {
    read_nested(tool, words, &Nesting::default())
}

fn read_nested(tool: Tool, words: &[OsString], nesting: &Nesting) -> Result<Vec<Word>, Diagnostic> {
    let (mut read, mut words) = (Vec::new(), words.iter());
    let from_file = |path: &str| {
        let (text, nesting) = nesting.read(Path::new(path))?;
        read_nested(tool, &split_escaped(&text), &nesting)
    };
    while let Some(word) = words.next() {
        let text = word.to_string_lossy();
        if let Some(path) = text.strip_prefix('@') {
            read.extend(from_file(path)?);
            continue;
        } else if !text.starts_with('-') {
            read.push(Word::Input(word.into()));
            continue;
        }
        let (option, value) = match look_up(tool, &text) {
            Some((option, None)) if option.takes_value => {
                let value = words.next().ok_or_else(|| error!(USAGE, "`{text}` needs a value"))?;
                (option, value.to_string_lossy().into_owned())
            }
            Some((option, value)) if option.takes_value == value.is_some() => {
                (option, value.unwrap_or_default().to_owned())
            }
            _ => {
                arguments::refuse_no_break_space(word)?;
                read.push(Word::Unknown(text.into_owned()));
                continue;
            }
        };
        match option.meaning {
            // The value is one file whose name has a comma, or else a list.
            Meaning::OptionsFile if Path::new(&value).is_file() => read.extend(from_file(&value)?),
            Meaning::OptionsFile => {
                for path in items(&value) {
                    read.extend(from_file(path)?);
                }
            }
            _ => read.push(Word::Known(option, value)),
        }
    }
    Ok(read)
}

/// The option that a word names, and the value that is part of the word.
fn look_up(tool: Tool, word: &str) -> Option<(Spelling, Option<&str>)> {
    let bare = word.strip_prefix("--").or(word.strip_prefix('-'))?;
    let (name, value) =
        bare.split_once('=').map_or((bare, None), |(name, value)| (name, Some(value)));
    if let Some(option) = spellings(tool).find(|option| option.long == name || option.short == name)
    {
        return Some((option, value));
    } else if word.starts_with("--") {
        return None;
    }
    // A value may follow a single letter at once, as in `-lm` and `-O2`.
    let (letter, value) = bare.split_at_checked(1)?;
    let option = spellings(tool).find(|option| option.takes_value && option.short == letter)?;
    let is_number = value.bytes().all(|byte| byte.is_ascii_digit());
    (is_number || "lLIDU".contains(letter)).then_some((option, Some(value)))
}
