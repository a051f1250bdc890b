//! Every environment variable that Warplink reads. `NO_COLOR` and the jobserver's `MAKEFLAGS` are
//! read by the libraries that serve them.

use std::ffi::OsString;
use std::path::PathBuf;

#[derive(Clone, Copy)]
pub struct Variable(pub &'static str);

/// An LLVM shared library, or a folder that holds one.
pub const WARPLINK_LLVM: Variable = Variable("WARPLINK_LLVM");
/// Where the cache lives.
pub const WARPLINK_CACHE_DIR: Variable = Variable("WARPLINK_CACHE_DIR");
/// The cache's size cap, such as `500M`.
pub const WARPLINK_CACHE_SIZE: Variable = Variable("WARPLINK_CACHE_SIZE");
/// Extra flags for when rustc owns the command line.
pub const WARPLINK_FLAGS: Variable = Variable("WARPLINK_FLAGS");

pub const CUDA_HOME: Variable = Variable("CUDA_HOME");
pub const CUDA_PATH: Variable = Variable("CUDA_PATH");
pub const CONDA_PREFIX: Variable = Variable("CONDA_PREFIX");
pub const VIRTUAL_ENV: Variable = Variable("VIRTUAL_ENV");
pub const RUSTC: Variable = Variable("RUSTC");
pub const PATH: Variable = Variable("PATH");
pub const LD_LIBRARY_PATH: Variable = Variable("LD_LIBRARY_PATH");
pub const HOME: Variable = Variable("HOME");
pub const XDG_CACHE_HOME: Variable = Variable("XDG_CACHE_HOME");
pub const LOCAL_APP_DATA: Variable = Variable("LOCALAPPDATA");
pub const PROGRAM_FILES: Variable = Variable("ProgramFiles");

/// The driver's switches, which `check` takes into account.
pub const CUDA_DISABLE_PTX_JIT: Variable = Variable("CUDA_DISABLE_PTX_JIT");
pub const CUDA_FORCE_PTX_JIT: Variable = Variable("CUDA_FORCE_PTX_JIT");
pub const SYSTEM_ROOT: Variable = Variable("SystemRoot");

/// The `libcupti.so` for `trace` to use.
pub const WARPLINK_CUPTI: Variable = Variable("WARPLINK_CUPTI");
/// These three carry the probe of `trace` into a program.
pub const CUDA_INJECTION64_PATH: Variable = Variable("CUDA_INJECTION64_PATH");
pub const GLIBC_TUNABLES: Variable = Variable("GLIBC_TUNABLES");
pub const LD_AUDIT: Variable = Variable("LD_AUDIT");

impl Variable {
    /// An empty variable counts as unset.
    pub fn get(self) -> Option<OsString> {
        std::env::var_os(self.0).filter(|value| !value.is_empty())
    }

    pub fn path(self) -> Option<PathBuf> {
        self.get().map(PathBuf::from)
    }

    /// The absolute folders of a search path.
    pub fn paths(self) -> Vec<PathBuf> {
        let list = self.get().unwrap_or_default();
        std::env::split_paths(&list).filter(|folder| folder.is_absolute()).collect()
    }
}

/// The user's cache folder for Warplink.
pub fn cache_folder() -> Option<PathBuf> {
    let shared = || XDG_CACHE_HOME.path().or(LOCAL_APP_DATA.path());
    let shared = || shared().or_else(|| Some(HOME.path()?.join(".cache")));
    WARPLINK_CACHE_DIR.path().or_else(|| Some(shared()?.join("warplink")))
}
