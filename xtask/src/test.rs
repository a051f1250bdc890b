//! `cargo xtask test`: sets up, runs the tests, and ends with what was skipped.

use std::collections::BTreeMap;

use anyhow::Result;
use warplink_testkit::{ONLY_RUST, SKIP_LOG};

use crate::process::{Run, cargo};
use crate::{python, setup};

/// `arguments` go to `cargo test`. With any, the Python tests are left out.
pub fn run(is_quick: bool, arguments: &[String]) -> Result<()> {
    let log = tempfile::NamedTempFile::new()?;
    let test = || {
        let mut test = cargo();
        test.args(["test", "--workspace", "--locked"]).env(SKIP_LOG, log.path());
        test
    };
    if is_quick {
        test()
            .args(["--lib", "--test=link", "--test=cases"])
            .args(arguments)
            .env(ONLY_RUST, "1")
            .run()?;
    } else {
        // Set-up mostly waits for downloads, so the tests are compiled meanwhile.
        setup::side_by_side(&[&setup::all, &|| test().arg("--no-run").run()])?;
        test().args(arguments).run()?;
        if arguments.is_empty() {
            python::test(&[])?;
        }
    }
    let (text, mut counts) = (std::fs::read_to_string(log.path())?, BTreeMap::<&str, usize>::new());
    text.lines().for_each(|reason| *counts.entry(reason).or_default() += 1);
    for (reason, count) in counts {
        println!("SKIPPED, {count} of the Rust tests: {reason}");
    }
    Ok(())
}
