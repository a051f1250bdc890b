//! Load: maps the input files and tells their modules apart. Nothing is parsed yet.

mod identify;
mod native;
mod objects;

use std::borrow::Cow;
use std::collections::HashMap;
use std::io::Read;
use std::ops::Deref;
use std::path::{Path, PathBuf};

use memmap2::Mmap;
use warplink_diagnostic::{Diagnostic, Diagnostics, Place, SourceLine, codes};
use warplink_formats::archive;

pub use native::{Native, Prefer, Want};
pub use objects::{Objects, Reader};

use crate::Input;

/// The limit for an input that is read as a stream.
pub const MOST_PIPED_BYTES: u64 = 1 << 30;

pub fn pipe_too_long() -> std::io::Error {
    let message = "it is too large: an input from a pipe may have at most 1 GiB";
    std::io::Error::new(std::io::ErrorKind::FileTooLarge, message)
}

pub enum Bytes {
    Mapped(Mmap),
    Read(Vec<u8>),
}

impl Bytes {
    pub fn open(path: &Path) -> Result<Bytes, Diagnostic> {
        let open = || {
            let mut file = std::fs::File::open(path)?;
            if file.metadata().is_ok_and(|file| file.is_file() && file.len() > 256 << 10) {
                // SAFETY: another process may change the file, as with any linker. What is read is
                // checked as untrusted, and a fault on a cut file comes before any output is written.
                #[allow(unsafe_code)]
                if let Ok(map) = unsafe { Mmap::map(&file) } {
                    return Ok(Bytes::Mapped(map));
                }
            }
            // A small file, or a pipe. The limit is for devices that never end.
            let mut bytes = Vec::new();
            if (&mut file).take(MOST_PIPED_BYTES + 1).read_to_end(&mut bytes)? as u64
                > MOST_PIPED_BYTES
            {
                return Err(pipe_too_long());
            }
            Ok(Bytes::Read(bytes))
        };
        open().map_err(|error| Diagnostic::io("read", path, &error))
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Bytes::Mapped(map) => map,
            Bytes::Read(bytes) => bytes,
        }
    }
}

pub struct File {
    pub path: PathBuf,
    pub whole_archive: bool,
    pub bytes: Bytes,
    /// The members of a thin archive, by name.
    outside: HashMap<String, Bytes>,
}

impl File {
    pub fn open(input: &Input) -> Result<File, Diagnostic> {
        let (path, bytes) = (input.path.clone(), Bytes::open(&input.path)?);
        let mut outside = HashMap::new();
        if bytes.starts_with(b"!<thin>") {
            for member in archive::members(&bytes).unwrap_or_default() {
                outside
                    .insert(member.name.clone(), Bytes::open(&path.with_file_name(member.name))?);
            }
        }
        Ok(File { path, whole_archive: input.whole_archive, bytes, outside })
    }

    /// Reads the file in place of mapping it, so that a change to it can neither end this process
    /// nor get between a cache's key and its result. A very large library stays mapped.
    pub fn hold(&mut self) -> Result<(), Diagnostic> {
        if matches!(&self.bytes, Bytes::Mapped(map) if map.len() <= 64 << 20) {
            let bytes = std::fs::read(&self.path);
            self.bytes =
                Bytes::Read(bytes.map_err(|error| Diagnostic::io("read", &self.path, &error))?);
        }
        Ok(())
    }

    /// The members that may hold code, each with its bytes.
    pub fn members(&self) -> Result<Vec<(archive::Member<'_>, &[u8])>, Diagnostic> {
        let members =
            archive::members(&self.bytes).map_err(|e| damaged(Place::file(&self.path), &e))?;
        let is_metadata = |name: &str| {
            let old_rustc = name == "rust.metadata.bin"
                || name.ends_with(".bc.z")
                || name.ends_with(".bytecode.encoded");
            name.ends_with(".rmeta")
                || name.ends_with(".rmeta-link")
                || name.ends_with(".dwo")
                || old_rustc
        };
        let code = members.into_iter().filter(|member| !is_metadata(&member.name));
        let with_bytes = code.filter_map(|member| {
            let bytes =
                member.data.or_else(|| self.outside.get(&member.name).map(|bytes| &**bytes))?;
            Some((member, bytes))
        });
        Ok(with_bytes.collect())
    }

    /// Whether any of it is PTX, machine code or LTO-IR, for the GPU or the host.
    pub fn has_native_code(&self) -> bool {
        match archive::is_archive(&self.bytes) {
            true => self.members().is_ok_and(|all| all.iter().any(|m| identify::is_native(m.1))),
            false => identify::is_native(&self.bytes),
        }
    }

    /// Stops at the first fault, so that one report stands for a whole archive.
    fn sources(&self, position: usize, is_drop_in: bool) -> Result<Vec<Source<'_>>, Diagnostic> {
        let name = self.path.file_name().unwrap_or_default().to_string_lossy();
        let mut sources = Vec::new();
        let mut add = |place: Place, bytes, mut indexed| {
            let origin = Origin::of(&name, place.member.as_deref());
            let lazy = origin != Origin::User || (place.member.is_some() && !self.whole_archive);
            for content in identify::contents(bytes, &place, is_drop_in)? {
                let (place, indexed) = (place.clone(), std::mem::take(&mut indexed));
                sources.push(Source { content, place, origin, lazy, indexed, position });
            }
            Ok::<_, Diagnostic>(())
        };
        let place = Place::file(&self.path);
        if archive::is_archive(&self.bytes) {
            for (member, bytes) in self.members()? {
                add(place.clone().member(member.name), bytes, member.indexed)?;
            }
        } else {
            add(place, &self.bytes, Vec::new())?;
        }
        Ok(sources)
    }
}

/// Opens each input once, however often it is named.
pub fn open(inputs: &[Input]) -> Result<Vec<File>, Diagnostics> {
    let (mut files, mut seen, mut problems) =
        (Vec::<File>::new(), HashMap::<_, usize>::new(), Diagnostics::default());
    for input in inputs {
        let identity = input.path.canonicalize().unwrap_or_else(|_| input.path.clone());
        match seen.get(&identity) {
            Some(&index) => files[index].whole_archive |= input.whole_archive,
            None => match File::open(input) {
                Ok(file) => {
                    seen.insert(identity, files.len());
                    files.push(file);
                }
                Err(problem) => problems.push(problem),
            },
        }
    }
    problems.checkpoint().map(|()| files)
}

pub enum Content<'a> {
    Bitcode(&'a [u8]),
    Text(Cow<'a, str>),
    Native(Box<Native<'a>>),
}

impl Content<'_> {
    fn order(&self) -> (u8, &[u8]) {
        match self {
            Content::Bitcode(bytes) => (0, bytes),
            Content::Text(text) => (1, text.as_bytes()),
            Content::Native(native) => (2, native.bytes),
        }
    }
}

pub const DEVICE_RUNTIME: [&str; 2] = ["libcudadevrt.a", "cudadevrt.lib"];

/// Whose code a module is, in order of precedence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    User,
    /// Rust's `core` and `alloc`.
    Standard,
    /// compiler_builtins: any user's definition replaces these, and those below.
    Builtins,
    Libdevice,
    /// libcudadevrt
    DeviceRuntime,
    /// Written by Warplink for an operation that the GPU lacks.
    Generated,
}

impl Origin {
    pub fn is_runtime(self) -> bool {
        self >= Origin::Builtins
    }

    /// Judges by the names that rustc and NVIDIA give their files.
    fn of(file: &str, member: Option<&str>) -> Origin {
        let is_crate = |wanted: &str| {
            let mut parts = file.split('.').chain(member.unwrap_or("").split('.'));
            parts.any(|part| {
                let (name, hash) = part.split_once('-').unwrap_or((part, ""));
                let is_hashed =
                    hash.len() >= 8 && hash.bytes().all(|byte| byte.is_ascii_hexdigit());
                name.strip_prefix("lib").unwrap_or(name) == wanted
                    && (is_hashed || wanted.contains('_'))
            })
        };
        if is_crate("compiler_builtins") {
            Origin::Builtins
        } else if is_crate("core") || is_crate("alloc") {
            Origin::Standard
        } else if file.starts_with("libdevice.1") || file.starts_with("libdevice.compute_") {
            Origin::Libdevice
        } else if DEVICE_RUNTIME.contains(&file) {
            Origin::DeviceRuntime
        } else {
            Origin::User
        }
    }
}

/// One module of the inputs.
pub struct Source<'a> {
    pub place: Place,
    pub content: Content<'a>,
    pub origin: Origin,
    /// Part of the link only if it defines something that is needed.
    pub lazy: bool,
    /// What the archive's index says that it defines.
    pub indexed: Vec<&'a [u8]>,
    /// Of its file on the command line.
    pub position: usize,
}

impl<'a> Source<'a> {
    /// A module that Warplink made.
    pub fn generated(name: &str, content: Content<'a>, origin: Origin) -> Self {
        let (place, lazy) = (Place::file(name), origin != Origin::User);
        Source { place, content, origin, lazy, indexed: Vec::new(), position: usize::MAX }
    }

    pub fn native(&self) -> Option<&Native<'a>> {
        if let Content::Native(native) = &self.content { Some(native) } else { None }
    }
}

/// The modules of all files, in an order that does not depend on the command line's.
pub fn sources(files: &[File], is_drop_in: bool) -> Result<Vec<Source<'_>>, Diagnostics> {
    let (mut sources, mut problems) = (Vec::new(), Diagnostics::default());
    for (position, file) in files.iter().enumerate() {
        match file.sources(position, is_drop_in) {
            Ok(more) => sources.extend(more),
            Err(problem) => problems.push(problem),
        }
    }
    let key = |source: &Source<'_>| {
        let file = Path::new(&source.place.file).file_name().map(ToOwned::to_owned);
        (source.origin, source.lazy, file, source.place.member.clone())
    };
    sources.sort_by(|a, b| {
        key(a).cmp(&key(b)).then_with(|| a.content.order().cmp(&b.content.order()))
    });
    problems.extend(native::settle(&mut sources, is_drop_in));
    problems.checkpoint().map(|()| sources)
}

/// How a headline names an input.
pub fn title(place: &Place) -> String {
    match &place.member {
        Some(member) => format!("`{member}` in `{}`", place.file),
        None => format!("`{}`", place.file),
    }
}

pub fn damaged(place: Place, error: &warplink_formats::Error) -> Diagnostic {
    let line = error.line.map(|line| SourceLine::new(&place.file, line));
    Diagnostic::error(
        codes::DAMAGED_INPUT,
        format!("cannot read {}: {}", title(&place), error.message),
    )
    .at(place.source(line))
    .help("build the file again; whatever wrote or copied it may have been interrupted")
}

pub fn wrong_target(place: &Place, what: &str) -> Diagnostic {
    Diagnostic::error(
        codes::WRONG_TARGET,
        format!("{} is {what}, not code for a 64-bit CUDA device", title(place)),
    )
    .at(place.clone())
    .help("compile it for nvptx64-nvidia-cuda, or leave it out of the device link")
}

/// IR with no triple is taken to be for the GPU.
pub fn check_triple(place: &Place, triple: &str) -> Result<(), Diagnostic> {
    match triple.is_empty() || triple.starts_with("nvptx64") || triple == "nvptx-unknown-unknown" {
        true => Ok(()),
        false => Err(wrong_target(place, &format!("IR for {triple}"))),
    }
}
