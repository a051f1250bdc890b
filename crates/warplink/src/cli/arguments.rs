//! The command line before it is parsed: response files, and flags from the environment.

use std::ffi::OsString;
use std::path::Path;

use warplink::{Diagnostic, Place};
use warplink_diagnostic::codes;
use warplink_formats::text;
use warplink_formats::words::unescape;

use super::report::MessageFormat;

/// Replaces each `@FILE` with the file's lines, one argument a line.
pub fn expand(words: Vec<OsString>) -> Result<Vec<OsString>, Diagnostic> {
    expand_nested(words, 0)
}

fn expand_nested(words: Vec<OsString>, depth: u32) -> Result<Vec<OsString>, Diagnostic> {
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
        let text = read_response_file(path, depth)?;
        let lines = text.lines().filter(|line| !line.trim().is_empty());
        expanded
            .extend(expand_nested(lines.map(|line| unescape(line).into()).collect(), depth + 1)?);
    }
    expanded.extend(words);
    Ok(expanded)
}

/// The text of a file of arguments, which `depth` such files lead to.
pub fn read_response_file(path: &Path, depth: u32) -> Result<String, Diagnostic> {
    let bad = |why: String| {
        let headline = format!("cannot read the response file `{}`: {why}", path.display());
        Diagnostic::error(codes::DAMAGED_INPUT, headline).at(Place::file(path))
    };
    if depth == 8 {
        return Err(bad("it includes itself".into()));
    }
    let bytes = std::fs::read(path).map_err(|error| Diagnostic::io("read", path, &error))?;
    Ok(text::decode(&bytes).map_err(|error| bad(error.to_string()))?.into_owned())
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
        let is_boolean = ["true", "false", "0", "1", "on", "off", "yes", "no"]
            .iter()
            .any(|value| word == *value);
        match joined.last_mut() {
            // nvcc's spelling, which clap would read as the flags `-a`, `-r`, `-c` and `-h`.
            Some(_)
                if is_link
                    && (word == "-arch" || word.as_encoded_bytes().starts_with(b"-arch=")) =>
            {
                joined.push(OsString::from_iter(["-".into(), word]));
            }
            Some(flag)
                if is_boolean
                    && ["--ftz", "--prec-div", "--prec-sqrt", "--fma"]
                        .iter()
                        .any(|name| flag == name) =>
            {
                flag.extend(["=".into(), word]);
            }
            _ => joined.push(word),
        }
    }
    joined
}

/// The format to report in when the command line cannot be parsed.
pub fn message_format(words: &[OsString]) -> MessageFormat {
    let words = words.split(|word| word == "--").next().unwrap_or_default();
    let is_json = words.iter().any(|word| word == "--message-format=json")
        || words.windows(2).any(|pair| pair[0] == "--message-format" && pair[1] == "json");
    if is_json { MessageFormat::Json } else { MessageFormat::Human }
}
