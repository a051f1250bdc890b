//! The link benchmark and the GPU suite.

pub mod bench;
mod bundle;
pub mod differ;
pub mod gpu;
mod math;
mod peers;
pub mod recording;
pub mod releases;
pub mod stand_in;

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use warplink_testkit::{Tool, root};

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
