//! Where the tests and xtask find the tools that `cargo xtask setup` fetches.

pub mod case;
pub mod cmake;
mod device;
pub mod library;
pub mod linkers;
pub mod programs;
pub mod windows;

use std::path::{Path, PathBuf};

pub use device::{DeviceBuild, NVPTX, OTHER_RUST, device_rustc, other_rust};

/// The root of the checkout.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("this crate is in crates/")
}

/// A pinned tool, which has a folder of its own under `.tools`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool {
    /// CUDA 13.0 from NVIDIA's wheels.
    Cuda13,
    /// The programs that clang's offloading driver runs. They need the libraries of `Clang`.
    ClangTools,
    /// cargo-fuzz, for `cargo xtask fuzz` alone.
    Fuzz,
    /// cargo-semver-checks, for `cargo xtask test-api` alone.
    SemverChecks,
    /// CMake and Ninja.
    Cmake,
    /// NVSHMEM, for its archive of relocatable device code.
    Nvshmem,
    /// NVSHMEM's current release, for `cargo xtask bench-dlink` alone.
    NewNvshmem,
    /// ptxas and libNVVM of CUDA 12.
    Cuda12,
    /// The whole nvcc of CUDA 12.1, whose libraries collide in more ways than CUDA 13's.
    Nvcc12,
    /// CUPTI 13.0, whose headers the stand-ins for a GPU are compiled against.
    Cupti,
    /// Thrust 1.15 and the CUDA 11.7 runtime, for `cargo xtask collisions` alone.
    Cuda11,
    /// Real wheels, installed, for `cargo xtask bench-check` alone.
    Wheels,
    /// xgboost, for `cargo xtask bench-size` alone.
    Xgboost,
    /// playwright-core, for `cargo xtask test-page` alone.
    Playwright,
    /// A Python environment with numba-cuda, tvm-ffi and the tools for testing and linting.
    Python,
    /// A sysroot with `core` and `alloc` for nvptx64-nvidia-cuda.
    Sysroot,
    /// clang and lld 22; see [`clang`].
    Clang,
    /// mold and patchelf.
    Linkers,
    /// libLLVM 23, which nightly Rust has. The other tests use rustc's own LLVM.
    Llvm23,
    /// A Rust for each of LLVM 18 to 21, in a folder named by that number, for `cargo xtask test-llvm` alone.
    OlderRust,
    /// NVRTC 13.0.
    Nvrtc,
    /// sccache and a Redis server.
    Sccache,
    /// Rust's libraries and CUDA 13.0 for Windows, and a wine prefix.
    Windows,
    /// tvm-ffi and ninja, for `cargo xtask bench-build` alone.
    TvmFfi,
}

/// The pinned clang, once `need!(Clang)` has found it. lld is beside it.
pub fn clang() -> PathBuf {
    Tool::Clang.home().join("bin/clang-22")
}

impl Tool {
    /// The folder that set-up fills.
    pub fn folder(self) -> PathBuf {
        root().join(".tools").join(format!("{self:?}").to_lowercase())
    }

    /// What to give as `CUDA_HOME` or `--sysroot`.
    pub fn home(self) -> PathBuf {
        match self {
            Tool::Cuda13 | Tool::Cupti | Tool::Nvrtc => self.folder().join("nvidia/cu13"),
            Tool::Cuda12 => self.folder().join("nvidia/cuda_nvcc"),
            Tool::Nvshmem | Tool::NewNvshmem => self.folder().join("nvidia/nvshmem"),
            Tool::Cuda11 => self.folder().join("nvidia"),
            _ => self.folder(),
        }
    }

    /// The tool's home, or `None` after saying why the test is skipped.
    ///
    /// # Panics
    ///
    /// In CI, where no such test may skip.
    pub fn find(self) -> Option<PathBuf> {
        let home = Some(self.home()).filter(|home| home.is_dir());
        if home.is_none() {
            skip(&format!("{self:?} is missing; `cargo xtask setup` fetches it"));
        }
        home
    }
}

/// Says why a test is skipped.
///
/// # Panics
///
/// In CI.
pub fn skip(reason: &str) {
    use std::io::Write;
    assert!(std::env::var_os("CI").is_none(), "a test cannot skip in CI: {reason}");
    // Written past the test harness, which hides what passing tests print.
    let _ = writeln!(std::io::stderr(), "skipped: {reason}");
}

/// The home of a [`Tool`]; returns from the test when it is missing.
#[macro_export]
macro_rules! need {
    ($tool:ident) => {
        match $crate::Tool::$tool.find() {
            Some(home) => home,
            None => return,
        }
    };
}
