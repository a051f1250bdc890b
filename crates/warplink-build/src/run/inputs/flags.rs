//! The files that flags name. No tool lists these, and no table of flags would be complete, so every
//! part of every word counts as the name of a file that may be read.

use std::collections::HashSet;
use std::path::Path;

use warplink_formats::text;
use warplink_formats::words::{split_escaped, split_words};
use warplink_toolchain::env;

use super::record::Recorder;
use crate::Step;
use crate::plan::is_shared;

/// After a flag that holds one of these, a file holds more flags. So it does after `@`.
const TAKE_FLAGS_FROM_A_FILE: [&str; 3] = ["options-file", "-optf", "--config"];
/// With these a compiler reads files that it does not list, unless the flag's value is the file.
const READ_UNLISTED_FILES: [&str; 6] = [
    "-MMD",
    "-fprofile-use",
    "-fprofile-instr-use",
    "-fauto-profile",
    "-fbranch-probabilities",
    "-fmodules",
];
/// With flags that start so, the result holds the path of the current folder.
const RECORD_CURRENT_FOLDER: [&str; 11] = [
    "-g",
    "-G",
    "--debug",
    "--device-debug",
    "-lineinfo",
    "--generate-line-info",
    "--coverage",
    "-fprofile",
    "-ftest-coverage",
    "-flto",
    "/Z",
];

/// Records the files that the step's flags and the environment name. Gives all their words, with
/// those of response files, and with lists such as `-Wl,a,b` taken apart.
pub fn observe(step: &Step, recorder: &mut Recorder) -> Result<Vec<String>, String> {
    let Some(flags) = &step.flags else { return Ok(Vec::new()) };
    let inherited =
        env::READ_BY_COMPILERS.split_whitespace().filter_map(|name| env::Variable(name).get());
    let inherited = inherited.flat_map(|value| split_words(&value.to_string_lossy()));
    let mut pending: Vec<String> =
        flags.iter().cloned().chain(inherited.map(|word| word.to_string_lossy().into())).collect();
    pending.reverse();
    let (mut words, mut visited) = (Vec::<String>::new(), HashSet::new());
    while let Some(word) = pending.pop() {
        let takes_flags =
            |word: &String| TAKE_FLAGS_FROM_A_FILE.iter().any(|flag| word.contains(flag));
        let holds_flags =
            word.contains('@') || takes_flags(&word) || words.last().is_some_and(takes_flags);
        for name in possible_names(&word) {
            if !visited.insert((name.to_owned(), holds_flags)) || step.is_destination(name) {
                continue;
            }
            if !Path::new(name).is_file() {
                recorder.missing(name);
            } else if is_shared(name) {
                recorder.fingerprint(name)?;
            } else if let Some(bytes) = recorder.read(name)?
                && holds_flags
            {
                recorder.depend_on_paths();
                let text = text::decode(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes));
                pending.extend(
                    split_escaped(&text).iter().rev().map(|word| word.to_string_lossy().into()),
                );
            }
        }
        let is_list = word.starts_with("-W") || word.starts_with("-X");
        words.extend(word.split(|c| is_list && matches!(c, ',' | ' ')).map(|part| {
            let part = part.trim_start_matches("-Xcompiler=");
            part.trim_start_matches("--compiler-options=").to_owned()
        }));
    }
    words.iter().try_for_each(|word| judge(word, recorder))?;
    Ok(words)
}

/// The whole word, each part between separators, and all that follows each separator.
pub fn possible_names(word: &str) -> impl Iterator<Item = &str> {
    const SEPARATORS: [char; 5] = [',', '=', '@', ':', ' '];
    let tails = word.match_indices(SEPARATORS).map(|(at, _)| &word[at + 1..]);
    let items = word.split(',').flat_map(|item| [item, item.trim_start_matches('@')]);
    let names = word.split(SEPARATORS).chain(items).chain(tails);
    names.filter(|name| !name.is_empty() && !name.starts_with('-'))
}

fn judge(word: &str, recorder: &mut Recorder) -> Result<(), String> {
    let (flag, value) = word.split_once('=').unwrap_or((word, ""));
    if READ_UNLISTED_FILES.contains(&flag) && !Path::new(value).is_file() {
        return Err(format!("with `{flag}` the compiler does not list all that it reads"));
    }
    if RECORD_CURRENT_FOLDER.iter().any(|start| word.starts_with(start))
        && !word.starts_with("-gen")
    {
        recorder.depend_on_current_folder();
    }
    if flag.starts_with("-m") && value == "native" {
        recorder.depend_on_processor()?;
    }
    Ok(())
}

/// The values of a flag that has these spellings, whether joined to it or in the next word.
pub fn values(words: &[String], spellings: &[&str]) -> Vec<String> {
    let is_wrapper = |word: &&str| matches!(*word, "-Wl" | "-Xlinker");
    let words = Vec::from_iter(words.iter().map(String::as_str).filter(|word| !is_wrapper(word)));
    let value = |(index, word): (usize, &&str)| {
        let joined = spellings.iter().find_map(|flag| word.strip_prefix(flag))?;
        let value = if joined.is_empty() { words.get(index + 1)? } else { joined };
        Some(value.trim_start_matches('=').to_owned())
    };
    words.iter().enumerate().filter_map(value).collect()
}
