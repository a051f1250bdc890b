//! From the paths that the user gave to the files worth reading, in wheels and folders too.

mod contents;
mod limits;
mod mapping;
mod scratch;
mod wheel;

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};

use memmap2::Mmap;
use warplink_diagnostic::{Diagnostic, Diagnostics, Place, error};
use warplink_formats::archive;

pub use contents::{Contents, Format, Group, damaged, ptx_text};
pub use mapping::{map, read_only};
pub use scratch::Scratches;
pub use wheel::{Packing, Wheel};

/// Enough of a file's start to know its magic number.
const HEAD_SIZE: u64 = 24;

/// Stands for an environment's `site-packages`, whatever its version of Python.
const SITE: &str = "lib/python3/site-packages";

/// Where the dynamic loader would find a file.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Location {
    Disk(PathBuf),
    /// Relative to the environment that the wheels would be installed into.
    Site(PathBuf),
}

impl Location {
    /// Where an installer puts a member of a wheel ("Binary distribution format" in the Python
    /// Packaging User Guide).
    pub fn in_wheel(member: &str) -> Location {
        let data = member.split_once('/').filter(|(top, _)| top.ends_with(".data"));
        let (folder, rest) = match data.and_then(|(_, rest)| rest.split_once('/')) {
            Some(("platlib" | "purelib", rest)) => (SITE, rest),
            Some(("scripts", rest)) => ("bin", rest),
            Some(("data", rest)) => ("", rest),
            _ => (SITE, member),
        };
        Location::in_environment(&Path::new(folder).join(rest))
    }

    pub fn in_environment(path: &Path) -> Location {
        let mut parts = path.iter();
        let is_python = parts.next().is_some_and(|top| top == "lib" || top == "lib64")
            && parts.next().is_some_and(|name| name.to_string_lossy().starts_with("python3"));
        let python = Path::new("lib/python3").join(parts.as_path());
        Location::Site(if is_python { python } else { path.into() })
    }

    /// The path as a message shows it: for a wheel's member, from `site-packages`.
    pub fn shown(&self) -> String {
        let path = match self {
            Location::Site(path) => path
                .strip_prefix(SITE)
                .map_or_else(|_| Path::new("../../..").join(path), Path::to_owned),
            Location::Disk(path) => path.components().collect(),
        };
        if path.as_os_str().is_empty() { ".".into() } else { path.display().to_string() }
    }

    pub fn path(&self) -> &Path {
        let (Location::Disk(path) | Location::Site(path)) = self;
        path
    }

    /// Another path on the same side.
    pub fn with(&self, path: impl Into<PathBuf>) -> Location {
        match self {
            Location::Disk(_) => Location::Disk(path.into()),
            Location::Site(_) => Location::Site(path.into()),
        }
    }
}

/// A wheel, a folder or a thin archive.
pub struct Container {
    pub path: PathBuf,
    pub wheel: Option<Wheel>,
    pub is_thin_archive: bool,
}

/// A file that may hold device code or be loaded into a process.
pub struct Source {
    pub place: Place,
    pub location: Location,
    /// The path below `site-packages` or the container, or else the file's name.
    pub name: String,
    /// `None` for a file that the user named.
    pub container: Option<usize>,
    /// The index in the wheel.
    pub member: usize,
}

impl Source {
    /// The top-level folder that it is in; empty for a file that is in none.
    pub fn package(&self) -> &str {
        self.name.split_once('/').map_or("", |(top, _)| top)
    }
}

#[derive(Default)]
pub struct Inputs {
    pub containers: Vec<Container>,
    pub sources: Vec<Source>,
    /// Real paths, so that each file and folder counts once, whatever links lead to it.
    seen: HashSet<PathBuf>,
}

impl Inputs {
    /// Lists the files. What cannot be listed is added to `problems`.
    pub fn find(paths: &[impl AsRef<Path>], problems: &mut Diagnostics) -> Inputs {
        let mut inputs = Inputs::default();
        for path in paths.iter().map(AsRef::as_ref) {
            if path.is_dir() {
                let container = inputs.add_container(path, None);
                inputs.add_folder(path, container, problems);
            } else {
                problems.extend(inputs.add_file(path, None).err());
            }
        }
        inputs
    }

    /// The bytes of a file.
    pub fn open(&self, source: &Source) -> Result<Mmap, Diagnostic> {
        match source.container.and_then(|index| self.containers[index].wheel.as_ref()) {
            Some(wheel) => wheel.extract(source.member, &source.place),
            None => map(source.location.path()),
        }
    }

    fn add_container(&mut self, path: &Path, wheel: Option<Wheel>) -> usize {
        self.containers.push(Container { path: path.into(), wheel, is_thin_archive: false });
        self.containers.len() - 1
    }

    fn add_folder(&mut self, root: &Path, container: usize, problems: &mut Diagnostics) {
        let real_root = root.canonicalize().unwrap_or_default();
        let (mut pending, mut links) = (vec![root.to_owned()], Vec::new());
        // Links wait until last, so that a file is known by its own name where it can be.
        while let Some(path) = pending.pop().or_else(|| links.pop()) {
            if path.is_file() {
                problems.extend(self.add_file(&path, Some(container)).err());
                continue;
            }
            let Ok(real) = path.canonicalize() else { continue };
            let leads_up = real != real_root && real_root.starts_with(&real);
            if !real.is_dir() || leads_up || !self.seen.insert(real) {
                continue;
            }
            match fs::read_dir(&path).and_then(Iterator::collect::<io::Result<Vec<_>>>) {
                Ok(mut entries) => {
                    entries.sort_by_cached_key(fs::DirEntry::file_name);
                    for entry in entries.iter().rev() {
                        let is_link = entry.file_type().is_ok_and(|kind| kind.is_symlink());
                        if is_link { &mut links } else { &mut pending }.push(entry.path());
                    }
                }
                Err(error) => problems.push(Diagnostic::io("read", &path, &error)),
            }
        }
    }

    fn add_file(&mut self, path: &Path, container: Option<usize>) -> Result<(), Diagnostic> {
        let unreadable = |error| Diagnostic::io("read", path, &error);
        if container.is_some() && is_plain_text(path) {
            return Ok(());
        }
        let head = head(mapping::open(path).map_err(unreadable)?).map_err(unreadable)?;
        let is_wheel = has_extension(path, &["whl"])
            || (container.is_none() && head.starts_with(b"PK\x03\x04"));
        if !(is_wheel || container.is_none() || is_promising(path, &head))
            || !self.seen.insert(path.canonicalize().map_err(unreadable)?)
        {
            return Ok(());
        }
        if is_wheel {
            return self.add_wheel(path);
        }
        if head.starts_with(b"!<thin>\n") {
            return self.add_thin_archive(path);
        }
        let below =
            container.and_then(|index| path.strip_prefix(&self.containers[index].path).ok());
        let name = below.or(path.file_name().map(Path::new)).unwrap_or(path);
        let name = name.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/");
        self.sources.push(Source {
            place: Place::file(path),
            location: Location::Disk(path.into()),
            name: name.rsplit_once("site-packages/").map_or(&*name, |(_, below)| below).into(),
            container,
            member: 0,
        });
        Ok(())
    }

    fn add_wheel(&mut self, path: &Path) -> Result<(), Diagnostic> {
        let wheel = Wheel::open(path)?;
        let members = wheel.promising_members(path)?;
        let container = Some(self.add_container(path, Some(wheel)));
        self.sources.extend(members.into_iter().map(|(member, name)| Source {
            place: Place::file(path).member(&name),
            location: Location::in_wheel(&name),
            name: wheel::installed_path(&name).to_owned(),
            container,
            member,
        }));
        Ok(())
    }

    fn add_thin_archive(&mut self, path: &Path) -> Result<(), Diagnostic> {
        let bytes = map(path)?;
        let members = archive::members(&bytes).map_err(|e| damaged(&Place::file(path), &e))?;
        let container = Some(self.containers.len());
        self.containers.push(Container { path: path.into(), wheel: None, is_thin_archive: true });
        members.iter().try_for_each(|member| {
            self.add_file(&path.parent().unwrap_or(path).join(&member.name), container)
        })
    }
}

/// Where `part`, which was borrowed from `whole`, lies in it.
pub fn range_in(whole: &[u8], part: &[u8]) -> Range<usize> {
    let start = part.as_ptr().addr() - whole.as_ptr().addr();
    start..start + part.len()
}

fn head(file: impl Read) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    file.take(HEAD_SIZE).read_to_end(&mut head)?;
    Ok(head)
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|own| extensions.iter().any(|one| own.eq_ignore_ascii_case(one)))
}

/// Most of an environment's files, which are not worth opening.
fn is_plain_text(path: &Path) -> bool {
    has_extension(path, &["py", "pyc", "pyi", "h", "hpp", "cuh", "inl", "txt", "json"])
}

/// Whether a file that was found, not named, is of a format that is read here.
fn is_promising(path: &Path, head: &[u8]) -> bool {
    Format::by_magic(head).is_some() || has_extension(path, &["ptx", "obj", "o", "cubin", "fatbin"])
}

/// A file for data too large for the heap, which is gone once closed.
pub fn temporary_file() -> Result<File, Diagnostic> {
    tempfile::tempfile().map_err(|error| no_room(&error))
}

pub fn no_room(error: &io::Error) -> Diagnostic {
    let folder = std::env::temp_dir();
    error!(IO, "cannot write a temporary file in `{}`: {error}", folder.display())
        .help("set TMPDIR to a folder with room")
}
