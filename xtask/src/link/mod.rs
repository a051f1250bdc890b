//! The link benchmark and the GPU suite.

pub mod bench;
mod bundle;
pub mod compare;
pub mod differ;
pub mod gpu;
mod math;
pub mod parts;
mod peers;
pub mod recording;
pub mod releases;
pub mod stand_in;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use warplink_testkit::case::Case;
use warplink_testkit::{Tool, device_rustc, root};

use crate::process::{Run, cargo};

pub fn target_dir() -> PathBuf {
    std::env::var_os("CARGO_TARGET_DIR").map_or(root().join("target"), |dir| root().join(dir))
}

/// Fetches the tools, and builds Warplink for release.
pub fn prepare() -> Result<()> {
    crate::setup::all()?;
    cargo().args(["build", "--release", "--locked"]).run()
}

pub fn warplink() -> Command {
    let mut command = Command::new(target_dir().join("release/warplink"));
    command.env("CUDA_HOME", Tool::Cuda13.home());
    command
}

fn cuda_tool(name: &str) -> Command {
    Command::new(Tool::Cuda13.home().join("bin").join(name))
}

/// Writes or compiles a case's inputs in a new folder, and returns the arguments that link them there.
/// `variant` is a back end for a case in IR, and a profile for one in Rust.
fn case_arguments(case: &Case, variant: &str, folder: &Path, arch: &str) -> Result<Vec<String>> {
    fs::create_dir(folder)?;
    if matches!(variant, "llvm" | "nvvm") {
        let arch = format!("--arch={arch}");
        let start = ["link", "--backend", variant].into_iter().chain(case.flags(&arch));
        return Ok(start.map(String::from).chain(case.write_inputs(folder)?).collect());
    }
    let linker = std::env::current_exe()?;
    let mut commands = case.rustc_commands(variant, || {
        let mut rustc = device_rustc(&linker);
        rustc.current_dir(folder).arg(format!("-Ctarget-cpu={arch}"));
        rustc
    });
    let mut last = commands.pop().context("a case has no command")?;
    commands.iter_mut().try_for_each(Run::run)?;
    Ok(recording::Recording::of(&mut last, folder.join("objects"))?.arguments)
}
