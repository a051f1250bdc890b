//! Running other programs.

use std::process::Command;

use anyhow::{Context, Result, ensure};

/// The cargo that runs this task, in the root of the checkout.
pub fn cargo() -> Command {
    let mut command = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    command.current_dir(warplink_testkit::root());
    command
}

pub trait Run {
    /// Runs to success, with output shown.
    fn run(&mut self) -> Result<()>;
    /// Runs to success, and returns stdout, trimmed.
    fn read(&mut self) -> Result<String>;
}

impl Run for Command {
    fn run(&mut self) -> Result<()> {
        let status =
            self.status().with_context(|| format!("cannot run {:?}", self.get_program()))?;
        ensure!(status.success(), "{self:?} failed: {status}");
        Ok(())
    }

    fn read(&mut self) -> Result<String> {
        let output =
            self.output().with_context(|| format!("cannot run {:?}", self.get_program()))?;
        let log = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "{self:?} failed: {}\n{log}", output.status);
        Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
    }
}
