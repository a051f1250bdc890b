//! Where the tests and xtask find the tools that `cargo xtask setup` fetches.

pub mod case;
pub mod cmake;
mod device;
pub mod library;
pub mod linkers;
pub mod programs;
pub mod windows;

use std::io::Write;
use std::path::{Path, PathBuf};

pub use device::{DeviceBuild, NVPTX, OTHER_RUST, as_stable_with_nvptx, device_rustc, other_rust};

/// Names a file that gets a line for each test that is skipped.
pub const SKIP_LOG: &str = "WARPLINK_TEST_SKIPS";
/// If this is set, the tests behave as if no tool had been fetched.
pub const ONLY_RUST: &str = "WARPLINK_TEST_ONLY_RUST";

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
    /// LLVM for Windows, for `cargo xtask test-windows-llvm` alone.
    WindowsLlvm,
    /// tvm-ffi and ninja, for `cargo xtask bench-build` alone.
    TvmFfi,
    /// A Python with conda-forge's PyTorch for the CPU, which is small enough for CI.
    Torch,
    /// A Python environment with PyPI's PyTorch for CUDA 13, for the longer tasks.
    TorchCuda,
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
        let from_conda = [
            Tool::Clang,
            Tool::ClangTools,
            Tool::Llvm23,
            Tool::Nvcc12,
            Tool::Sccache,
            Tool::Torch,
            Tool::Windows,
        ];
        if std::env::var_os(ONLY_RUST).is_some() {
            note_skip("`--quick` leaves out what needs more than Rust");
        } else if self.home().is_dir() {
            return Some(self.home());
        } else if from_conda.contains(&self) {
            skip(&format!(
                "{self:?} is missing; `cargo xtask setup` fetches it once `micromamba` is on PATH"
            ));
        } else {
            skip(&format!("{self:?} is missing; `cargo xtask setup` fetches it"));
        }
        None
    }
}

/// Says why a test is skipped.
///
/// # Panics
///
/// In CI.
pub fn skip(reason: &str) {
    assert!(std::env::var_os("CI").is_none(), "a test cannot skip in CI: {reason}");
    // Written past the test harness, which hides what passing tests print.
    let _ = writeln!(std::io::stderr(), "skipped: {reason}");
    note_skip(reason);
}

fn note_skip(reason: &str) {
    let log =
        std::env::var_os(SKIP_LOG).map(|path| std::fs::File::options().append(true).open(path));
    if let Some(Ok(mut log)) = log {
        let _ = log.write_all(format!("{reason}\n").as_bytes());
    }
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
