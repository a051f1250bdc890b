//! What to build, and how.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use warplink_session::Cancel;
use warplink_target::Target;

/// Relative paths, in flags too, start from the current folder. A flag is one argument, with no
/// shell quoting, and overrides both the defaults and the other fields.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct BuildRequest {
    pub sources: Vec<Source>,
    /// With `None` the result stays in the cache, under a name that changes with its content, which
    /// is what a process needs to load an edited library beside the old one.
    pub output: Option<PathBuf>,
    pub product: Product,
    /// When empty: those that the environment names, else this machine's GPUs, else sm_75 with PTX.
    pub targets: Vec<Target>,
    pub compiler: Compiler,
    pub include_folders: Vec<PathBuf>,
    /// `NAME` or `NAME=VALUE`.
    pub defines: Vec<String>,
    pub library_folders: Vec<PathBuf>,
    /// Names as after `-l`.
    pub libraries: Vec<String>,
    /// Such as `c++20`. The default is `c++17`.
    pub standard: Option<String>,
    /// Compile relocatable device code at once, and not only when a source turns out to need it.
    pub rdc: bool,
    pub cudart: Cudart,
    pub host_compiler: Option<PathBuf>,
    /// A program, such as `sccache`, that is put before each compiler.
    pub launcher: Option<PathBuf>,
    /// For `.cu` sources, in nvcc's spelling or the chosen compiler's own.
    pub cuda_flags: Vec<String>,
    /// For `.cpp` and `.c` sources.
    pub cxx_flags: Vec<String>,
    /// For the host code of every source.
    pub host_flags: Vec<String>,
    /// For the host compiler as it links, or for `link.exe`.
    pub link_flags: Vec<String>,
    /// For the Python package alone.
    #[doc(hidden)]
    #[serde(skip)]
    pub extension: Option<crate::Extension>,
    #[serde(skip)]
    pub cancel: Cancel,
}

impl BuildRequest {
    pub fn new<P: Into<PathBuf>>(files: impl IntoIterator<Item = P>) -> Self {
        BuildRequest { sources: files.into_iter().map(Source::file).collect(), ..Self::default() }
    }
}

/// A `.cu`, `.cpp` or `.c` source, or an object or library to link in. The extension tells which.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Source {
    pub(crate) path: PathBuf,
    #[serde(default)]
    pub(crate) text: Option<String>,
}

impl Source {
    pub fn file(path: impl Into<PathBuf>) -> Self {
        Source { path: path.into(), text: None }
    }

    /// A source in memory. Errors and `__FILE__` call it `name`.
    pub fn text(name: impl Into<PathBuf>, text: impl Into<String>) -> Self {
        Source { path: name.into(), text: Some(text.into()) }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Product {
    /// A shared library or DLL.
    #[default]
    Library,
    /// One host object, with its device code linked.
    Object,
    Ptx,
    Cubin,
    Fatbin,
}

impl Product {
    pub fn from_extension(path: &Path) -> Option<Product> {
        let name = path.file_name()?.to_string_lossy().to_ascii_lowercase();
        match name.rsplit_once('.')?.1 {
            "so" | "dll" | "pyd" => Some(Product::Library),
            "o" | "obj" => Some(Product::Object),
            "ptx" => Some(Product::Ptx),
            "cubin" => Some(Product::Cubin),
            "fatbin" => Some(Product::Fatbin),
            _ => name.contains(".so.").then_some(Product::Library),
        }
    }

    pub(crate) fn extension(self) -> &'static str {
        match self {
            Product::Library => std::env::consts::DLL_EXTENSION,
            Product::Object if cfg!(windows) => "obj",
            Product::Object => "o",
            Product::Ptx => "ptx",
            Product::Cubin => "cubin",
            Product::Fatbin => "fatbin",
        }
    }

    pub(crate) fn has_host_code(self) -> bool {
        matches!(self, Product::Library | Product::Object)
    }
}

/// What compiles `.cu` sources.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Compiler {
    #[default]
    Nvcc,
    /// Much quicker after an edit, since the headers are precompiled.
    Clang,
    /// The quickest, for sources with no host code.
    Nvrtc,
}

/// How the CUDA runtime is linked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Cudart {
    #[default]
    Shared,
    Static,
}
