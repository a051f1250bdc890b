//! Reading a compiler's list of the files that it read.

use std::path::Path;

use warplink_formats::depfile::{include_note, make_rule, nvcc_rule};

use crate::Step;
use crate::plan::{Listing, WORK_PREFIX};

/// The files, but for generated ones, or why they are not known. MSVC's are taken out of `log`.
pub fn read(step: &Step, log: &mut String) -> Result<Vec<String>, String> {
    let rule = || match std::fs::read(step.listing_path()) {
        Ok(bytes) => Ok(String::from_utf8_lossy(&bytes).into_owned()),
        Err(_) => Err("it is not known which headers it reads"),
    };
    let paths = match step.listing {
        Listing::None => Vec::new(),
        Listing::Make => make_rule(&rule()?),
        Listing::Nvcc => nvcc_rule(&rule()?),
        Listing::Notes => {
            let paths = log.lines().filter_map(include_note).map(String::from).collect();
            *log = log
                .lines()
                .filter(|line| include_note(line).is_none())
                .collect::<Vec<_>>()
                .join("\n");
            paths
        }
    };
    let is_generated = |path: &String| {
        path.contains(WORK_PREFIX) || step.files.iter().any(|file| file.path == *path)
    };
    // The scratch folder may hold a link to the toolkit.
    let real = |path: String| match is_generated(&path) {
        true => Path::new(&path)
            .canonicalize()
            .ok()?
            .to_str()
            .map(String::from)
            .filter(|real| !is_generated(real)),
        false => Some(path),
    };
    Ok(paths.into_iter().filter_map(real).collect())
}
