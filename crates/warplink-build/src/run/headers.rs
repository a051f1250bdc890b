//! The files that a step read, and whether it would read the same today.

use std::collections::{BTreeSet, HashMap};
use std::fs::{File, Metadata};
use std::path::Path;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use warplink_cache::Digest;
use warplink_cache::stamp::{Stamp, changed, stamp};

use crate::Step;

#[derive(Serialize, Deserialize)]
pub struct Seen {
    /// Each path and its content's hash, with a stamp that vouches for the content if there is one.
    files: Vec<(String, Digest, Option<Stamp>)>,
    /// The names in `__has_include`, which may be of no file yet.
    probes: BTreeSet<String>,
    folders: BTreeSet<String>,
    /// The files in `folders` that an `#include` could have meant.
    rivals: BTreeSet<String>,
}

impl Seen {
    /// Records the files that a step read after `start`, or says why its result cannot be trusted
    /// to match them.
    pub fn record(step: &Step, listed: &[String], start: SystemTime) -> Result<Seen, String> {
        let mut seen = Seen {
            files: Vec::new(),
            probes: BTreeSet::new(),
            folders: step.search.iter().cloned().collect(),
            rivals: BTreeSet::new(),
        };
        let paths: BTreeSet<&String> = step.reads.iter().chain(listed).collect();
        let (mut absent, mut line_names) =
            (Vec::new(), BTreeSet::from_iter(step.unreal.iter().cloned()));
        let generated = step.files.iter().filter_map(|file| match &file.content {
            crate::Content::Text(text) => Some(text.as_bytes()),
            _ => None,
        });
        generated.for_each(|bytes| seen.scan(bytes, &mut line_names));
        for path in paths {
            let before =
                std::fs::metadata(path).ok().filter(Metadata::is_file).map(|file| stamp(&file));
            let Some((stamp, bytes)) =
                before.and_then(|stamp| Some((stamp, std::fs::read(path).ok()?)))
            else {
                absent.push(path);
                continue;
            };
            // A time far ahead was set by a program, and tells of no edit.
            let is_recent = |time: SystemTime| {
                time > start && time < SystemTime::now() + Duration::from_secs(3)
            };
            if std::fs::metadata(path).ok().as_ref().and_then(changed).is_some_and(is_recent) {
                return Err(format!("`{path}` changed during the build"));
            }
            if step.listing != crate::plan::Listing::None {
                seen.scan(&bytes, &mut line_names);
            }
            // A header in quotes is looked for first beside the file that includes it.
            if step.search.iter().any(|folder| Path::new(path).starts_with(folder))
                && memchr::memmem::find(&bytes, b"include \"").is_some()
            {
                seen.folders
                    .extend(Path::new(path).parent().and_then(Path::to_str).map(String::from));
            }
            seen.files.push((path.clone(), Digest::of(bytes), stamp));
        }
        // nvcc lists the names in `#line` too. Any other name may be a path that it has garbled.
        if let Some(path) = absent.iter().find(|path| !line_names.contains(**path)) {
            return Err(format!("the compiler lists `{path}` as read, which is no file"));
        }
        seen.rivals = seen.find_rivals();
        Ok(seen)
    }

    fn scan(&mut self, bytes: &[u8], line_names: &mut BTreeSet<String>) {
        let name_after = |at: usize| {
            let line = bytes[at..].split(|byte| *byte == b'\n').next()?;
            let name = line.split(|byte| b"\"<>".contains(byte)).nth(1)?;
            Some(String::from_utf8_lossy(name).replace(r"\\", r"\"))
        };
        let after =
            |word: &'static str| memchr::memmem::find_iter(bytes, word).filter_map(name_after);
        self.probes.extend(after("__has_include"));
        let quoted = |at: usize| {
            let line = bytes[at..].split(|byte| *byte == b'\n').next()?;
            let line = String::from_utf8_lossy(line);
            Some(
                line.split_once('"')?
                    .1
                    .rsplit_once('"')?
                    .0
                    .replace("\\\"", "\"")
                    .replace(r"\\", r"\"),
            )
        };
        let directives = ["#line ", "# 1 \""].into_iter();
        line_names.extend(
            directives.flat_map(|word| memchr::memmem::find_iter(bytes, word)).filter_map(quoted),
        );
    }

    /// The compiler does not tell how a header was spelled, so every tail of its path counts.
    fn find_rivals(&self) -> BTreeSet<String> {
        let mut rivals = BTreeSet::new();
        let mut holders: HashMap<String, Vec<&String>> = HashMap::new();
        for folder in &self.folders {
            for entry in Path::new(folder).read_dir().into_iter().flatten().flatten() {
                holders.entry(entry.file_name().to_string_lossy().into()).or_default().push(folder);
            }
        }
        for path in self.files.iter().map(|file| &file.0).chain(&self.probes) {
            let mut tail = path.as_str();
            while !tail.is_empty() {
                let (first, rest) = tail.split_once(std::path::is_separator).unwrap_or((tail, ""));
                let candidates = holders
                    .get(first)
                    .into_iter()
                    .flatten()
                    .map(|folder| Path::new(folder).join(tail));
                let others =
                    candidates.filter(|other| (other != Path::new(path)) && other.is_file());
                rivals.extend(others.map(|other| other.to_string_lossy().into_owned()));
                tail = rest;
            }
        }
        rivals
    }

    /// Says what has changed, or else whether it has learnt stamps that are worth storing.
    pub fn verify(&mut self) -> Result<bool, String> {
        let mut has_new_stamps = false;
        for (path, digest, known) in &mut self.files {
            let gone = |_| format!("`{path}` is gone");
            let now = stamp(&std::fs::metadata(&*path).map_err(gone)?);
            if now.is_none() || now != *known {
                if File::open(&*path).and_then(Digest::of_reader).map_err(gone)? != *digest {
                    return Err(format!("`{path}` changed"));
                }
                has_new_stamps |= now != *known;
                *known = now;
            }
        }
        match self.find_rivals().symmetric_difference(&self.rivals).next() {
            Some(rival) if self.rivals.contains(rival) => Err(format!("`{rival}` is gone")),
            Some(rival) => Err(format!("`{rival}` is new, and may be included")),
            None => Ok(has_new_stamps),
        }
    }
}
