//! The tools, the benchmark and the GPU bundle of `size` and `shrink`.

pub mod bench;
pub mod gpu;

use std::process::Command;

use anyhow::Result;
use warplink_testkit::Tool;

use crate::process::{Run, cargo};
use crate::setup::{self, conda, provide};

const LINKERS: &[&str] = &["mold=2.40.4", "patchelf=0.19.2"];
const PLAYWRIGHT: &str = "playwright-core@1.64.1";

pub fn set_up() -> Result<()> {
    conda(Tool::Linkers, LINKERS)
}

pub fn test_page() -> Result<()> {
    setup::all()?;
    provide(Tool::Playwright, PLAYWRIGHT, |folder| {
        Command::new("npm").args(["install", "--silent", PLAYWRIGHT, "--prefix"]).arg(folder).run()
    })?;
    cargo()
        .env("NODE_PATH", Tool::Playwright.home().join("node_modules"))
        .args(["test", "--test", "size", "--", "--ignored", "a_browser"])
        .run()
}
