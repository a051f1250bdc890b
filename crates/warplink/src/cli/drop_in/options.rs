//! The grammar that nvcc and nvlink share.

use std::ffi::OsString;
use std::path::Path;

use warplink::Diagnostic;
use warplink_formats::words::split_escaped;

use super::super::arguments;
use super::usage;

pub enum Word {
    /// An option of the table, by its long name. A flag has no value.
    Known(&'static str, String),
    /// Any other option, as it was written.
    Unknown(String),
    Input(OsString),
}

/// Options as `long/short`, or one name for both, with `=` after those that take a value.
pub type Table = &'static [&'static str];

/// The long name, the short one, and whether there is a value.
fn entries(table: Table) -> impl Iterator<Item = (&'static str, &'static str, bool)> {
    let all = table.iter().flat_map(|group| group.split_whitespace()).chain(["options-file/optf="]);
    all.map(|entry| {
        let names = entry.trim_end_matches('=');
        let (long, short) = names.split_once('/').unwrap_or((names, names));
        (long, short, names != entry)
    })
}

/// Whether a group of a table has the option of this long name.
pub fn lists(group: &str, long: &str) -> bool {
    group.split_whitespace().any(|entry| entry.split(['/', '=']).next() == Some(long))
}

/// The items of a value that is a list.
pub fn items(value: &str) -> impl Iterator<Item = &str> {
    value.split(',').filter(|item| !item.is_empty())
}

/// Reads the words, and those of the options files that they name.
pub fn read(words: &[OsString], table: Table) -> Result<Vec<Word>, Diagnostic> {
    read_nested(words, table, 0)
}

fn read_nested(words: &[OsString], table: Table, depth: u32) -> Result<Vec<Word>, Diagnostic> {
    let (mut read, mut words) = (Vec::new(), words.iter());
    let from_file = |path: &str| {
        let text = arguments::read_response_file(Path::new(path), depth)?;
        read_nested(&split_escaped(&text), table, depth + 1)
    };
    while let Some(word) = words.next() {
        let text = word.to_string_lossy();
        let Some(bare) = text.strip_prefix("--").or(text.strip_prefix('-')) else {
            match text.strip_prefix('@') {
                Some(path) => read.extend(from_file(path)?),
                None => read.push(Word::Input(word.clone())),
            }
            continue;
        };
        let (name, value) =
            bare.split_once('=').map_or((bare, None), |(name, value)| (name, Some(value)));
        let exact = entries(table)
            .find(|entry| entry.0 == name || entry.1 == name)
            .map(|entry| (entry, value));
        // A value may follow a single letter at once, as in `-lm`.
        let attached = || {
            let mut letters = entries(table)
                .filter(|entry| entry.2 && entry.1.len() == 1 && !text.starts_with("--"));
            let (entry, value) =
                letters.find_map(|entry| Some((entry, bare.strip_prefix(entry.1)?)))?;
            let is_number = value.bytes().all(|byte| byte.is_ascii_digit());
            (is_number || matches!(entry.1, "l" | "L" | "I" | "D" | "U"))
                .then_some((entry, Some(value)))
        };
        let (long, value) = match exact.or_else(attached) {
            Some(((long, _, true), None)) => {
                let value = words.next().ok_or_else(|| usage(format!("`{text}` needs a value")))?;
                (long, value.to_string_lossy().into_owned())
            }
            Some(((long, _, true), Some(value))) => (long, value.to_owned()),
            Some(((long, _, false), None)) => (long, String::new()),
            _ => {
                read.push(Word::Unknown(text.into_owned()));
                continue;
            }
        };
        match long {
            // One file whose name has a comma, or else a list.
            "options-file" if Path::new(&value).is_file() => read.extend(from_file(&value)?),
            "options-file" => {
                for path in items(&value) {
                    read.extend(from_file(path)?);
                }
            }
            _ => read.push(Word::Known(long, value)),
        }
    }
    Ok(read)
}
