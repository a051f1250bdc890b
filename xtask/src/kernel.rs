//! A folder that checks `warplink-kernel` on a machine with an sm_90 GPU and nothing but its driver.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use warplink_testkit::{Tool, as_stable_with_nvptx, root};

use crate::process::{Run, cargo};

pub fn bundle() -> Result<()> {
    if ![Tool::Cuda13, Tool::Sysroot, Tool::Llvm23].iter().all(|tool| tool.home().is_dir()) {
        crate::setup::all()?;
    }
    cargo().args(["build", "--quiet", "--locked"]).run()?;
    let [warplink, target, bundle] =
        ["debug/warplink", "gpu", "gpu-kernel"].map(|name| root().join("target").join(name));
    if bundle.exists() {
        fs::remove_dir_all(&bundle)?;
    }
    fs::create_dir_all(&bundle)?;
    let prepared = |mut command: Command| {
        as_stable_with_nvptx(&mut command, &warplink).env("CARGO_TARGET_DIR", &target);
        command
    };
    let strip = |program: &Path, name: &str| {
        Command::new("strip").arg(program).arg("-o").arg(bundle.join(name)).run()
    };

    let module = |name: &str| {
        let mut build = prepared(Command::new(&warplink));
        build.args(["build", "--arch=sm_90"]).arg(root().join("gpu/kernels"));
        build.arg("-o").arg(bundle.join(format!("{name}.cubin")));
        build
    };
    module("stable").run()?;
    module("trap").arg("--cargo-flag=--no-default-features").run()?;
    module("nightly").env("RUSTC_BOOTSTRAP", "1").run()?;
    // cargo links again for another flag, but not for another LLVM.
    module("llvm23").arg("--no-cache").env("WARPLINK_LLVM", Tool::Llvm23.home()).run()?;
    module("debug").arg("--profile=dev").run()?;
    Command::new(Tool::Cuda13.home().join("bin/nvcc"))
        .args(["-cubin", "-arch=sm_90", "-O3"])
        .arg(root().join("gpu/kernels/typical.cu"))
        .arg("-o")
        .arg(bundle.join("nvcc.cubin"))
        .run()?;

    prepared(cargo())
        .current_dir(root().join("gpu"))
        .args(["build", "--quiet", "--release", "--locked", "--package=launcher"])
        .run()?;
    strip(&target.join("release/launcher"), "launcher")?;
    fs::copy(root().join("gpu/launcher/run"), bundle.join("run"))?;

    let scratch = tempfile::tempdir()?;
    let project = scratch.path().join("hello");
    Command::new(&warplink).arg("new").arg(&project).run()?;
    prepared(cargo()).current_dir(&project).args(["build", "--quiet", "--release"]).run()?;
    strip(&target.join("release/hello"), "hello")?;
    println!("copy {} to a machine with an H100, and start `run` there", bundle.display());
    Ok(())
}
