//! A folder that checks built modules on a machine with a GPU and nvcc, but no clang or Rust.

use std::fs;
use std::process::Command;

use anyhow::Result;
use warplink_testkit::{Tool, root};

use super::{release, with_tools};
use crate::process::{Run, cargo};

const COPIED: [&str; 6] = ["run", "load.py", "ops.cu", "callee.cu", "kernel.cu", "nested.cu"];
/// `run` knows each one's factor.
const BY_CLANG: [(&str, &str); 4] = [
    ("clang.so", "-DFACTOR=11 --arch=90"),
    ("clang-portable.so", "-DFACTOR=12 --arch=7.5+PTX"),
    ("clang-rdc.so", "-DFACTOR=13 --arch=90 -DWITH_CALLEE callee.cu"),
    ("clang-thrust.so", "-DFACTOR=14 --arch=80,90 -DWITH_THRUST"),
];

pub fn bundle() -> Result<()> {
    crate::setup::all()?;
    let (warplink, bundle) = (release()?, root().join("target/gpu-build"));
    if bundle.exists() {
        fs::remove_dir_all(&bundle)?;
    }
    fs::create_dir_all(&bundle)?;
    for name in COPIED {
        fs::copy(root().join("gpu/build").join(name), bundle.join(name))?;
    }
    for (name, flags) in BY_CLANG {
        // This machine's toolkit is not on that one.
        let common = ["build", "ops.cu", "--compiler=clang", "--cudart=static", "-o", name];
        with_tools(&warplink).current_dir(&bundle).args(common).args(flags.split(' ')).run()?;
    }

    let target = root().join("target/example");
    let sysroot = format!("--sysroot={}", Tool::Sysroot.home().display());
    cargo()
        .args(["build", "--quiet", "--manifest-path=examples/rust-host/Cargo.toml"])
        .env("CARGO_TARGET_DIR", &target)
        .env("CARGO_TARGET_NVPTX64_NVIDIA_CUDA_RUSTFLAGS", sysroot)
        .env("RUSTC_BOOTSTRAP", "1")
        .run()?;
    for (program, name) in [(warplink, "warplink"), (target.join("debug/rust-host"), "rust-host")] {
        Command::new("strip").arg(program).arg("-o").arg(bundle.join(name)).run()?;
    }
    println!("copy {} to a machine with an H100, and start `run` there", bundle.display());
    Ok(())
}
