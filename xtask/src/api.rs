//! `cargo xtask test-api`: checks the `warplink` crate against the last release with cargo-semver-checks.
//!
//! That tool does not follow what a crate re-exports from another, which is most of this API. So the test
//! `released` also compiles a program that uses all of it as it was released.

use std::process::Command;

use anyhow::Result;
use warplink_testkit::{Tool, root};

use crate::process::{Run, cargo};
use crate::setup::provide;

const RELEASE: &str = "bc795e341fb24fce80cf40921bc07193a9c7dc5c";
const CHECKER: &str = "cargo-semver-checks@0.47.0";

pub fn test() -> Result<()> {
    provide(Tool::SemverChecks, CHECKER, |folder| {
        cargo().args(["install", "--locked", "--debug", CHECKER, "--root"]).arg(folder).run()
    })?;
    let mut checker = Command::new(Tool::SemverChecks.home().join("bin/cargo-semver-checks"));
    checker.current_dir(root()).args(["semver-checks", "--package", "warplink"]);
    checker.args(["--release-type", "patch", "--baseline-rev", RELEASE]).run()?;
    cargo().args(["test", "--locked", "--test", "link", "released"]).run()
}
