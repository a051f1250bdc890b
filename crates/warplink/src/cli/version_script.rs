//! GNU ld's version scripts, which older rustc gives as its export list.

use std::path::Path;

use warplink::{Diagnostic, Place, SourceLine};
use warplink_diagnostic::error;
use warplink_formats::{Error, text};
use warplink_link::ExportPattern;

pub fn read(path: &Path) -> Result<Vec<ExportPattern>, Diagnostic> {
    let bytes = std::fs::read(path).map_err(|error| Diagnostic::io("read", path, &error))?;
    text::decode(&bytes).and_then(|script| parse(&script)).map_err(|error| {
        let (name, cause) = (path.display(), error.message);
        let line = error.line.map(|line| SourceLine::new(name.to_string(), line));
        error!(DAMAGED_INPUT, "cannot read the version script `{name}`: {cause}")
            .at(Place::file(path).source(line))
    })
}

/// The words and the punctuation, each with its offset. A quoted word keeps its quotes.
fn tokens(script: &str) -> Result<Vec<(usize, &str)>, Error> {
    let (mut tokens, mut rest) = (Vec::new(), script.trim_start());
    while let Some(first) = rest.chars().next() {
        let at = script.len() - rest.len();
        let through = |start: usize, end: &str| {
            let found = rest[start..].find(end).map(|found| start + found + end.len());
            found.ok_or_else(|| {
                Error::in_text(script, at, format!("`{}` is never closed", &rest[..start]))
            })
        };
        let length = match first {
            '#' => rest.find(['\n', '\r']).unwrap_or(rest.len()),
            '/' if rest.starts_with("/*") => through(2, "*/")?,
            '"' => through(1, "\"")?,
            '{' | '}' | ';' | ':' => 1,
            _ => word_length(rest),
        };
        if first != '#' && !rest.starts_with("/*") {
            tokens.push((at, &rest[..length]));
        }
        rest = rest[length..].trim_start();
    }
    Ok(tokens)
}

/// A word may hold `::`, but a single colon ends it.
fn word_length(text: &str) -> usize {
    let ends = |(at, c): &(usize, char)| match c {
        ':' => !text[at + 1..].starts_with(':') && !text[..*at].ends_with(':'),
        '/' => text[*at..].starts_with("/*"),
        _ => c.is_whitespace() || "{};\"#".contains(*c),
    };
    text.char_indices().find(ends).map_or(text.len(), |(at, _)| at)
}

fn parse(script: &str) -> Result<Vec<ExportPattern>, Error> {
    let tokens = tokens(script)?;
    let (mut patterns, mut is_global) = (Vec::new(), true);
    // For each open brace, whether the names in it are demangled.
    let (mut blocks, mut rest): (Vec<bool>, _) = (Vec::new(), &tokens[..]);
    while let [(at, word), after @ ..] = rest {
        let fault = |message: String| Err(Error::in_text(script, *at, message));
        rest = match (*word, after) {
            ("{", _) if blocks.is_empty() => {
                blocks.push(false);
                is_global = true;
                after
            }
            ("}", _) if blocks.pop().is_some() => after,
            (";", _) => after,
            ("global" | "local", [(_, ":"), after @ ..]) => {
                is_global = *word == "global";
                after
            }
            ("extern", [(_, language), (_, "{"), after @ ..]) => {
                blocks.push(language.eq_ignore_ascii_case("\"C++\""));
                after
            }
            ("{" | "}" | ":", _) => return fault(format!("`{word}` cannot stand here")),
            // Outside the braces stand the names of versions.
            _ if blocks.is_empty() => after,
            (_, [(_, ";" | "}"), ..]) => {
                patterns.push(ExportPattern {
                    text: word.trim_matches('"').into(),
                    is_literal: word.starts_with('"'),
                    is_demangled: blocks.last() == Some(&true),
                    is_global,
                });
                after
            }
            _ => return fault(format!("`;` is missing after `{word}`")),
        };
    }
    if !blocks.is_empty() || !tokens.iter().any(|(_, word)| *word == "{") {
        return Err(Error::in_text(script, script.len(), "it has no whole `{ ... };`"));
    }
    Ok(patterns)
}
