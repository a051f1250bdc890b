//! The compilers and servers that the tests of `warplink build` drive.

use std::process::Command;

use anyhow::Result;
use warplink_testkit::Tool;

use crate::process::Run;
use crate::setup::{provide, wheels};

const CLANG: &[&str] = &["clang-22=22.1.5", "lld=22.1.6"];
const NVRTC: &[&str] = &["nvidia-cuda-nvrtc==13.0.88"];
const SCCACHE: &[&str] = &["sccache=0.11.0", "redis-server=8.8.0"];

pub fn all() -> Result<()> {
    wheels(Tool::Nvrtc, NVRTC)?;
    conda(Tool::Clang, CLANG)?;
    conda(Tool::Sccache, SCCACHE)?;
    super::windows::set_up()
}

/// Installs packages of conda-forge with what they need. Without micromamba, their tests skip.
pub fn conda(tool: Tool, packages: &[&str]) -> Result<()> {
    if Command::new("micromamba").arg("--version").read().is_err() {
        eprintln!("not setting up {tool:?}: micromamba is missing");
        return Ok(());
    }
    provide(tool, &packages.join(" "), |folder| {
        // micromamba wants to make the folder itself.
        std::fs::remove_dir(folder)?;
        Command::new("micromamba")
            .args(["create", "--yes", "--quiet", "--channel", "conda-forge", "--prefix"])
            .arg(folder)
            .args(packages)
            .run()
    })
}
