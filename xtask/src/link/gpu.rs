//! `cargo xtask gpu`: makes a bundle of linked kernels with their runner, and runs it if there is a GPU.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use warplink_testkit::{Tool, device_rustc, root};

use super::peers::{Peer, Peers, ptxas};
use super::recording::Recording;
use super::{cuda_tool, math, target_dir, warplink};
use crate::process::{Run, cargo};

/// These need device code from outside, or only print.
const NOT_LAUNCHED: [&str; 3] = ["coop_groups", "fp16", "printf"];

struct Bundle {
    folder: PathBuf,
    scratch: PathBuf,
}

impl Bundle {
    fn link_ir(&self, inputs: &[PathBuf], name: &str, flags: &[&str]) -> Result<()> {
        warplink()
            .arg("link")
            .args(inputs)
            .args(["--arch", "sm_90"])
            .args(flags)
            .arg("-o")
            .arg(self.folder.join(name))
            .run()
    }

    fn link(&self, recording: &Recording, name: &str, flags: &[&str]) -> Result<()> {
        recording.warplink(&self.folder.join(name)).args(flags).run()
    }

    fn crates(&self, peers: Option<&Peers>) -> Result<()> {
        let workspace = root().join("gpu");
        for name in ["saxpy", "real", "many", "operations"] {
            let recording = Recording::of_crate(&workspace, name, self.scratch.join(name))?;
            self.link(&recording, &format!("{name}.split.cubin"), &[])?;
            self.link(&recording, &format!("{name}.whole.cubin"), &["--no-split"])?;
            self.link(&recording, &format!("{name}.incremental.cubin"), &["--incremental"])?;
            if name == "saxpy" {
                self.link(&recording, "saxpy.ptx", &["--arch", "sm_75"])?;
                self.link(&recording, "saxpy.fatbin", &["--arch", "sm_80,sm_90a,sm_100"])?;
                self.link(&recording, "saxpy.jit.fatbin", &["--arch", "8.0+PTX"])?;
            } else if name != "many" {
                self.link(&recording, &format!("{name}.unoptimized.cubin"), &["-O0"])?;
            }
            if let Some(peers) = peers.filter(|_| name != "operations") {
                let ptx = recording.folder.join("stock.ptx");
                peers
                    .commands(Peer::Stock, &recording, &ptx)?
                    .iter_mut()
                    .try_for_each(|command| command.read().map(drop))?;
                ptxas(&ptx, &self.folder.join(format!("{name}.stock.cubin"))).run()?;
            }
        }
        for (name, case) in [
            ("kernel_named_memcpy", "kernel_named_memcpy_and_a_copy"),
            ("own_memcpy", "own_memcpy"),
        ] {
            for (profile, flag) in [("release", "-O"), ("debug", "-g")] {
                let mut rustc = device_rustc(&std::env::current_exe()?);
                rustc
                    .args(["--crate-type=cdylib", "-Ctarget-cpu=sm_90", flag, "--out-dir"])
                    .arg(&self.scratch);
                rustc.arg(root().join(format!("crates/warplink/tests/cases/rust/{case}.rs")));
                let recording =
                    Recording::of(&mut rustc, self.scratch.join(format!("{name}.{profile}")))?;
                self.link(&recording, &format!("{name}.{profile}.cubin"), &[])?;
            }
        }
        Ok(())
    }

    fn typical(&self) -> Result<()> {
        let source = root().join("gpu/typical");
        let mut recording =
            Recording::of_crate(&root().join("gpu"), "typical", self.scratch.join("typical"))?;
        recording.arguments.push(source.join("shared.ll").display().to_string());
        self.link(&recording, "typical.split.cubin", &[])?;
        self.link(&recording, "typical.fma.cubin", &["--fma"])?;
        let mut nvcc = cuda_tool("nvcc");
        nvcc.args(["-cubin", "-arch=sm_90", "-O3"])
            .arg(source.join("typical.cu"))
            .arg("-o")
            .arg(self.folder.join("typical.nvcc.cubin"))
            .run()
    }

    fn ir(&self) -> Result<()> {
        let ir = root().join("gpu/ir");
        let (math, frem) = (self.scratch.join("math.ll"), self.scratch.join("frem.ll"));
        fs::write(&math, math::module(None))?;
        fs::write(&frem, math::module(Some("frem")))?;
        let fault = ["kernel", "middle", "leaf"].map(|part| ir.join(format!("fault_{part}.ll")));
        for backend in ["llvm", "nvvm"] {
            let flags = ["--backend", backend];
            self.link_ir(std::slice::from_ref(&math), &format!("math.{backend}.cubin"), &flags)?;
            self.link_ir(&[ir.join("warp.ll")], &format!("warp.{backend}.cubin"), &flags)?;
            self.link_ir(&fault, &format!("fault.{backend}.cubin"), &flags)?;
            self.link_ir(
                &fault,
                &format!("fault.{backend}.lines.cubin"),
                &["--backend", backend, "--lineinfo"],
            )?;
        }
        self.link_ir(&[ir.join("warp.ll")], "warp.incremental.cubin", &["--incremental"])?;
        self.link_ir(&[ir.join("warp.ll")], "warp.unoptimized.cubin", &["-O0"])?;
        // With no toolkit there is no libdevice, and Warplink's own routine serves.
        let mut alone = warplink();
        alone
            .env("CUDA_HOME", &self.scratch)
            .arg("link")
            .arg(frem)
            .arg("-o")
            .arg(self.folder.join("frem.ptx"))
            .run()
    }

    fn numba(&self) -> Result<()> {
        for case in fs::read_dir(root().join("crates/warplink/tests/numba"))? {
            let case = case?;
            let name = case.file_name().to_string_lossy().into_owned();
            if !case.file_type()?.is_dir() || NOT_LAUNCHED.contains(&name.as_str()) {
                continue;
            }
            let folder = self.folder.join(format!("numba.{name}"));
            fs::create_dir(&folder)?;
            fs::copy(case.path().join("0.ll"), folder.join("kernel.ll"))?;
            let inputs: Vec<PathBuf> =
                fs::read_dir(case.path())?.flatten().map(|file| file.path()).collect();
            for backend in ["llvm", "nvvm"] {
                self.link_ir(
                    &inputs,
                    &format!("numba.{name}/{backend}.cubin"),
                    &["--backend", backend],
                )?;
            }
        }
        Ok(())
    }
}

fn build_runner(into: &Path) -> Result<()> {
    let target = target_dir().join("gpu");
    let mut build = cargo();
    build.current_dir(root().join("gpu")).args([
        "build",
        "--release",
        "--locked",
        "--package",
        "runner",
    ]);
    build.env("CARGO_TARGET_DIR", &target).env("RUSTC_BOOTSTRAP", "1").run()?;
    Ok(fs::copy(target.join("release/runner"), into.join("runner")).map(drop)?)
}

pub fn run(time: bool) -> Result<()> {
    super::prepare()?;
    let peers = time.then(Peers::find).transpose()?;
    let scratch = tempfile::tempdir()?;
    let bundle = Bundle { folder: target_dir().join("gpu-bundle"), scratch: scratch.path().into() };
    if bundle.folder.exists() {
        fs::remove_dir_all(&bundle.folder)?;
    }
    fs::create_dir_all(&bundle.folder)?;
    build_runner(&bundle.folder)?;
    bundle.ir()?;
    bundle.numba()?;
    bundle.crates(peers.as_ref())?;
    if time {
        bundle.typical()?;
    }
    println!(
        "{} holds the suite, for sm_90; it was linked with {}",
        bundle.folder.display(),
        Tool::Cuda13.home().display()
    );
    Command::new(bundle.folder.join("runner")).run()?;
    if time { Command::new(bundle.folder.join("runner")).arg("time").run() } else { Ok(()) }
}
