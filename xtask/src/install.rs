//! `cargo xtask test-install`: Warplink as users get it, running the commands of the manual.

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use warplink_testkit::root;

use crate::process::{Run, cargo};

pub fn test() -> Result<()> {
    crate::setup::all()?;
    let scratch = tempfile::tempdir()?;
    let [clone, installed, environment] =
        ["clone", "cargo", "venv"].map(|name| scratch.path().join(name));
    Command::new("git").args(["clone", "--quiet"]).arg(root()).arg(&clone).run()?;
    let url = format!("file://{}", clone.display());
    cargo()
        .args(["install", "--quiet", "--locked", "warplink", "--git", &url, "--root"])
        .arg(&installed)
        .run()?;
    run_manual(&installed)?;

    let wheel = crate::python::release_wheel()?;
    Command::new("python3").args(["-m", "venv"]).arg(&environment).run()?;
    Command::new(environment.join("bin/pip"))
        .args(["install", "--quiet", "--no-index"])
        .arg(wheel)
        .run()?;
    run_manual(&environment)?;

    let private = ["--exclude=xtask", "--exclude=warplink-testkit"];
    cargo().args(["package", "--workspace", "--locked"]).args(private).run()
}

fn run_manual(prefix: &Path) -> Result<()> {
    let mut test = cargo();
    test.args(["test", "--workspace", "--locked", "--test=link", "manual"]);
    test.env("WARPLINK_TEST_PROGRAM", prefix.join("bin/warplink")).run()
}
