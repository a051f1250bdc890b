//! A folder of linked modules with the runner that checks them on a GPU.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};
use warplink_testkit::{Tool, root};

use super::target_dir;
use crate::process::{Run, cargo};

pub struct Bundle {
    pub folder: PathBuf,
}

impl Bundle {
    /// An empty bundle in the target folder.
    pub fn new(name: &str) -> Result<Bundle> {
        let folder = target_dir().join(name);
        if folder.exists() {
            fs::remove_dir_all(&folder)?;
        }
        fs::create_dir_all(&folder)?;
        Ok(Bundle { folder })
    }

    /// Runs a link. The module gets the driver's default stack, unless the link warns that it needs more.
    pub fn link(&self, warplink: &mut Command, name: &str) -> Result<()> {
        let output = warplink.arg("-o").arg(self.folder.join(name)).output()?;
        let log = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "{warplink:?} failed:\n{log}");
        let advised = log.split("CU_LIMIT_STACK_SIZE, ").skip(1);
        let limits = advised.filter_map(|rest| rest.split(')').next()?.parse::<u64>().ok());
        if let Some(limit) = limits.max() {
            fs::write(self.folder.join(format!("{name}.stack")), limit.to_string())?;
        }
        Ok(())
    }

    /// Says what the modules whose names start with `name` and a dot have to compute.
    pub fn plan(&self, name: &str, lines: &str) -> Result<()> {
        Ok(fs::write(self.folder.join(format!("{name}.plan")), lines)?)
    }

    /// Adds the runner and runs it. Without a GPU it only says so.
    pub fn finish(&self, arguments: &[&str]) -> Result<()> {
        let target = target_dir().join("gpu");
        let mut build = cargo();
        build.current_dir(root().join("gpu"));
        build.args(["build", "--release", "--locked", "--package", "runner"]);
        build.env("CARGO_TARGET_DIR", &target).env("RUSTC_BOOTSTRAP", "1").run()?;
        fs::copy(target.join("release/runner"), self.folder.join("runner"))?;
        let (folder, toolkit) = (self.folder.display(), Tool::Cuda13.home());
        println!("{folder} holds the suite, for sm_90; it was linked with {}", toolkit.display());
        Command::new(self.folder.join("runner")).args(arguments).run()
    }
}
