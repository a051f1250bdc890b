//! `warplink.torch`: its tests, its benchmark and its bundle for a GPU.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use warplink_testkit::{Tool, root};

use super::{Profile, wheel};
use crate::process::Run;
use crate::setup::{self, provide};

const FOR_CPU: &[&str] =
    &["python=3.11", "pytorch=2.10.0=cpu_generic*", "pytest", "setuptools>=71"];
const FOR_CUDA: &[&str] = &["torch==2.11.0", "ninja==1.13.2", "numpy==2.4.6", "pytest==9.2.0"];
/// Each has tests in its source package. `python/scripts/torch_gpu.py` knows how to run them.
const PUBLISHED: &[&str] = &["grouped-gemm==0.3.0", "nerfacc==0.5.3", "warp-rnnt==0.7.0"];
/// Debian's clang is compressed well enough to be carried.
const CLANG: &[&str] = &["clang-22", "libclang-common-22-dev", "libclang-cpp22", "libllvm22"];

#[derive(clap::Args)]
pub struct Options {
    /// A Python that has PyTorch, pytest and ninja [default: one with PyTorch 2.11, in .tools]
    #[arg(long, value_name = "FILE")]
    python: Option<PathBuf>,
    /// The `warplink` to use [default: a new build]
    #[arg(long, value_name = "FILE")]
    executable: Option<PathBuf>,
    /// Passed on to pytest or to the benchmark
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    args: Vec<String>,
}

fn pip(python: &Path) -> Command {
    let mut pip = Command::new("python3");
    pip.args(["-m", "pip", "--quiet", "--python"]).arg(python);
    pip
}

/// Fills a folder for `PYTHONPATH` with the package. The environments of PyTorch stay as they are.
fn unpack(wheel: &Path, site: &Path) -> Result<()> {
    let flags = ["install", "--no-compile", "--no-deps", "--no-index", "--target"];
    Command::new("python3").args(["-m", "pip", "--quiet"]).args(flags).args([site, wheel]).run()?;
    read_pth_files(site)
}

/// `PYTHONPATH` alone would leave the `.pth` files unread.
fn read_pth_files(site: &Path) -> Result<()> {
    let text = "import os, site\nsite.addsitedir(os.path.dirname(__file__))\n";
    Ok(fs::write(site.join("sitecustomize.py"), text)?)
}

fn run_in(python: &Path, site: &Path) -> Result<Command> {
    let mut command = Command::new(python);
    let own = python.parent().map(Path::to_owned);
    let inherited = std::env::var_os("PATH").unwrap_or_default();
    // ninja may be beside the interpreter.
    let path = std::env::join_paths(std::env::split_paths(&inherited).chain(own))?;
    command.current_dir(root()).env("PYTHONPATH", site).env("PATH", path);
    command.env("CUDA_HOME", Tool::Cuda13.home()).env("WARPLINK_CLANG", warplink_testkit::clang());
    command.env_remove("PYTHONDONTWRITEBYTECODE");
    Ok(command)
}

pub fn set_up() -> Result<()> {
    setup::conda(Tool::Torch, FOR_CPU)
}

/// The quick tests, which CI runs.
pub fn test(wheel: &Path) -> Result<()> {
    set_up()?;
    let (Some(home), Some(_), Some(_)) =
        (Tool::Torch.find(), Tool::Clang.find(), Tool::Cuda13.find())
    else {
        return Ok(());
    };
    let site = tempfile::tempdir()?;
    unpack(wheel, site.path())?;
    run_in(&home.join("bin/python"), site.path())?
        .args(["-m", "pytest", "python/torch-tests"])
        .run()
}

impl Options {
    fn python(&self) -> Result<PathBuf> {
        if let Some(python) = &self.python {
            return Ok(std::path::absolute(python)?);
        }
        let python = Tool::TorchCuda.home().join("bin/python");
        // A virtual environment cannot be moved.
        provide(Tool::TorchCuda, &format!("{FOR_CUDA:?} {}", root().display()), |folder| {
            Command::new("python3").args(["-m", "venv", "--without-pip"]).arg(folder).run()?;
            pip(&python).arg("install").args(FOR_CUDA).run()
        })?;
        Ok(python)
    }

    fn site(&self, profile: Profile) -> Result<tempfile::TempDir> {
        let site = tempfile::tempdir()?;
        let Some(executable) = &self.executable else {
            setup::all()?;
            unpack(&wheel(profile)?, site.path())?;
            return Ok(site);
        };
        let mut copy = Command::new("cp");
        copy.current_dir(root()).args(["-R", "python/warplink", "python/warplink.pth"]);
        copy.arg(site.path()).run()?;
        fs::create_dir(site.path().join("bin"))?;
        Command::new("strip")
            .arg(executable)
            .arg("-o")
            .arg(site.path().join("bin/warplink"))
            .run()?;
        read_pth_files(site.path())?;
        Ok(site)
    }
}

pub fn test_all(options: &Options) -> Result<()> {
    let (python, site) = (options.python()?, options.site(Profile::Test)?);
    for loader in ["--loader=warplink", "--loader=pytorch"] {
        let mut pytest = run_in(&python, site.path())?;
        pytest.args(["-m", "pytest", "python/torch-tests", "--long", loader]);
        pytest.args(&options.args).run()?;
    }
    Ok(())
}

pub fn bench(options: &Options) -> Result<()> {
    let (python, site) = (options.python()?, options.site(Profile::Release)?);
    run_in(&python, site.path())?.arg("python/scripts/torch_bench.py").args(&options.args).run()
}

/// A folder for a machine with an sm_90 GPU, CUDA 13, gcc, and a Python with PyTorch and pytest.
pub fn bundle(options: &Options) -> Result<()> {
    let (python, site) = (options.python()?, options.site(Profile::Release)?);
    let folder = root().join("target/gpu-torch");
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    fs::create_dir_all(folder.join("clang"))?;
    Command::new("tar")
        .args(["--exclude=__pycache__", "--xz", "-cf"])
        .args([&folder.join("site.tar.xz"), Path::new("-C"), site.path(), Path::new(".")])
        .env("XZ_OPT", "-2")
        .run()?;

    let packages = tempfile::tempdir()?;
    Command::new("apt-get").arg("download").args(CLANG).current_dir(&packages).run()?;
    for package in fs::read_dir(&packages)? {
        let path = package?.path();
        let name = path.file_name().and_then(|name| name.to_str()?.split('_').next());
        let archive = format!("clang/{}.tar.xz", name.context("a package has no name")?);
        let mut extract = Command::new("ar");
        extract.arg("p").arg(&path).arg("data.tar.xz");
        extract.stdout(fs::File::create(folder.join(archive))?).run()?;
    }

    // pip runs each `setup.py` to learn its version. Those need PyTorch and a toolkit, and one asks
    // for pybind11 and a GPU.
    pip(&python).args(["install", "pybind11==3.0.1", "--target"]).arg(packages.path()).run()?;
    let claims_a_gpu = "import importlib.util\nif importlib.util.find_spec('torch'):\n    \
        import torch\n    torch.cuda.is_available = lambda: True\n";
    fs::write(packages.path().join("sitecustomize.py"), claims_a_gpu)?;
    pip(&python)
        .args(["download", "--no-deps", "--no-binary=:all:", "--no-build-isolation", "--dest"])
        .arg(folder.join("published"))
        .args(PUBLISHED)
        .env("CUDA_HOME", Tool::Cuda13.home())
        .env("PYTHONPATH", packages.path())
        .env("TORCH_CUDA_ARCH_LIST", "9.0")
        .run()?;

    let scripts = root().join("python/scripts");
    fs::copy(scripts.join("torch_gpu.py"), folder.join("run"))?;
    let mut copy = Command::new("cp");
    copy.current_dir(&scripts).args([
        "-R",
        "torch_kernels.py",
        "torch_kernels.cu",
        "../torch-tests",
    ]);
    copy.arg(&folder).run()?;
    eprintln!("on a machine with a GPU, run {}", folder.join("run").display());
    Ok(())
}
