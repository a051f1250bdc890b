//! The compilers and servers that the tests of `warplink build` drive.

use anyhow::Result;
use warplink_testkit::Tool;

use crate::setup::{conda, wheels};

const CLANG: &[&str] = &["clang-22=22.1.5", "lld=22.1.6"];
const NVRTC: &[&str] = &["nvidia-cuda-nvrtc==13.0.88"];
const SCCACHE: &[&str] = &["sccache=0.11.0", "redis-server=8.8.0"];

pub fn all() -> Result<()> {
    wheels(Tool::Nvrtc, NVRTC)?;
    conda(Tool::Clang, CLANG)?;
    conda(Tool::Sccache, SCCACHE)?;
    super::windows::set_up()
}
