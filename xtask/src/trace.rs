//! The bundle that checks `trace` on a GPU.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use warplink_testkit::library::{OLD_VISIBILITY, nvcc, postdate_ptx, shared_runtime};
use warplink_testkit::{Tool, root};

use crate::process::{Run, cargo};
use crate::setup;

const SM_80: &str = "-gencode arch=compute_80,code=sm_80";
const SM_90: &str = "-gencode arch=compute_90,code=sm_90";
const PTX_80: &str = "-gencode arch=compute_80,code=compute_80 --compress-mode=none";

pub fn bundle() -> Result<()> {
    setup::all()?;
    cargo().args(["build", "--release", "--locked"]).run()?;
    let target = std::env::var_os("CARGO_TARGET_DIR").map_or(root().join("target"), Into::into);
    let folder = &target.join("gpu-trace");
    if folder.exists() {
        fs::remove_dir_all(folder)?;
    }
    fs::create_dir_all(folder)?;
    let warplink = target.join("release/warplink");
    Command::new("strip").arg(warplink).arg("-o").arg(folder.join("warplink")).run()?;
    fs::copy(root().join("gpu/trace/run.py"), folder.join("run"))?;
    let main = root().join("crates/warplink/tests/check/fixtures/main.c");
    Command::new("gcc").arg(main).args(["-ldl", "-o"]).arg(folder.join("main")).run()?;
    pairs(folder)?;
    singles(folder)?;
    println!("on a machine with an sm_90 GPU and PyTorch: {}/run [time]", folder.display());
    Ok(())
}

fn library(folder: &Path, name: &str, tool: Tool, arguments: &str) -> Result<()> {
    nvcc(tool, arguments).args(["-shared", "-o"]).arg(folder.join(format!("lib{name}.so"))).run()
}

fn pairs(folder: &Path) -> Result<()> {
    for (cuda, tool, old) in [(12, Tool::Nvcc12, ""), (13, Tool::Cuda13, OLD_VISIBILITY)] {
        let runtime = shared_runtime(tool);
        fs::copy(&runtime, folder.join(runtime.file_name().unwrap_or_default()))?;
        let common = "-rdc=true check/fixtures/common.cu";
        let builds = [
            (format!("common{cuda}-static"), common.to_owned()),
            (format!("common{cuda}-shared"), format!("{common} -lcudart")),
            (format!("dropped{cuda}-static"), old.to_owned()),
        ];
        for ((name, flags), (side, number)) in
            builds.iter().flat_map(|b| [(b, ("a", 1)), (b, ("b", 2))])
        {
            let source = format!("check/fixtures/mini.cu -DLIB={side} -DLIB_NUMBER={number}");
            library(folder, &format!("{name}-{side}"), tool, &format!("{SM_90} {source} {flags}"))?;
        }
    }
    Ok(())
}

fn singles(folder: &Path) -> Result<()> {
    let builds = [
        ("sm90", Tool::Cuda13, SM_90.to_owned()),
        ("sm80", Tool::Cuda13, SM_80.to_owned()),
        ("sm80-12", Tool::Nvcc12, SM_80.to_owned()),
        ("sm80-shared", Tool::Cuda13, format!("{SM_80} -lcudart")),
        ("sm80-stripped", Tool::Cuda13, format!("{SM_80} -Xlinker -s")),
        ("sm80-rdc", Tool::Cuda13, format!("{SM_80} -rdc=true")),
        ("ptx80", Tool::Cuda13, PTX_80.to_owned()),
        ("new", Tool::Cuda13, PTX_80.to_owned()),
        ("new-sm90", Tool::Cuda13, format!("{PTX_80} {SM_90}")),
    ];
    for (name, tool, flags) in builds {
        library(folder, name, tool, &format!("trace/fixtures/one.cu {flags}"))?;
        if name.starts_with("new") {
            let path = folder.join(format!("lib{name}.so"));
            let mut bytes = fs::read(&path)?;
            postdate_ptx(&mut bytes);
            fs::write(path, bytes)?;
        }
    }
    Ok(())
}
