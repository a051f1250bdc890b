//! Input: maps the input files and tells their modules apart. Nothing is parsed yet.

mod identify;
mod native;
mod objects;

use std::borrow::Cow;
use std::collections::HashMap;
use std::io::Read;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use memmap2::Mmap;
use serde_bytes::ByteBuf;
use warplink_diagnostic::{Diagnostic, Diagnostics, Place, error};
use warplink_formats::archive;
use warplink_session::Session;

pub use native::Native;
pub use objects::{Objects, Reader};

use crate::model::{Image, Options, damaged, malformed, title};
use crate::nvidia::nvlink::DEVICE_RUNTIME;
use crate::request::Input;

/// The first file of a repro archive, whose name the archive therefore starts with.
pub const REPRO_MANIFEST: &str = "warplink-repro.json";
/// What stands for all the IR of a link that has native code too, once that IR is PTX.
pub const COMPILED_IR: &str = "<compiled IR>";
/// The limit for an input that is read as a stream.
const MOST_PIPED_BYTES: u64 = 1 << 30;

/// All the bytes of a small file or a pipe. The limit is for devices that never end.
pub fn read_stream(stream: impl Read) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if stream.take(MOST_PIPED_BYTES + 1).read_to_end(&mut bytes)? as u64 > MOST_PIPED_BYTES {
        let message = "it is too large: an input from a pipe may have at most 1 GiB";
        return Err(std::io::Error::new(std::io::ErrorKind::FileTooLarge, message));
    }
    Ok(bytes)
}

pub enum Bytes {
    Mapped(Mmap),
    Read(Vec<u8>),
    Given(Arc<ByteBuf>),
}

impl Bytes {
    pub fn open(path: &Path) -> Result<Bytes, Diagnostic> {
        let open = || {
            let file = std::fs::File::open(path)?;
            if file.metadata().is_ok_and(|file| file.is_file() && file.len() > 256 << 10) {
                // SAFETY: another process may change the file, as with any linker. What is read is
                // checked as untrusted, and a fault on a cut file comes before any output is written.
                #[allow(unsafe_code)]
                if let Ok(map) = unsafe { Mmap::map(&file) } {
                    return Ok(Bytes::Mapped(map));
                }
            }
            read_stream(file).map(Bytes::Read)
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
            Bytes::Given(bytes) => bytes,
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
        let path = input.path.clone();
        let given = input.bytes.clone().map(Bytes::Given);
        let bytes = given.map_or_else(|| Bytes::open(&path), Ok)?;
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
    fn hold(&mut self) -> Result<(), Diagnostic> {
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
            let ends = [".rmeta", ".rmeta-link", ".dwo", ".bc.z", ".bytecode.encoded"];
            name == "rust.metadata.bin" || ends.iter().any(|end| name.ends_with(end))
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
    fn has_native_code(&self) -> bool {
        if archive::is_archive(&self.bytes) {
            self.members().is_ok_and(|all| all.iter().any(|m| identify::is_native(m.1)))
        } else {
            identify::is_native(&self.bytes)
        }
    }

    /// Stops at the first fault, so that one report stands for a whole archive.
    fn sources(&self, position: usize, is_host_step: bool) -> Result<Vec<Source<'_>>, Diagnostic> {
        let name = self.path.file_name().unwrap_or_default().to_string_lossy();
        let mut sources = Vec::new();
        let mut add = |place: Place, bytes, mut indexed| {
            let origin = Origin::of(&name, place.member.as_deref());
            let lazy = origin != Origin::User || (place.member.is_some() && !self.whole_archive);
            for content in identify::contents(bytes, &place, is_host_step)? {
                let (place, indexed, file) =
                    (place.clone(), std::mem::take(&mut indexed), &*self.bytes);
                sources.push(Source { content, place, origin, lazy, indexed, position, file });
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

/// What is equal for two inputs only if they are one, however it is named.
pub fn identity(input: &Input) -> (PathBuf, Option<&ByteBuf>) {
    let real = if input.is_in_memory() { None } else { input.path.canonicalize().ok() };
    (real.unwrap_or_else(|| input.path.clone()), input.bytes.as_deref())
}

/// The toolkit's libcudadevrt.
pub fn device_runtime(session: &Session) -> Option<Input> {
    let folders = session.cuda().found.as_ref()?.library_folders();
    let mut files = folders.iter().flat_map(|folder| DEVICE_RUNTIME.map(|name| folder.join(name)));
    files.find(|file| file.is_file()).map(Input::new)
}

/// Opens the inputs if any has native code, and notes that in `options`. IR alone is left to the worker,
/// and so is a pipe, which can be read only once.
pub fn open_native(session: &Session, options: &mut Options) -> Result<Vec<File>, Diagnostics> {
    let is_file = |input: &Input| input.is_in_memory() || input.path.is_file();
    if !options.is_host_step && !options.inputs.iter().all(is_file) {
        return Ok(Vec::new());
    }
    let mut files = open(&options.inputs)?;
    options.has_native_code |= files.iter().any(File::has_native_code);
    if !options.has_native_code {
        return Ok(Vec::new());
    }
    files.iter_mut().try_for_each(File::hold)?;
    // In a step of a host build, the caller decides about the device runtime.
    let is_runtime = |input: &Input| DEVICE_RUNTIME.iter().any(|name| input.path.ends_with(name));
    let lacks_runtime =
        !(options.is_host_step || options.relocatable || options.inputs.iter().any(is_runtime));
    if lacks_runtime && let Some(runtime) = device_runtime(session) {
        files.push(File::open(&runtime)?);
        options.request.inputs.push(runtime);
    }
    Ok(files)
}

/// The worker's PTX for each target, as one more input beside the native code.
pub fn generated(images: &[Image]) -> Result<Vec<Source<'_>>, Diagnostic> {
    images.iter().filter_map(|image| image.code.as_deref()).map(Source::of_ptx).collect()
}

/// Opens each input once, however often it is named.
pub fn open(inputs: &[Input]) -> Result<Vec<File>, Diagnostics> {
    let (mut files, mut seen, mut problems) =
        (Vec::<File>::new(), HashMap::<_, usize>::new(), Diagnostics::default());
    for input in inputs {
        let identity = identity(input);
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
    /// The whole file, of which the module may be a part.
    pub file: &'a [u8],
}

impl<'a> Source<'a> {
    /// A module that Warplink made.
    pub fn generated(name: &str, content: Content<'a>, origin: Origin) -> Self {
        let (place, lazy, position) = (Place::file(name), origin != Origin::User, usize::MAX);
        Source { place, content, origin, lazy, indexed: Vec::new(), position, file: &[] }
    }

    pub fn of_ptx(ptx: &'a [u8]) -> Result<Self, Diagnostic> {
        let native = Native::of_device(ptx).map_err(malformed)?.remove(0);
        Ok(Source::generated(COMPILED_IR, Content::Native(native.into()), Origin::User))
    }

    pub fn native(&self) -> Option<&Native<'a>> {
        if let Content::Native(native) = &self.content { Some(native) } else { None }
    }
}

/// The modules of all files, in an order that does not depend on the command line's.
pub fn sources(files: &[File], is_host_step: bool) -> Result<Vec<Source<'_>>, Diagnostics> {
    let (mut sources, mut problems) = (Vec::new(), Diagnostics::default());
    for (position, file) in files.iter().enumerate() {
        problems
            .extend(file.sources(position, is_host_step).map(|more| sources.extend(more)).err());
    }
    let key = |source: &Source<'_>| {
        let file = Path::new(&source.place.file).file_name().map(ToOwned::to_owned);
        (source.origin, source.lazy, file, source.place.member.clone())
    };
    sources.sort_by(|a, b| {
        key(a).cmp(&key(b)).then_with(|| a.content.order().cmp(&b.content.order()))
    });
    problems.extend(native::settle(&mut sources, is_host_step));
    problems.checkpoint().map(|()| sources)
}

pub fn wrong_target(place: &Place, what: &str) -> Diagnostic {
    error!(WRONG_TARGET, "{} is {what}, not code for a 64-bit CUDA device", title(place))
        .at(place.clone())
        .help("compile it for nvptx64-nvidia-cuda, or leave it out of the device link")
}

/// IR with no triple is taken to be for the GPU.
pub fn check_triple(place: &Place, triple: &str) -> Result<(), Diagnostic> {
    if triple.is_empty() || triple.starts_with("nvptx64") || triple == "nvptx-unknown-unknown" {
        Ok(())
    } else {
        Err(wrong_target(place, &format!("IR for {triple}")))
    }
}
