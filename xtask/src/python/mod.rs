//! The Python package: its environment, its wheel, its tests and its benchmark.

pub mod gpu;
pub mod torch;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::Value;
use warplink_testkit::{Tool, root};

use crate::process::{Run, cargo};
use crate::setup::provide;

/// What the GPU bundle carries too. numba-cuda's own tests need NumPy below 2.5.
const PEERS: &[&str] = &["apache-tvm-ffi==0.1.16", "numba-cuda==0.30.4", "numpy==2.4.6"];
const TOOLS: &[&str] = &[
    "cuda-bindings==13.5.1",
    "cuda-core==1.3.1",
    "cuda-pathfinder==1.10.2",
    "cuda-toolkit[nvcc,nvvm,nvrtc,cudart,cccl,crt]==13.0.3",
    "maturin==1.17.0",
    "mypy==2.5.0",
    "ninja==1.13.2",
    "numba==0.68.1",
    "nvidia-nvjitlink==13.0.88",
    "pytest==9.2.0",
    "ruff==0.17.8",
];

/// Holds the real cargo while this program stands in for it.
const REAL_CARGO: &str = "XTASK_REAL_CARGO";

pub fn set_up() -> Result<()> {
    // A virtual environment cannot be moved.
    let pin = format!("{PEERS:?} {TOOLS:?} {}", root().display());
    provide(Tool::Python, &pin, |folder| {
        Command::new("python3").args(["-m", "venv", "--without-pip"]).arg(folder).run()?;
        pip_install().args(PEERS).args(TOOLS).run()
    })
}

fn tool(name: &str) -> Command {
    let mut command = Command::new(Tool::Python.home().join("bin").join(name));
    // Set-up compiles no bytecode, and without it every import of Numba takes seconds.
    command
        .env_remove("PYTHONDONTWRITEBYTECODE")
        .env("WARPLINK_TEST_SYSROOT", Tool::Sysroot.home());
    command.current_dir(root()).env("WARPLINK_TEST_CLANG", warplink_testkit::clang());
    command
}

fn pip_install() -> Command {
    let mut pip = Command::new("python3");
    pip.args(["-m", "pip", "--python"]).arg(tool("python").get_program());
    pip.args(["install", "--quiet", "--no-compile"]);
    pip
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Profile {
    /// The executable that the Rust tests use.
    Test,
    Release,
}

fn wheel(profile: Profile) -> Result<PathBuf> {
    let folder = root().join("target/wheels").join(match profile {
        Profile::Test => "test",
        Profile::Release => "release",
    });
    if folder.exists() {
        std::fs::remove_dir_all(&folder)?;
    }
    let mut maturin = tool("maturin");
    maturin.args(["build", "--quiet", "--out"]).arg(&folder);
    match profile {
        Profile::Release => maturin.arg("--release"),
        Profile::Test => maturin
            .args(["--compression-method=stored", "--auditwheel=skip"])
            .env("CARGO", std::env::current_exe()?)
            .env(REAL_CARGO, cargo().get_program()),
    };
    maturin.run()?;
    Ok(folder.read_dir()?.next().context("maturin wrote no wheel")??.path())
}

pub fn release_wheel() -> Result<PathBuf> {
    wheel(Profile::Release)
}

fn install(wheel: &Path) -> Result<()> {
    pip_install().args(["--no-deps", "--no-index", "--force-reinstall"]).arg(wheel).run()
}

/// Answers maturin's `cargo rustc` with the tests' own build. The tests turn on more features of
/// some libraries, so the real command would compile the whole workspace a second time.
pub fn act_as_cargo() -> Result<bool> {
    let Some(real) = std::env::var_os(REAL_CARGO) else { return Ok(false) };
    let words: Vec<_> = std::env::args_os().skip(1).collect();
    let mut cargo = Command::new(&real);
    cargo.env("CARGO", &real).env_remove(REAL_CARGO);
    if words.first().is_none_or(|word| word != "rustc") {
        return cargo.args(words).run().map(|()| true);
    }
    cargo.args([
        "test",
        "--workspace",
        "--locked",
        "--no-run",
        "--test=link",
        "--message-format=json",
    ]);
    for line in cargo.read()?.lines() {
        let message: Value = serde_json::from_str(line)?;
        if message["target"]["name"] == "warplink" && message["target"]["kind"][0] == "bin" {
            println!("{line}");
        }
    }
    Ok(true)
}

/// Tests the package as it is installed from a wheel.
pub fn test(args: &[String]) -> Result<()> {
    set_up()?;
    let wheel = wheel(Profile::Test)?;
    install(&wheel)?;
    tool("pytest").args(args).env("WARPLINK_TEST_WHEEL", &wheel).run()?;
    if args.is_empty() { torch::test(&wheel) } else { Ok(()) }
}

pub fn bench(args: &[String]) -> Result<()> {
    set_up()?;
    install(&wheel(Profile::Release)?)?;
    tool("python").arg("python/scripts/bench.py").args(args).run()
}
