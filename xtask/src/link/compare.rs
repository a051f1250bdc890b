//! `cargo xtask compare`: links every case and workload with this build and with another, and compares
//! the bytes. A change that is meant to alter no output is checked with it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use warplink_testkit::case::Case;
use warplink_testkit::{Tool, root};

use super::recording::Recording;
use super::{case_arguments, cuda_tool, target_dir};
use crate::process::{Run, cargo};

struct Comparison {
    builds: [PathBuf; 2],
    links: usize,
    different: usize,
}

impl Comparison {
    /// Runs both builds in `folder`, and leaves `output` there if they write it. Says whether they do.
    fn link(
        &mut self,
        folder: &Path,
        arguments: &[String],
        more: &str,
        output: &str,
    ) -> Result<bool> {
        let mut results = Vec::new();
        for build in &self.builds {
            let _ = fs::remove_file(folder.join(output));
            let mut link = Command::new(build);
            link.current_dir(folder).env("CUDA_HOME", Tool::Cuda13.home());
            // Each build has a cache of its own, so that neither gets a result of the other's.
            link.env(
                "WARPLINK_CACHE_DIR",
                folder.with_file_name(format!("cache{}", results.len())),
            );
            let status = link
                .args(arguments)
                .args(more.split_whitespace())
                .args(["-o", output])
                .output()?
                .status;
            results.push((status.code(), fs::read(folder.join(output)).ok()));
        }
        self.links += 1;
        if results[0] != results[1] {
            println!(
                "different: {output} of {} {more}",
                folder.file_name().unwrap_or_default().display()
            );
            self.different += 1;
        }
        Ok(results[1].1.is_some())
    }

    /// Links to PTX, and then that PTX as a user's input.
    fn link_twice(&mut self, folder: &Path, arguments: &[String]) -> Result<()> {
        if self.link(folder, arguments, "", "first.ptx")? {
            self.link(folder, &[], "link first.ptx", "second.ptx")?;
        }
        Ok(())
    }
}

pub fn run(other: &Path) -> Result<()> {
    cargo().args(["build", "--locked"]).run()?;
    let builds = [std::path::absolute(other)?, target_dir().join("debug/warplink")];
    let (mut both, scratch) = (Comparison { builds, links: 0, different: 0 }, tempfile::tempdir()?);
    for (kind, variants) in [("ir", ["llvm", "nvvm"]), ("rust", ["release", "debug"])] {
        for case in Case::of_folder(kind) {
            for variant in variants.into_iter().filter(|variant| case.allows(variant)) {
                let folder = scratch.path().join(format!("{}.{variant}", case.name()));
                both.link_twice(&folder, &case_arguments(&case, variant, &folder, "sm_90")?)?;
            }
        }
    }
    for case in fs::read_dir(root().join("crates/warplink/tests/numba"))?
        .flatten()
        .filter(|case| case.path().is_dir())
    {
        let folder = scratch.path().join(case.file_name());
        fs::create_dir(&folder)?;
        let inputs =
            fs::read_dir(case.path())?.flatten().map(|file| file.path().display().to_string());
        let arguments: Vec<String> = ["link".into()].into_iter().chain(inputs).collect();
        both.link(&folder, &arguments, "--arch sm_90", "llvm.cubin")?;
        both.link(&folder, &arguments, "--arch sm_90 --backend nvvm --relocatable", "nvvm.ptx")?;
    }
    for name in ["saxpy", "real", "many", "operations"] {
        let Recording { folder, arguments } =
            Recording::of_crate(&root().join("gpu"), name, scratch.path().join(name))?;
        both.link_twice(&folder, &arguments)?;
        if matches!(name, "saxpy" | "real") {
            both.link(&folder, &arguments, "--arch 8.0;9.0+PTX", "out.fatbin")?;
        }
    }

    // Device links, and Rust beside C++.
    let folder = scratch.path().join("objects");
    let mut rustc = warplink_testkit::device_rustc(&std::env::current_exe()?);
    rustc.args(["-O", "--crate-type=cdylib", "-Ctarget-cpu=sm_90", "--out-dir"]).arg(&folder);
    let mixed = Recording::of(rustc.arg(root().join("examples/mixed/kernels.rs")), folder.clone())?;
    let sources = ["cmake/main", "cmake/fill", "cmake/scale", "cmake/squares", "mixed/functions"];
    let sources = sources.map(|name| root().join(format!("examples/{name}.cu")));
    cuda_tool("nvcc")
        .current_dir(&folder)
        .args(["-dc", "-arch=sm_90", "-lineinfo"])
        .args(sources)
        .run()?;
    for (output, command) in
        [("out.o", "dlink -arch=sm_90"), ("out.cubin", "link"), ("out.ptx", "link")]
    {
        both.link(&folder, &[], &format!("{command} main.o fill.o scale.o squares.o"), output)?;
    }
    both.link(&folder, &mixed.arguments, "functions.o", "mixed.cubin")?;
    println!("{} links, {} of them different", both.links, both.different);
    ensure!(both.different == 0, "the builds differ");
    Ok(())
}
