//! `cargo xtask test-llvm`: runs the link's cases on every supported release of LLVM.

use std::process::Command;

use anyhow::{Result, ensure};
use warplink_testkit::{OTHER_RUST, Tool};

use crate::process::{Run, cargo};
use crate::setup;

/// LLVM reads no bitcode that is newer than itself, so each release comes with a rustc that has it.
const OLDER: [(u32, &str); 4] = [(18, "1.81.0"), (19, "1.86.0"), (20, "1.90.0"), (21, "1.94.0")];
/// conda-forge has no `rust-src` for the Rust of an older LLVM, so there only the IR cases run.
const OLDEST_WITH_SOURCE: u32 = 19;

pub fn test(arguments: &[String]) -> Result<()> {
    setup::all()?;
    setup::provide(Tool::OlderRust, &format!("{OLDER:?}"), |folder| {
        for (llvm, rust) in OLDER {
            let prefix = folder.join(llvm.to_string());
            let install = |names: &[&str]| {
                let packages: Vec<_> = names.iter().map(|name| format!("{name}={rust}")).collect();
                let packages = packages.iter().map(String::as_str);
                setup::micromamba(
                    &prefix,
                    &["--no-deps"].into_iter().chain(packages).collect::<Vec<_>>(),
                )
            };
            if llvm < OLDEST_WITH_SOURCE {
                install(&["rust"])?;
                continue;
            }
            install(&["rust", "rust-std-x86_64-unknown-linux-gnu", "rust-src"])?;
            let mut cargo = Command::new(prefix.join("bin/cargo"));
            cargo.env("RUSTC", prefix.join("bin/rustc"));
            setup::sysroot(&prefix.join("sysroot"), cargo)?;
        }
        Ok(())
    })?;
    let mut failed = Vec::new();
    for llvm in OLDER.map(|(llvm, _)| Some(llvm.to_string())).into_iter().chain([None]) {
        let title = llvm.as_deref().unwrap_or("22 and 23");
        println!("LLVM {title}");
        let mut test = cargo();
        test.args(["test", "--locked", "--test", "cases", "--", "--format=terse"]).args(arguments);
        if test.envs(llvm.iter().map(|llvm| (OTHER_RUST, llvm))).run().is_err() {
            failed.push(title.to_owned());
        }
    }
    ensure!(failed.is_empty(), "cases failed on LLVM {}", failed.join(", "));
    Ok(())
}
