//! The bundle that checks `shrink` on a GPU.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use warplink_testkit::library::{nvcc, shared_runtime};
use warplink_testkit::linkers::{VARIANTS, Variant, preparation};
use warplink_testkit::{Tool, root};

use crate::check::warplink;
use crate::process::{Run, cargo};
use crate::setup;

/// These are also carried as they were linked. The script shrinks them itself, in more ways.
const ORIGINALS: [&str; 3] = ["lld-library-shared", "gold-shared-rdc", "bfd-shared-relink"];

pub fn bundle() -> Result<()> {
    setup::all()?;
    cargo().args(["build", "--release", "--locked"]).run()?;
    let target = std::env::var_os("CARGO_TARGET_DIR").map_or(root().join("target"), Into::into);
    let folder = &target.join("gpu-size");
    if folder.exists() {
        fs::remove_dir_all(folder)?;
    }
    for inner in ["shrunk", "originals", "objects"] {
        fs::create_dir_all(folder.join(inner))?;
    }
    Command::new("strip")
        .arg(warplink().get_program())
        .arg("-o")
        .arg(folder.join("warplink"))
        .run()?;
    fs::copy(root().join("gpu/size/run.py"), folder.join("run"))?;
    fs::copy(root().join("gpu/size/workloads.py"), folder.join("workloads.py"))?;

    let scratch = tempfile::tempdir()?;
    let work = scratch.path();
    preparation(work).into_iter().flatten().try_for_each(|mut command| command.run())?;
    fs::copy(work.join("open"), folder.join("open"))?;
    for object in ["first.o", "second.o", "old.o", "host.o"] {
        fs::copy(work.join(object), folder.join("objects").join(object))?;
    }
    for tool in [Tool::Cuda13, Tool::Nvcc12] {
        let runtime = shared_runtime(tool);
        fs::copy(&runtime, folder.join(runtime.file_name().context("the runtime has no name")?))?;
    }
    VARIANTS.into_iter().try_for_each(|variant| programs(variant, work, folder))?;
    with_cuda_12(work, folder)?;
    println!("on a machine with an sm_90 GPU, g++ and PyTorch: {}/run", folder.display());
    Ok(())
}

/// The variant as `shrink` leaves it, and the same after `strip` and patchelf.
fn programs(variant @ Variant(name): Variant, work: &Path, folder: &Path) -> Result<()> {
    let (linked, shrunk) = (work.join(name), folder.join("shrunk").join(name));
    variant.link(work).arg("-o").arg(&linked).run()?;
    if ORIGINALS.contains(&name) {
        fs::copy(&linked, folder.join("originals").join(name))?;
    }
    warplink().args(["shrink", "--gpu", "sm_90", "-o"]).args([&shrunk, &linked]).read()?;
    let patched = shrunk.with_file_name(format!("{name}-stripped-patched"));
    Command::new("strip").arg("-o").args([&patched, &shrunk]).run()?;
    let mut patchelf = Command::new(Tool::Linkers.home().join("bin/patchelf"));
    patchelf.args(["--set-rpath", "$ORIGIN/.."]).arg(patched).run()
}

/// A program whose runtime is older than zstd in fatbins, for `--compress`.
fn with_cuda_12(work: &Path, folder: &Path) -> Result<()> {
    let both = "-gencode arch=compute_80,code=[sm_80,sm_90]";
    let parts = [("first", both), ("second", both), ("old", "-gencode arch=compute_80,code=sm_80")];
    let mut link = Command::new("g++");
    link.arg("-Wl,--wrap=__cudaRegisterFatBinary").arg(work.join("host.o"));
    for (seed, (part, archs)) in parts.into_iter().enumerate() {
        let object = work.join(format!("{part}-12.o"));
        let arguments = format!("-c size/fixtures/part.cu {archs} -DPART={part} -DSEED={seed} -o");
        nvcc(Tool::Nvcc12, &arguments).arg(&object).run()?;
        link.arg(object);
    }
    link.arg(shared_runtime(Tool::Nvcc12)).arg("-o").arg(folder.join("originals/cuda12")).run()
}
