//! The command line before it is parsed: response files, and flags from the environment.

use std::ffi::{OsStr, OsString};
use std::io::Read;
use std::path::{Path, PathBuf};

use warplink::{Diagnostic, Place};
use warplink_diagnostic::error;
use warplink_formats::text;
use warplink_formats::words::unescape;

use super::report::MessageFormat;

const SWITCHES: &str = "--ftz --prec-div --prec-sqrt --fma";
const BOOLEANS: &str = "true false 0 1 on off yes no";
const MOST_NESTED_FILES: usize = 8;
const MOST_FILE_BYTES: u64 = 64 << 20;

/// Replaces each `@FILE` with the file's lines, one argument a line.
pub fn expand(words: Vec<OsString>) -> Result<Vec<OsString>, Diagnostic> {
    expand_nested(words, &Nesting::default())
}

fn expand_nested(words: Vec<OsString>, nesting: &Nesting) -> Result<Vec<OsString>, Diagnostic> {
    let (mut expanded, mut words) = (Vec::new(), words.into_iter());
    for word in words.by_ref() {
        let Some(path) = word.to_str().and_then(|word| word.strip_prefix('@')).map(Path::new)
        else {
            let is_last_option = word == "--";
            expanded.push(word);
            if is_last_option {
                break;
            }
            continue;
        };
        let (text, nesting) = nesting.read(path)?;
        let lines = text.lines().filter(|line| !line.trim().is_empty());
        let words = lines.map(|line| unescape(line).into()).collect();
        expanded.extend(expand_nested(words, &nesting)?);
    }
    expanded.extend(words);
    Ok(expanded)
}

/// The files of arguments that lead to some words, from the outermost.
#[derive(Default)]
pub struct Nesting(Vec<PathBuf>);

impl Nesting {
    /// The text of one more such file, and the nesting of its own words.
    pub fn read(&self, path: &Path) -> Result<(String, Nesting), Diagnostic> {
        let bad = |why: &str| {
            error!(DAMAGED_INPUT, "cannot read the response file `{}`: {why}", path.display())
                .at(Place::file(path))
        };
        let identity = path.canonicalize().unwrap_or_else(|_| path.into());
        if self.0.contains(&identity) {
            return Err(bad("it includes itself"));
        } else if self.0.len() == MOST_NESTED_FILES {
            return Err(bad(&format!(
                "response files may be nested only {MOST_NESTED_FILES} deep"
            )));
        }
        let mut bytes = Vec::new();
        std::fs::File::open(path)
            .and_then(|file| file.take(MOST_FILE_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|error| Diagnostic::io("read", path, &error))?;
        if bytes.len() as u64 > MOST_FILE_BYTES {
            return Err(bad(&format!("it is larger than {} MiB", MOST_FILE_BYTES >> 20)));
        }
        let text = text::decode(&bytes).map_err(|error| bad(&error.to_string()))?;
        Ok((text.into_owned(), Nesting([&self.0[..], &[identity]].concat())))
    }
}

/// For a word that was not understood. A command that was copied from a web page may have a space
/// at which the shell does not split.
pub fn refuse_no_break_space(word: &OsStr) -> Result<(), Diagnostic> {
    let word = word.to_string_lossy();
    let Some(space) = word.chars().find(|c| c.is_whitespace() && !c.is_ascii()) else {
        return Ok(());
    };
    Err(error!(USAGE, "the argument `{word}` holds {}", text::describe(space))
        .help("type it again, with a plain space"))
}

/// Turns `--ftz true` into `--ftz=true`. These flags may also stand alone, before an input.
pub fn join_booleans(words: Vec<OsString>) -> Vec<OsString> {
    let is_link = words.iter().take(3).any(|word| word == "link");
    let mut joined: Vec<OsString> = Vec::new();
    let mut words = words.into_iter();
    while let Some(word) = words.next() {
        if word == "--" {
            joined.extend([word].into_iter().chain(words));
            break;
        }
        let is_among = |word: &OsStr, list: &str| list.split(' ').any(|known| word == known);
        // nvcc's spelling, which clap would read as the flags `-a`, `-r`, `-c` and `-h`.
        let is_arch = word == "-arch" || word.as_encoded_bytes().starts_with(b"-arch=");
        match joined.last_mut() {
            Some(_) if is_link && is_arch => joined.push(OsString::from_iter(["-".into(), word])),
            Some(flag) if is_among(flag, SWITCHES) && is_among(&word, BOOLEANS) => {
                flag.extend(["=".into(), word]);
            }
            _ => joined.push(word),
        }
    }
    joined
}

/// Splits a command line after the `--message-format` that may stand before the command.
pub fn split_after_format(words: &[OsString]) -> (&[OsString], &[OsString]) {
    let is_format = |word: &&OsString| {
        *word == "json"
            || *word == "human"
            || word.to_string_lossy().starts_with("--message-format")
    };
    words.split_at(words.iter().take_while(is_format).count())
}

/// The format to report in when the command line cannot be parsed.
pub fn message_format(words: &[OsString]) -> MessageFormat {
    let words = words.split(|word| word == "--").next().unwrap_or_default();
    let is_json = words.iter().any(|word| word == "--message-format=json")
        || words.windows(2).any(|pair| pair[0] == "--message-format" && pair[1] == "json");
    if is_json { MessageFormat::Json } else { MessageFormat::Human }
}
