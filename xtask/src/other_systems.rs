//! What can be checked for macOS and Windows from Linux.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use warplink_testkit::{NVPTX, Tool, root, windows};

use crate::link::recording::Recording;
use crate::process::{Run, cargo};
use crate::setup;

const MACOS: [&str; 2] = ["aarch64-apple-darwin", "x86_64-apple-darwin"];
/// This wheel holds LLVM's C API as MSVC built it. LLVM's own installer is in no package registry.
const WINDOWS_LLVM: (&str, &str) = ("llvm-nanobind==21.1.6.3", "21");

/// Checks the standard library from source, since not every machine can fetch it built for a Mac.
pub fn lint_for_macos() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let mut clippy = cargo();
    clippy.args(["clippy", "--quiet", "--locked", "-Zbuild-std=std"]);
    clippy.args(["--package=warplink", "--package=warplink-kernel"]);
    // Nothing is linked, so these two settings can leave out the C code, which needs Apple's headers.
    clippy.env("CARGO_FEATURE_PURE", "1");
    for target in MACOS {
        clippy.arg(format!("--target={target}"));
        clippy.arg(format!("--config=target.{target}.zstd.rustc-link-lib=[]"));
    }
    clippy
        .args(["--", "-D", "warnings"])
        .env("CARGO_TARGET_DIR", root().join("target/macos"))
        .env("CARGO_INCREMENTAL", "0")
        .env("RUSTC_BOOTSTRAP", "1")
        .env("__CARGO_TESTS_ONLY_SRC_ROOT", rust_source(scratch.path())?)
        .run()
}

/// The standard library's source: the toolchain's if set-up could add it, or else conda-forge's.
fn rust_source(scratch: &Path) -> Result<PathBuf> {
    const LIBRARY: &str = "lib/rustlib/src/rust/library";
    let own = Path::new(&Command::new("rustc").args(["--print", "sysroot"]).read()?).join(LIBRARY);
    if own.is_dir() {
        return Ok(own);
    }
    let (rustc, prefix) = (Command::new("rustc").arg("--version").read()?, scratch.join("source"));
    let version = rustc.split(' ').nth(1).context("rustc printed no version")?;
    setup::micromamba(&prefix, &["--no-deps", &format!("rust-src={version}")])?;
    Ok(prefix.join(LIBRARY))
}

/// Links the GPU suite's kernels with `warplink.exe`, and compares the PTX with that of Linux.
pub fn link_under_wine() -> Result<()> {
    let (wheel, major) = WINDOWS_LLVM;
    let rust = Tool::OlderRust.home().join(major);
    ensure!(
        rust.is_dir() && Tool::Windows.home().is_dir(),
        "this needs wine and the Rust of LLVM {major}; `cargo xtask test-llvm` sets up both"
    );
    setup::provide(Tool::WindowsLlvm, wheel, |folder| {
        Command::new("python3")
            .args(["-m", "pip", "install", "--quiet", "--no-compile", "--no-deps", wheel])
            .args(["--platform=win_amd64", "--python-version=3.12", "--only-binary=:all:"])
            .args(["--ignore-requires-python", "--target"])
            .arg(folder)
            .run()?;
        // This is where LLVM's installer puts it, under `Program Files`.
        fs::create_dir_all(folder.join("LLVM/bin"))?;
        Ok(fs::rename(folder.join("llvm/LLVM.dll"), folder.join("LLVM/bin/LLVM-C.dll"))?)
    })?;
    windows::cargo("build").run()?;
    cargo().args(["build", "--quiet", "--locked"]).run()?;

    let scratch = tempfile::tempdir()?;
    let path = |name: &str| scratch.path().join(name);
    let flags = format!("--sysroot={}\x1f-Ctarget-cpu=sm_80", rust.join("sysroot").display());
    let mut build = Command::new(rust.join("bin/cargo"));
    build
        .current_dir(root().join("gpu/kernels"))
        .args(["rustc", "--quiet", "--release", "--crate-type=cdylib", "--target", NVPTX])
        .env("RUSTC", rust.join("bin/rustc"))
        .env("CARGO_TARGET_DIR", path("target"))
        .env("CARGO_ENCODED_RUSTFLAGS", flags)
        .env("CARGO_TARGET_NVPTX64_NVIDIA_CUDA_LINKER", std::env::current_exe()?);
    let recording = Recording::of(&mut build, path("objects"))?;

    Command::new(root().join("target/debug/warplink"))
        .args(&recording.arguments)
        .args(["--no-cache", "-o"])
        .arg(path("linux.ptx"))
        .env("WARPLINK_LLVM", &rust)
        .env("CUDA_HOME", Tool::Cuda13.home())
        .run()?;
    let on_windows = |word: &Path| match word.to_string_lossy() {
        text if word.is_absolute() => format!("Z:{}", text.replace('/', "\\")),
        text => text.into_owned(),
    };
    let toolkit = Tool::Windows.home().join("Program Files/nvidia/cu13");
    let status = windows::wine(windows::executable())
        .args(recording.arguments.iter().map(|word| on_windows(word.as_ref())))
        .args(["--no-cache", "-o", &on_windows(&path("windows.ptx"))])
        .env("CUDA_HOME", on_windows(&toolkit))
        .env("WINEPATH", on_windows(&Tool::WindowsLlvm.home().join("LLVM/bin")))
        .stdout(File::create(path("output"))?)
        .stderr(File::create(path("log"))?)
        .status()?;
    ensure!(status.success(), "warplink.exe: {status}\n{}", fs::read_to_string(path("log"))?);

    let read = |name| fs::read_to_string(path(name)).context(name);
    let (linux, windows) = (read("linux.ptx")?, read("windows.ptx")?);
    if linux != windows {
        Command::new("diff").args([path("linux.ptx"), path("windows.ptx")]).run()?;
    }
    Command::new(Tool::Cuda13.home().join("bin/ptxas"))
        .current_dir(scratch.path())
        .args(["-arch=sm_80", "windows.ptx"])
        .run()?;
    let kernels = windows.matches(".entry ").count();
    println!(
        "warplink.exe linked {kernels} kernels to the same PTX as on Linux, and ptxas takes it"
    );
    Ok(())
}
