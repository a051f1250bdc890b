//! Compiling Rust for the GPU, against the sysroot that set-up builds.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::Tool;

pub const NVPTX: &str = "nvptx64-nvidia-cuda";

/// Builds one kernel crate of a workspace like `gpu/` with the real cargo.
pub struct DeviceBuild<'a> {
    pub workspace: &'a Path,
    pub target_dir: &'a Path,
    pub linker: &'a Path,
    pub release: bool,
}

impl DeviceBuild<'_> {
    /// Further arguments go to the last rustc.
    pub fn command(&self, package: &str) -> Command {
        let mut flags = OsString::from("-Ctarget-cpu=sm_90\x1f--sysroot=");
        flags.push(Tool::Sysroot.home());
        // cargo does not notice a changed linker.
        let _ = std::fs::remove_file(
            self.output(package).with_file_name("deps").join(format!("{package}.ptx")),
        );
        let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
        cargo
            .current_dir(self.workspace)
            .args(["rustc", "--quiet", "--locked", "--package", package, "--target", NVPTX])
            .args([
                "--crate-type",
                "cdylib",
                "--profile",
                if self.release { "release" } else { "dev" },
                "--",
            ])
            .env("CARGO_TARGET_DIR", self.target_dir)
            .env("CARGO_ENCODED_RUSTFLAGS", flags)
            .env("CARGO_TARGET_NVPTX64_NVIDIA_CUDA_LINKER", self.linker)
            .env("RUSTC_BOOTSTRAP", "1");
        cargo
    }

    pub fn output(&self, package: &str) -> PathBuf {
        let profile = if self.release { "release" } else { "debug" };
        self.target_dir.join(NVPTX).join(profile).join(format!("{package}.ptx"))
    }
}

/// The variable through which `cargo xtask test-llvm` names the LLVM whose Rust the cases use.
pub const OTHER_RUST: &str = "WARPLINK_TEST_LLVM";

/// That LLVM's major version, and the folder of its Rust.
pub fn other_rust() -> Option<(u32, PathBuf)> {
    let major = std::env::var(OTHER_RUST).ok()?;
    Some((major.parse().ok()?, Tool::OlderRust.home().join(major)))
}

/// rustc, for one file.
pub fn device_rustc(linker: &Path) -> Command {
    let (program, sysroot) = match other_rust() {
        Some((_, rust)) => (rust.join("bin/rustc"), rust.join("sysroot")),
        None => ("rustc".into(), Tool::Sysroot.home()),
    };
    let mut flag = OsString::from("-Clinker=");
    flag.push(linker);
    let mut rustc = Command::new(program);
    rustc.args(["--edition=2021", "--target", NVPTX, "--sysroot"]).arg(sysroot).arg(flag);
    rustc.env("RUSTC_BOOTSTRAP", "1");
    rustc
}

/// Gives a command what a user of stable Rust has after adding the GPU's target and installing
/// `warplink`. The toolchain's own programs come first on `PATH`, so rustup never tries to fetch
/// what a toolchain file lists.
pub fn as_stable_with_nvptx<'c>(command: &'c mut Command, warplink: &Path) -> &'c mut Command {
    let own = std::env::var_os("PATH").unwrap_or_default();
    let first = [warplink, Path::new(env!("CARGO"))].into_iter().filter_map(Path::parent);
    let path = std::env::join_paths(first.map(PathBuf::from).chain(std::env::split_paths(&own)));
    let mut flags = OsString::from("--sysroot=");
    flags.push(Tool::Sysroot.home());
    command
        .env("PATH", path.expect("these folders can be on PATH"))
        .env("CUDA_HOME", Tool::Cuda13.home())
        .env("CARGO_TARGET_NVPTX64_NVIDIA_CUDA_RUSTFLAGS", flags)
        .env_remove("RUSTC_BOOTSTRAP")
        .env_remove("RUSTFLAGS")
}
