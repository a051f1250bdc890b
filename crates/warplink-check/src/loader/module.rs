//! One program or library, as the loader sees it.

use std::cell::OnceCell;
use std::ffi::CStr;
use std::path::PathBuf;

use foldhash::HashMap;
use warplink_diagnostic::{Diagnostic, Place};
use warplink_formats::host::{Dynamic, Host, Symbol, SymbolKind, System};

use super::{CudaLibrary, runtime_major};
use crate::input::{Location, Source, damaged};
use crate::inventory::Registered;
use crate::python::is_torch_library;

pub struct Module<'a> {
    pub place: Place,
    pub name: String,
    pub location: Location,
    /// `None` for a library that is there only because another needs it.
    pub source: Option<&'a Source>,
    pub host: Host<'a>,
    pub dynamic: Dynamic<'a>,
    /// Which of NVIDIA's libraries it is.
    pub library: Option<CudaLibrary>,
    pub(super) registered: OnceCell<Registered>,
    exports: OnceCell<Exports<'a>>,
    is_stub: OnceCell<bool>,
    is_python_module: bool,
}

struct Exports<'a> {
    by_name: HashMap<&'a [u8], usize>,
    /// Further versions of a name that is in `by_name`.
    others: Vec<usize>,
}

impl<'a> Module<'a> {
    pub fn new(
        location: Location,
        source: Option<&'a Source>,
        bytes: &'a [u8],
    ) -> Result<Self, Diagnostic> {
        let place =
            source.map_or_else(|| Place::file(location.path()), |source| source.place.clone());
        let host = Host::parse(bytes).map_err(|error| damaged(&place, &error))?;
        let dynamic = host.dynamic().map_err(|error| damaged(&place, &error))?;
        let file_name = location.path().file_name().unwrap_or_default().to_string_lossy();
        let soname = dynamic.soname.map_or(file_name.clone(), String::from_utf8_lossy);
        Ok(Module {
            place,
            name: source.map_or_else(|| file_name.to_string(), |source| source.name.clone()),
            library: CudaLibrary::named(&soname),
            is_python_module: (dynamic.symbols.iter())
                .any(|symbol| symbol.defined && symbol.name.starts_with(b"PyInit_")),
            location,
            source,
            host,
            dynamic,
            registered: OnceCell::new(),
            exports: OnceCell::new(),
            is_stub: OnceCell::new(),
        })
    }

    pub fn container(&self) -> Option<usize> {
        self.source?.container
    }

    pub fn is_named(&self) -> bool {
        self.source.is_some_and(|source| source.container.is_none())
    }

    pub fn file_name(&self) -> &[u8] {
        self.location.path().file_name().unwrap_or_default().as_encoded_bytes()
    }

    /// The name under which, once loaded, it satisfies other files' needs.
    pub fn soname(&self) -> &[u8] {
        self.dynamic.soname.unwrap_or(self.file_name())
    }

    /// Windows ignores case.
    pub fn answers_to(&self, name: &[u8]) -> bool {
        self.soname() == name
            || (self.host.system == System::Windows && self.soname().eq_ignore_ascii_case(name))
    }

    fn exports(&self) -> &Exports<'a> {
        self.exports.get_or_init(|| {
            let mut exports = Exports { by_name: HashMap::default(), others: Vec::new() };
            for (index, symbol) in self.dynamic.symbols.iter().enumerate() {
                if symbol.is_exported() {
                    exports.others.extend(exports.by_name.insert(symbol.name, index));
                }
            }
            exports
        })
    }

    pub fn export(&self, name: &[u8]) -> Option<&Symbol<'a>> {
        self.exports().by_name.get(name).map(|index| &self.dynamic.symbols[*index])
    }

    /// The definition here that `reference` would bind to.
    pub fn lookup(&self, reference: &Symbol<'_>) -> Option<&Symbol<'a>> {
        let first = self.export(reference.name)?;
        let others = self.exports().others.iter().map(|index| &self.dynamic.symbols[*index]);
        let mut all =
            [first].into_iter().chain(others.filter(|other| other.name == reference.name));
        all.find(|symbol| symbol.satisfies(reference))
    }

    pub fn required(&self) -> impl Iterator<Item = &Symbol<'a>> {
        self.dynamic.symbols.iter().filter(|symbol| symbol.is_required())
    }

    pub fn is_python_module(&self) -> bool {
        self.is_python_module
    }

    /// Whether it is one of PyTorch's own libraries.
    pub fn is_torchs(&self) -> bool {
        is_torch_library(&String::from_utf8_lossy(self.soname()))
    }

    pub fn needs_torch(&self) -> bool {
        self.dynamic.needed.iter().any(|name| is_torch_library(&String::from_utf8_lossy(name)))
    }

    /// The top-level folder that it is in, or else its own name.
    pub fn package(&self) -> &str {
        self.name.split('/').next().unwrap_or(&self.name)
    }

    /// The library that NVIDIA's code in this file opens by name once it is used: the driver for a
    /// CUDA runtime, and NVRTC's builtins for NVRTC.
    pub fn opened_at_run_time(&self) -> Option<String> {
        let family = self.library.as_ref().map(|library| &*library.family);
        if matches!(family, Some("nvrtc" | "nvrtc.alt")) {
            return nvrtc_builtins(self.host.bytes()).map(str::to_owned);
        }
        let has_runtime = family == Some("cudart")
            || (family.is_none()
                && self.source.is_some()
                && runtime_major(&self.dynamic).is_none()
                && (self.host.has_device_sections() || self.is_named())
                && self.host.has_static_runtime());
        (has_runtime && self.host.system == System::Linux).then(|| "libcuda.so.1".into())
    }

    /// The real path of a file on disk, or the path in its environment of a wheel's member.
    pub fn real_path(&self) -> PathBuf {
        match &self.location {
            Location::Disk(path) => path.canonicalize().unwrap_or_else(|_| path.clone()),
            Location::Site(path) => path.clone(),
        }
    }

    /// Whether it is one of the toolkit's link-time stand-ins, wherever it has been copied to.
    pub fn is_stub(&self) -> bool {
        let Some(library) = &self.library else { return false };
        *self.is_stub.get_or_init(|| {
            let real = self.real_path();
            let folder = real.parent();
            let small = Some(self.host.bytes()).filter(|bytes| bytes.len() < 4 << 20);
            folder.is_some_and(|folder| folder.ends_with("stubs"))
                || small.is_some_and(|bytes| {
                    memchr::memmem::find(bytes, b"the stub version of").is_some()
                })
                || (library.is_libcuda() && self.init_returns_stub_error())
        })
    }

    /// The stub's `cuInit` only returns 34, `CUDA_ERROR_STUB_LIBRARY`.
    fn init_returns_stub_error(&self) -> bool {
        const LOADS_34: [&[u8]; 2] = [b"\xb8\x22\0\0\0", b"\x40\x04\x80\x52"];
        let init =
            self.export(b"cuInit").filter(|s| s.kind == SymbolKind::Function && s.size <= 32);
        let code = init.and_then(|init| self.host.contents(init)).unwrap_or_default();
        LOADS_34.iter().any(|instruction| memchr::memmem::find(code, instruction).is_some())
    }

    /// Whether it is an earlier release than another copy of the same library: by the version in
    /// the files' real names, or else because the other exports more.
    pub fn is_older_than(&self, other: &Module<'_>) -> bool {
        let (own, theirs) = (self.version(), other.version());
        if own.len() > 2 && theirs.len() > 2 {
            return own < theirs;
        }
        let (own, theirs) = (&self.exports().by_name, &other.exports().by_name);
        own.len() < theirs.len() && own.keys().all(|name| theirs.contains_key(name))
    }

    /// The numbers after `.so` in its real name.
    pub fn version(&self) -> Vec<u32> {
        let path = self.real_path();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let version = name.split_once(".so.").map_or("", |(_, version)| version);
        version.split('.').map_while(|part| part.parse().ok()).collect()
    }
}

/// The name, such as `libnvrtc-builtins.so.13.0`, under which this NVRTC opens its builtins.
pub fn nvrtc_builtins(nvrtc: &[u8]) -> Option<&str> {
    memchr::memmem::find_iter(nvrtc, b"nvrtc-builtins").find_map(|at| {
        let start = if nvrtc[..at].ends_with(b"lib") { at - 3 } else { at };
        let name = CStr::from_bytes_until_nul(&nvrtc[start..]).ok()?.to_str().ok()?;
        let is_whole = name.ends_with(".dll") || name.ends_with(|c: char| c.is_ascii_digit());
        (is_whole && !name.contains([' ', '%'])).then_some(name)
    })
}
