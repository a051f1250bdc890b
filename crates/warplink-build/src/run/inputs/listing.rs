//! Reading a compiler's or a linker's list of the files that it read.

use std::path::Path;

use warplink_formats::depfile::{include_note, make_rule, nvcc_rule};

use super::record::outside_scratch;
use crate::Step;
use crate::plan::Listing;

/// The files, but for generated ones, or why they are not known. MSVC's are in `log`.
pub fn read(step: &Step, log: &str) -> Result<Vec<String>, String> {
    let rule = |unknown: &'static str| match std::fs::read(step.listing_path()) {
        Ok(bytes) => Ok(String::from_utf8_lossy(&bytes).into_owned()),
        Err(_) => Err(unknown),
    };
    let no_headers = "it is not known which headers it reads";
    let paths = match step.listing {
        Listing::None => Vec::new(),
        Listing::Make => make_rule(&rule(no_headers)?),
        Listing::Nvcc => nvcc_rule(&rule(no_headers)?),
        Listing::Notes => log.lines().filter_map(include_note).map(String::from).collect(),
        Listing::Linker => linker_rule(&rule("the linker does not list the files that it reads")?),
    };
    let start = paths.iter().position(|path| Some(path) == step.listed_from.as_ref());
    let own = paths[start.unwrap_or(0)..]
        .iter()
        .filter(|path| !step.files.iter().any(|file| file.path == **path));
    Ok(own.filter_map(|path| outside_scratch(&step.roots.real(path))).collect())
}

/// Linkers write one path on each line. lld escapes it as make does, and GNU's linkers do not.
pub fn linker_rule(text: &str) -> Vec<String> {
    let paths = |line: &str| {
        let plain = line.trim_start().trim_end_matches(" \\");
        if Path::new(plain).exists() {
            vec![plain.to_owned()]
        } else {
            make_rule(&format!(": {plain}"))
        }
    };
    let mut lines = text.lines().take_while(|line| !line.is_empty());
    // mold writes the whole rule on its first line.
    let first = make_rule(lines.next().unwrap_or_default().trim_end_matches('\\'));
    first.into_iter().chain(lines.flat_map(paths)).collect()
}
