//! Set-up, the benchmark and the GPU bundle of `warplink build`.

pub mod setup;
mod windows;

use anyhow::Result;
use warplink_testkit::windows::{cargo, executable};

use crate::process::Run;

pub fn for_windows() -> Result<()> {
    setup::all()?;
    cargo("clippy").args(["--", "-D", "warnings"]).run()?;
    cargo("build").run()?;
    println!("{}", executable().display());
    Ok(())
}
