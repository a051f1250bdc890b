//! Fetches the pinned tools. Nothing of theirs is committed.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use anyhow::{Context, Result};
use warplink_testkit::{NVPTX, Tool};

use crate::process::{Run, cargo};

const CUDA_13: &[&str] = &[
    "cuda-toolkit[nvcc,cudart,nvvm,nvjitlink,cccl,crt]==13.0.3",
    // The extra alone would let nvJitLink float to a newer toolkit's.
    "nvidia-nvjitlink==13.0.88",
    "nvidia-cuda-cuobjdump==13.2.86",
];
const CUDA_12: &[&str] = &["nvidia-cuda-nvcc-cu12==12.9.86"];
const CUPTI: &[&str] = &["nvidia-cuda-cupti==13.0.85"];
const LLVM_23: &[&str] = &["libllvm23=23.1.3"];
const NVCC_12: &[&str] = &[
    "cuda-nvcc-tools=12.1.105",
    "cuda-nvcc-impl=12.1.105",
    "cuda-nvcc-dev_linux-64=12.1.105",
    "cuda-cudart_linux-64=12.1.105",
    "cuda-cudart-dev_linux-64=12.1.105",
    "cuda-cudart-static_linux-64=12.1.105",
    "cuda-cccl_linux-64=12.1.109",
];

pub fn all() -> Result<()> {
    side_by_side(&[
        &|| {
            wheels(Tool::Cuda13, CUDA_13)
                .and(wheels(Tool::Cuda12, CUDA_12))
                .and(wheels(Tool::Cupti, CUPTI))
        },
        &crate::dlink::set_up,
        &crate::build::setup::all,
        &crate::python::set_up,
        // PyPI has no whole nvcc before CUDA 13.
        &|| conda_alone(Tool::Nvcc12, NVCC_12).and(conda(Tool::Llvm23, LLVM_23)),
        &crate::python::torch::set_up,
        &crate::size::set_up,
        &own_sysroot,
    ])
}

/// Runs each task on a thread of its own, to its end even if another fails.
pub fn side_by_side(tasks: &[&(dyn Fn() -> Result<()> + Sync)]) -> Result<()> {
    std::thread::scope(|scope| {
        let threads: Vec<_> = tasks.iter().map(|task| scope.spawn(task)).collect();
        threads
            .into_iter()
            .try_for_each(|thread| thread.join().ok().context("a thread panicked")?)
    })
}

fn own_sysroot() -> Result<()> {
    let rustc = Command::new("rustc").arg("--version").read()?;
    provide(Tool::Sysroot, &rustc, |folder| {
        let (scratch, mut cargo) = (tempfile::tempdir()?, cargo());
        cargo.env("__CARGO_TESTS_ONLY_SRC_ROOT", library_source(scratch.path(), &rustc)?);
        sysroot(folder, cargo)
    })
}

/// Fills the tool's folder unless it already holds exactly `pin`.
pub fn provide(tool: Tool, pin: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let folder = tool.folder();
    let stamp = folder.join("pin");
    if fs::read_to_string(&stamp).is_ok_and(|held| held == pin) {
        return Ok(());
    }
    eprintln!("setting up {}", folder.display());
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    fs::create_dir_all(&folder)?;
    fill(&folder).with_context(|| format!("cannot set up {tool:?}"))?;
    Ok(fs::write(stamp, pin)?)
}

/// Installs packages of conda-forge in a new folder. micromamba's runs share a cache, so they take turns.
pub fn micromamba(prefix: &Path, arguments: &[&str]) -> Result<()> {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock();
    let mut command = Command::new("micromamba");
    command.args(["create", "--yes", "--quiet", "--channel", "conda-forge", "--prefix"]);
    command.arg(prefix).args(arguments).run()
}

/// Installs packages of conda-forge with what they need. Without micromamba, their tests skip.
pub fn conda(tool: Tool, packages: &[&str]) -> Result<()> {
    conda_with(tool, packages, &[])
}

/// Like [`conda`], without what the packages depend on.
pub fn conda_alone(tool: Tool, packages: &[&str]) -> Result<()> {
    conda_with(tool, packages, &["--no-deps"])
}

fn conda_with(tool: Tool, packages: &[&str], flags: &[&str]) -> Result<()> {
    if Command::new("micromamba").arg("--version").read().is_err() {
        eprintln!("not setting up {tool:?}: micromamba is missing");
        return Ok(());
    }
    provide(tool, &packages.join(" "), |folder| {
        // micromamba wants to make the folder itself.
        fs::remove_dir(folder)?;
        micromamba(folder, &[flags, packages].concat())
    })
}

pub fn wheels(tool: Tool, requirements: &[&str]) -> Result<()> {
    provide(tool, &requirements.join(" "), |folder| {
        Command::new("python3")
            .args(["-m", "pip", "install", "--quiet", "--no-compile", "--target"])
            .arg(folder)
            .args(requirements)
            .run()
    })
}

/// Builds `core`, `alloc` and `compiler_builtins` for the GPU, so that every machine tests against
/// the same libraries whether or not rustup has the target.
pub fn sysroot(folder: &Path, mut cargo: Command) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let project = scratch.path().join("project");
    fs::create_dir_all(project.join("src"))?;
    fs::write(project.join("src/lib.rs"), "#![no_std]\n")?;
    fs::write(project.join("Cargo.toml"), "[package]\nname = \"empty\"\nedition = \"2021\"\n")?;
    cargo
        .args([
            "build",
            "--release",
            "--target",
            NVPTX,
            "-Zbuild-std=core,alloc",
            "--manifest-path",
        ])
        .arg(project.join("Cargo.toml"))
        .env("CARGO_TARGET_DIR", project.join("target"))
        .env("RUSTC_BOOTSTRAP", "1")
        .env("RUSTFLAGS", "-Zforce-unstable-if-unmarked")
        .run()?;
    let libraries = folder.join("lib/rustlib").join(NVPTX).join("lib");
    fs::create_dir_all(&libraries)?;
    for entry in fs::read_dir(project.join("target").join(NVPTX).join("release/deps"))? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if name.starts_with("lib") && !name.starts_with("libempty") {
            fs::copy(entry.path(), libraries.join(name))?;
        }
    }
    Ok(())
}

/// The standard library's source: rustup's, or conda-forge's where rustup cannot download.
fn library_source(scratch: &Path, rustc_version: &str) -> Result<PathBuf> {
    const LIBRARY: &str = "lib/rustlib/src/rust/library";
    let own = Path::new(&Command::new("rustc").args(["--print", "sysroot"]).read()?).join(LIBRARY);
    if own.is_dir() || Command::new("rustup").args(["component", "add", "rust-src"]).read().is_ok()
    {
        return Ok(own);
    }
    let version = rustc_version.split(' ').nth(1).context("rustc printed no version")?;
    let prefix = scratch.join("rust-src");
    micromamba(&prefix, &["--no-deps", &format!("rust-src={version}")])
        .context("neither rustup nor micromamba could fetch rust-src")?;
    Ok(prefix.join(LIBRARY))
}
