//! Looking at files and folders once a step has run. One that changed meanwhile may have been read
//! in either state, and then nothing can be recorded.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs::{self, File, Metadata};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use warplink_cache::Digest;
use warplink_cache::stamp::{Stamp, changed, stamp};
use warplink_formats::archive;
use warplink_toolchain::fingerprint;

use super::seen::{Entry, Identity, Seen, SeenFile, SeenFolder, current_folder, processor};
use crate::plan::WORK_PREFIX;

pub struct Recorder {
    start: SystemTime,
    seen: Seen,
    recorded: HashSet<String>,
    folders: BTreeMap<String, Folder>,
}

struct Folder {
    stamp: Option<Stamp>,
    real: Option<PathBuf>,
    entries: BTreeMap<String, Entry>,
}

/// The files of a thin archive's members. Any other file has none.
pub fn thin_members(path: &str) -> Vec<String> {
    let mut magic = [0; 8];
    if File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_err()
        || magic != *b"!<thin>\n"
    {
        return Vec::new();
    }
    let bytes = fs::read(path).unwrap_or_default();
    let members = archive::members(&bytes).unwrap_or_default().into_iter();
    members
        .map(|member| Path::new(path).with_file_name(member.name).to_string_lossy().into())
        .collect()
}

/// The path to record for one that a tool gave. The scratch folder's own files are in the recipe,
/// but it may hold a link to the toolkit.
pub fn outside_scratch(path: &str) -> Option<String> {
    if !path.contains(WORK_PREFIX) {
        return Some(path.into());
    }
    let real = Path::new(path).canonicalize().ok()?.into_os_string().into_string().ok()?;
    (!real.contains(WORK_PREFIX)).then_some(real)
}

impl Recorder {
    pub fn new(start: SystemTime) -> Recorder {
        Recorder {
            start,
            seen: Seen::default(),
            recorded: HashSet::new(),
            folders: BTreeMap::new(),
        }
    }

    fn check_age(&self, path: &Path, metadata: &Metadata) -> Result<(), String> {
        // A time far ahead was set by a program, and tells of no edit.
        let is_recent =
            |time| time > self.start && time < SystemTime::now() + Duration::from_secs(3);
        if changed(metadata).is_some_and(is_recent) {
            return Err(format!("`{}` changed during the build", path.display()));
        }
        Ok(())
    }

    /// Records a file by its content, and gives that. `None` if there is no such file.
    pub fn read(&mut self, path: &str) -> Result<Option<Vec<u8>>, String> {
        let Some(before) = fs::metadata(path).ok().filter(Metadata::is_file) else {
            return Ok(None);
        };
        let stamp = stamp(&before);
        let bytes = fs::read(path).map_err(|error| format!("`{path}` cannot be read: {error}"))?;
        self.add(path, stamp, Identity::Content(Digest::of(&bytes)))?;
        Ok(Some(bytes))
    }

    /// Records a file, if there is one, without reading it.
    pub fn fingerprint(&mut self, path: &str) -> Result<(), String> {
        match fs::metadata(path) {
            Ok(file) if file.is_file() => {
                self.add(path, stamp(&file), Identity::Fingerprint(fingerprint(path.as_ref())))
            }
            _ => Ok(()),
        }
    }

    fn add(&mut self, path: &str, stamp: Option<Stamp>, identity: Identity) -> Result<(), String> {
        // The second tells when the path, if it is a symbolic link, was pointed elsewhere.
        for metadata in [fs::metadata(path), fs::symlink_metadata(path)] {
            self.check_age(path.as_ref(), &metadata.map_err(|_| format!("`{path}` is gone"))?)?;
        }
        if self.recorded.insert(path.into()) {
            self.seen.files.push(SeenFile { path: path.into(), stamp, identity });
        }
        Ok(())
    }

    pub fn missing(&mut self, path: &str) {
        self.seen.missing.push(path.into());
    }

    pub fn depend_on_current_folder(&mut self) {
        self.seen.current_folder = current_folder();
    }

    /// Notes that a file names others by absolute paths, which stay as they are when a root moves.
    pub fn depend_on_paths(&mut self) {
        self.seen.has_fixed_paths = true;
    }

    pub fn depend_on_processor(&mut self) -> Result<(), String> {
        let model =
            processor().ok_or("it is compiled for this processor, whose model is unknown")?;
        self.seen.processor = Some(model);
        Ok(())
    }

    /// Records what is found under a relative `name` in `folder`, and gives its path if anything is.
    pub fn search(&mut self, folder: &str, name: &str) -> Result<Option<String>, String> {
        let (first, rest) = name.split_once(std::path::is_separator).unwrap_or((name, ""));
        if first.is_empty() || first == "." {
            return if rest.is_empty() { Ok(None) } else { self.search(folder, rest) };
        }
        let folder = if folder.is_empty() { "." } else { folder };
        if !self.folders.contains_key(folder) {
            let stamp = fs::metadata(folder).ok().as_ref().and_then(stamp);
            let real = Path::new(folder).canonicalize().ok();
            self.folders.insert(folder.into(), Folder { stamp, real, entries: BTreeMap::new() });
        }
        let path = Path::new(folder).join(first);
        let known = &self.folders[folder];
        let entry = match known.entries.get(first) {
            Some(entry) => entry.clone(),
            None => {
                let entry = if known.real.is_some() { Entry::at(&path) } else { Entry::Absent };
                if let (Entry::File | Entry::Link(_), Ok(metadata)) =
                    (&entry, path.symlink_metadata())
                {
                    self.check_age(&path, &metadata)?;
                }
                self.folders.entry(folder.into()).and_modify(|known| {
                    known.entries.insert(first.into(), entry.clone());
                });
                entry
            }
        };
        match entry {
            Entry::Absent => Ok(None),
            _ if rest.is_empty() => Ok(Some(path.to_string_lossy().into())),
            Entry::File => Ok(None),
            _ => self.search(&path.to_string_lossy(), rest),
        }
    }

    /// Searches each folder for each name, and records what is found without reading it.
    pub fn fingerprint_all(
        &mut self,
        folders: &BTreeSet<String>,
        names: &BTreeSet<String>,
    ) -> Result<(), String> {
        let mut real_folders = HashSet::new();
        for folder in folders {
            // Compilers give one folder in many spellings, and its files need only one record.
            let is_first = real_folders.insert(Path::new(folder).canonicalize().ok());
            for name in names {
                if let Some(found) = self.search(folder, name)?
                    && is_first
                    && !self.has(&found)
                {
                    self.fingerprint(&found)?;
                }
            }
        }
        Ok(())
    }

    /// Whether this file has been recorded, under any spelling.
    fn has(&self, path: &str) -> bool {
        let found = fs::metadata(path).ok().as_ref().and_then(stamp);
        self.recorded.contains(path)
            || (found.is_some() && self.seen.files.iter().any(|file| file.stamp == found))
    }

    pub fn finish(mut self) -> Seen {
        for (path, Folder { stamp, real, entries }) in self.folders {
            self.seen.folders.push(SeenFolder {
                path,
                stamp,
                real,
                entries: entries.into_iter().collect(),
            });
        }
        self.seen
    }
}
