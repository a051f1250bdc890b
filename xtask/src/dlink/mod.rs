//! The device link's benchmark, and its programs for a GPU.

pub mod bench;
pub mod gpu;

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use warplink_testkit::Tool;

use crate::setup::{conda_alone, wheels};

pub fn set_up() -> Result<()> {
    wheels(Tool::Nvshmem, &["--no-deps", "nvidia-nvshmem-cu13==3.4.5"])?;
    conda_alone(Tool::ClangTools, &["llvm-tools-22=22.1.6", "clang-tools=22.1.0"])?;
    wheels(Tool::Cmake, &["cmake==4.1.2", "ninja==1.13.0"])
}

/// nvcc in `folder`, with the libraries that it cannot find in pip's layout.
fn nvcc(folder: &Path, line: &str) -> Command {
    let mut nvcc = Command::new(Tool::Cuda13.home().join("bin/nvcc"));
    nvcc.current_dir(folder)
        .arg("-L")
        .arg(Tool::Cuda13.home().join("lib"))
        .args(line.split_whitespace());
    nvcc
}

fn warplink(folder: &Path, line: &str) -> Command {
    let mut warplink = crate::link::warplink();
    warplink
        .current_dir(folder)
        .env("WARPLINK_CACHE_DIR", folder.join("cache"))
        .args(line.split_whitespace());
    warplink
}
