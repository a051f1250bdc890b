//! The state of the file system that a step saw, and whether it would see the same today.
//!
//! A *stamp* changes whenever its file or folder does. While a stamp is as it was, nothing need be
//! read, so a cache hit costs about one `stat` for each file and folder.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use warplink_cache::Digest;
use warplink_cache::stamp::Stamp;
use warplink_toolchain::{env, fingerprint};

use super::survey::{State, Survey};
use crate::extension::Roots;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Seen {
    pub(super) files: Vec<SeenFile>,
    pub(super) folders: Vec<SeenFolder>,
    /// Words of the flags that would have been read, had they been the names of files.
    pub(super) missing: Vec<String>,
    /// The current folder, if the result records it, as debug information does.
    pub(super) current_folder: Option<PathBuf>,
    /// The processor, if the result is compiled for it, as with `-march=native`.
    pub(super) processor: Option<String>,
    /// Where the step's roots were.
    pub(super) roots: Roots,
    /// Whether the step would read the same paths if its roots were elsewhere.
    pub(super) has_fixed_paths: bool,
}

/// The model and the features of the first processor that Linux lists.
pub(super) fn processor() -> Option<String> {
    const FIELDS: [&str; 6] = ["vendor_id", "cpu family", "model", "flags", "Features", "CPU "];
    let lines = BufReader::new(File::open("/proc/cpuinfo").ok()?).lines().map_while(Result::ok);
    let first = lines.take_while(|line| !line.is_empty());
    first
        .filter(|line| FIELDS.iter().any(|field| line.starts_with(field)))
        .reduce(|all, line| all + &line)
}

/// The current folder as compilers record it: in the shell's spelling, if that leads to it.
pub fn current_folder() -> Option<PathBuf> {
    let real = std::env::current_dir().ok()?;
    match env::PWD.path() {
        Some(spelled) if spelled.canonicalize().is_ok_and(|end| end == real) => Some(spelled),
        _ => Some(real),
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct SeenFile {
    pub path: String,
    pub stamp: Option<Stamp>,
    pub identity: Identity,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) enum Identity {
    Content(Digest),
    /// Programs and shared libraries run to gigabytes, so they count as changed when replaced.
    Fingerprint(String),
}

/// A folder in which a tool may have looked for some names.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct SeenFolder {
    pub path: String,
    pub stamp: Option<Stamp>,
    /// Where `path` leads, or `None` if there is no such folder.
    pub real: Option<PathBuf>,
    pub entries: Vec<(String, Entry)>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) enum Entry {
    Absent,
    File,
    Folder,
    /// A symbolic link, and where it ends. That can change while its folder does not.
    Link(Option<PathBuf>),
}

impl Entry {
    pub fn at(path: &Path) -> Entry {
        match path.symlink_metadata() {
            Err(_) => Entry::Absent,
            Ok(entry) if entry.is_symlink() => Entry::Link(path.canonicalize().ok()),
            Ok(entry) if entry.is_dir() => Entry::Folder,
            Ok(_) => Entry::File,
        }
    }
}

impl SeenFile {
    /// Tells whether the file has a new stamp for the same content.
    fn verify(&mut self, survey: &mut Survey) -> Result<bool, String> {
        let path = &self.path;
        let gone = || format!("`{path}` is gone");
        let State::Present(now) = survey.look(path) else { return Err(gone()) };
        if now.is_some() && now == self.stamp {
            return Ok(false);
        }
        let identity = match self.identity {
            Identity::Content(_) => {
                Identity::Content(File::open(path).and_then(Digest::of_reader).map_err(|_| gone())?)
            }
            Identity::Fingerprint(_) => Identity::Fingerprint(fingerprint(path.as_ref())),
        };
        if identity != self.identity {
            return Err(format!("`{path}` changed"));
        }
        Ok(std::mem::replace(&mut self.stamp, now) != now)
    }
}

impl SeenFolder {
    fn verify(&self, survey: &mut Survey) -> Result<(), String> {
        let (folder, now) = (Path::new(&self.path), survey.look(&self.path));
        if now == State::Absent && self.real.is_none() {
            return Ok(());
        }
        let is_untouched = self.stamp.is_some() && now == State::Present(self.stamp);
        for (name, entry) in &self.entries {
            let is_link = matches!(entry, Entry::Link(_));
            if is_untouched && !is_link {
                continue;
            }
            let path = folder.join(name);
            if is_link {
                survey.look(&path.to_string_lossy());
            }
            let change = match (entry, Entry::at(&path)) {
                (before, now) if *before == now => continue,
                (Entry::Absent, _) => "is new, and may be read",
                (_, Entry::Absent) => "is gone",
                _ => "leads to another file",
            };
            return Err(format!("`{}` {change}", path.display()));
        }
        let has_any = self.entries.iter().any(|(_, entry)| *entry != Entry::Absent);
        if !is_untouched && has_any && folder.canonicalize().ok() != self.real {
            return Err(format!("`{}` leads to another folder", self.path));
        }
        Ok(())
    }
}

impl Seen {
    /// The files that count by their content.
    pub fn files_read(&self) -> impl Iterator<Item = &String> {
        let read = self.files.iter().filter(|file| matches!(file.identity, Identity::Content(_)));
        read.map(|file| &file.path)
    }

    /// Notes where the roots are. A copy of a root has other fingerprints, so every file in one comes
    /// to count by its content, which `digest` gives.
    pub fn set_roots(&mut self, roots: &Roots, digest: impl Fn(&str) -> Option<Digest>) {
        self.roots = roots.clone();
        for file in &mut self.files {
            if matches!(file.identity, Identity::Fingerprint(_))
                && roots.portable(&file.path).is_some()
                && let Some(digest) = digest(&file.path)
            {
                file.identity = Identity::Content(digest);
            }
        }
    }

    pub fn has_roots(&self, roots: &Roots) -> bool {
        self.roots == *roots
    }

    /// What the step would have seen with its roots in these places. `None` if its result records them.
    pub fn moved_to(&self, roots: &Roots) -> Option<Seen> {
        if self.has_fixed_paths || self.current_folder.is_some() {
            return None;
        }
        let text = |path: &mut String| {
            if let Some(portable) = self.roots.portable(path) {
                *path = roots.real(&portable);
            }
        };
        let path = |path: &mut PathBuf| {
            if let Some(portable) = path.to_str().and_then(|path| self.roots.portable(path)) {
                *path = roots.real(&portable).into();
            }
        };
        let mut moved = Seen { roots: roots.clone(), ..self.clone() };
        moved.files.iter_mut().for_each(|file| text(&mut file.path));
        moved.missing.iter_mut().for_each(text);
        for folder in &mut moved.folders {
            text(&mut folder.path);
            folder.real.iter_mut().for_each(path);
            for (_, entry) in &mut folder.entries {
                if let Entry::Link(Some(end)) = entry {
                    path(end);
                }
            }
        }
        Some(moved)
    }

    /// The text of a message, with the folders of `roots` in place of those that the step saw.
    pub fn moved_text(&self, text: &str, roots: &Roots) -> String {
        let word =
            |word: &str| self.roots.portable(word).map_or(word.into(), |path| roots.real(&path));
        text.split_inclusive([' ', '\n']).map(word).collect()
    }

    /// Says what has changed, or else whether it has learnt stamps that are worth storing.
    pub fn verify(&mut self, survey: &mut Survey) -> Result<bool, String> {
        if self.current_folder.is_some() && current_folder() != self.current_folder {
            return Err("it is built from another folder, which the result records".into());
        }
        if self.processor.is_some() && processor() != self.processor {
            return Err("it is compiled for this processor, and was for another".into());
        }
        survey.is_partial |= self.processor.is_some();
        let mut has_new_stamps = false;
        for file in &mut self.files {
            has_new_stamps |= file.verify(survey)?;
        }
        self.folders.iter().try_for_each(|folder| folder.verify(survey))?;
        let is_file =
            |path: &&String| survey.look(path) != State::Absent && Path::new(path).is_file();
        match self.missing.iter().find(is_file) {
            Some(path) => Err(format!("`{path}` is new, and a flag names it")),
            None => Ok(has_new_stamps),
        }
    }
}
