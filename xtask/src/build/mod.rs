//! Set-up, the benchmark and the GPU bundle of `warplink build`.

pub mod gpu;
pub mod setup;
mod windows;

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use warplink_testkit::{Tool, clang, root};

use crate::process::{Run, cargo};

/// Builds Warplink as it is released.
fn release() -> Result<PathBuf> {
    cargo().args(["build", "--quiet", "--release", "--locked"]).run()?;
    Ok(root().join("target/release/warplink"))
}

/// A command that sees the pinned compilers.
fn with_tools(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env("CUDA_HOME", Tool::Cuda13.home()).env("WARPLINK_CLANG", clang());
    command.env("WARPLINK_NVRTC", Tool::Nvrtc.home());
    command
}

pub fn bench() -> Result<()> {
    setup::all()?;
    crate::setup::wheels(Tool::TvmFfi, &["apache-tvm-ffi==0.1.16", "ninja==1.13.0"])?;
    let mut python = with_tools("python3");
    python.arg(root().join("gpu/build/bench.py")).arg(release()?);
    python.env("PYTHONPATH", Tool::TvmFfi.home()).run()
}

pub fn for_windows() -> Result<()> {
    setup::all()?;
    let cargo = warplink_testkit::windows::cargo;
    cargo("clippy").args(["--", "-D", "warnings"]).run()?;
    cargo("build").run()?;
    println!("{}", warplink_testkit::windows::executable().display());
    Ok(())
}
