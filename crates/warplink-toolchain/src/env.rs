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
/// The most memory that jobs may take together, such as `8G`.
pub const WARPLINK_MEMORY: Variable = Variable("WARPLINK_MEMORY");
/// Extra flags for when rustc, nvcc or CMake owns the command line.
pub const WARPLINK_FLAGS: Variable = Variable("WARPLINK_FLAGS");
/// NVIDIA's nvlink, where the toolkit's own has been replaced.
pub const WARPLINK_NVLINK: Variable = Variable("WARPLINK_NVLINK");
/// The folder of the nvcc that runs Warplink, which nvcc sets.
pub const NVCC_HERE: Variable = Variable("_HERE_");
/// Flags that nvcc adds to its command line.
pub const NVCC_PREPEND_FLAGS: Variable = Variable("NVCC_PREPEND_FLAGS");
pub const NVCC_APPEND_FLAGS: Variable = Variable("NVCC_APPEND_FLAGS");
/// More folders for `-l`, as GCC and MSVC read them.
pub const LIBRARY_PATH: Variable = Variable("LIBRARY_PATH");
pub const LIB: Variable = Variable("LIB");
/// Turns the Numba plug-in on. The Python package reads it.
pub const WARPLINK_NUMBA: Variable = Variable("WARPLINK_NUMBA");

pub const CUDA_HOME: Variable = Variable("CUDA_HOME");
pub const CUDA_PATH: Variable = Variable("CUDA_PATH");
pub const CONDA_PREFIX: Variable = Variable("CONDA_PREFIX");
pub const HOMEBREW_PREFIX: Variable = Variable("HOMEBREW_PREFIX");
pub const VIRTUAL_ENV: Variable = Variable("VIRTUAL_ENV");
pub const RUSTC: Variable = Variable("RUSTC");
pub const PATH: Variable = Variable("PATH");
pub const LD_LIBRARY_PATH: Variable = Variable("LD_LIBRARY_PATH");
/// The width that long names are shortened to, in place of the terminal's.
pub const COLUMNS: Variable = Variable("COLUMNS");
pub const HOME: Variable = Variable("HOME");
pub const XDG_CACHE_HOME: Variable = Variable("XDG_CACHE_HOME");
pub const LOCAL_APP_DATA: Variable = Variable("LOCALAPPDATA");
pub const PROGRAM_FILES: Variable = Variable("ProgramFiles");

/// The clang for `build --compiler clang`.
pub const WARPLINK_CLANG: Variable = Variable("WARPLINK_CLANG");
/// NVRTC's shared library, or a folder that holds it.
pub const WARPLINK_NVRTC: Variable = Variable("WARPLINK_NVRTC");
/// Set for the cargo that builds a kernel crate: the program that is to act as rustc's linker.
pub const WARPLINK_LINKER: Variable = Variable("WARPLINK_LINKER");
/// The host compiler, the first that is set.
pub const HOST_COMPILERS: [Variable; 3] =
    [Variable("CUDAHOSTCXX"), Variable("NVCC_CCBIN"), Variable("CXX")];
/// What to build for when no architecture is given, the first that is set.
pub const TVM_FFI_CUDA_ARCH_LIST: Variable = Variable("TVM_FFI_CUDA_ARCH_LIST");
pub const TORCH_CUDA_ARCH_LIST: Variable = Variable("TORCH_CUDA_ARCH_LIST");
pub const CUDAARCHS: Variable = Variable("CUDAARCHS");
/// What compilers and linkers read for themselves, and so is part of a build's cache keys.
pub const READ_BY_COMPILERS: &str = "CPATH C_INCLUDE_PATH CPLUS_INCLUDE_PATH LIBRARY_PATH \
    COMPILER_PATH GCC_EXEC_PREFIX LD_RUN_PATH SOURCE_DATE_EPOCH CCC_OVERRIDE_OPTIONS \
    NVCC_PREPEND_FLAGS NVCC_APPEND_FLAGS INCLUDES PTXAS_FLAGS CUDAFE_FLAGS CL _CL_ LINK _LINK_ \
    SYSTEM_INCLUDES CICC_FLAGS NVVM_FLAGS OCG_FLAGS CLANG_NO_DEFAULT_CONFIG GCC_COMPARE_DEBUG \
    LDEMULATION GNUTARGET NIX_CFLAGS_COMPILE NIX_LDFLAGS";
/// More folders in which gcc looks for its programs.
pub const COMPILER_PATH: Variable = Variable("COMPILER_PATH");
/// The time that compilers give to `__DATE__` and `__TIME__`.
pub const SOURCE_DATE_EPOCH: Variable = Variable("SOURCE_DATE_EPOCH");
/// The shell's spelling of the current folder, which compilers put in debug information.
pub const PWD: Variable = Variable("PWD");
/// cargo's.
pub const CARGO: Variable = Variable("CARGO");
pub const OUT_DIR: Variable = Variable("OUT_DIR");
pub const CARGO_CFG_TARGET_ARCH: Variable = Variable("CARGO_CFG_TARGET_ARCH");
pub const NVPTX_RUSTFLAGS: Variable = Variable("CARGO_TARGET_NVPTX64_NVIDIA_CUDA_RUSTFLAGS");
/// Visual Studio's.
pub const CL: Variable = Variable("CL");
pub const INCLUDE: Variable = Variable("INCLUDE");
pub const VSINSTALLDIR: Variable = Variable("VSINSTALLDIR");
pub const PROGRAM_FILES_X86: Variable = Variable("ProgramFiles(x86)");

/// Which GPUs the driver shows.
pub const CUDA_VISIBLE_DEVICES: Variable = Variable("CUDA_VISIBLE_DEVICES");
pub const CUDA_DEVICE_ORDER: Variable = Variable("CUDA_DEVICE_ORDER");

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

    /// The same folders, as text.
    pub fn folders(self) -> impl Iterator<Item = String> {
        self.paths().into_iter().map(|folder| folder.to_string_lossy().into())
    }
}

/// The user's cache folder for Warplink.
pub fn cache_folder() -> Option<PathBuf> {
    let shared = || XDG_CACHE_HOME.path().or(LOCAL_APP_DATA.path());
    let shared = || shared().or_else(|| Some(HOME.path()?.join(".cache")));
    WARPLINK_CACHE_DIR.path().or_else(|| Some(shared()?.join("warplink")))
}
