//! A folder that tests the Python package on a machine with a GPU and no network. That machine needs
//! Python 3.12 with pytest, PyTorch, CuPy and numba-cuda's dependencies, and a CUDA toolkit.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use warplink_testkit::root;

use super::{PEERS, Profile, set_up, wheel};
use crate::process::Run;

/// For numba-cuda's own tests.
const TEST_NEEDS: &[&str] = &["cffi==2.1.1", "filecheck==1.0.6", "pycparser==3.12"];

/// `earlier` is the results of an earlier run, whose failed and unfinished modules then go first.
pub fn bundle(earlier: Option<&Path>) -> Result<()> {
    set_up()?;
    let (wheel, folder) = (wheel(Profile::Release)?, root().join("target/gpu-python"));
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    fs::create_dir_all(&folder)?;
    let site = tempfile::tempdir()?;
    Command::new("python3")
        .args(["-m", "pip", "install", "--quiet", "--no-compile", "--no-deps"])
        .args(["--only-binary=:all:", "--python-version=3.12", "--implementation=cp"])
        .args((17..=39).map(|minor| format!("--platform=manylinux_2_{minor}_x86_64")))
        .args(["--platform=manylinux2014_x86_64", "--target"])
        .args([site.path(), &wheel])
        .args(PEERS)
        .args(TEST_NEEDS)
        .run()?;
    // PYTHONPATH alone would leave the `.pth` files unread.
    let customize = "import os, site\nsite.addsitedir(os.path.dirname(__file__))\n";
    fs::write(site.path().join("sitecustomize.py"), customize)?;
    Command::new("tar")
        .args(["--exclude=./numpy/*/tests", "--xz", "-cf"])
        .args([&folder.join("site.tar.xz"), Path::new("-C"), site.path(), Path::new(".")])
        .env("XZ_OPT", "-3")
        .run()?;
    let scripts =
        ["run", "cudapy.py", "gpu_checks.py"].map(|name| format!("python/scripts/{name}"));
    let mut copy = Command::new("cp");
    copy.current_dir(root()).arg("-R").args(scripts).arg("python/tests").arg(&folder).run()?;
    if let Some(results) = earlier {
        fs::copy(results.join("cudapy.json"), folder.join("earlier.json"))?;
    }
    eprintln!("on a machine with a GPU, run {}", folder.join("run").display());
    Ok(())
}
