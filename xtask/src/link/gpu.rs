//! `cargo xtask gpu`: makes a bundle of linked kernels with their runner, and runs it if there is a GPU.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use warplink_testkit::case::Case;
use warplink_testkit::{Tool, device_rustc, root};

use super::bundle::Bundle;
use super::peers::{Peer, Peers, ptxas};
use super::recording::Recording;
use super::{case_arguments, cuda_tool, math, warplink};
use crate::process::Run;

/// These need device code from outside, or only print.
const NOT_LAUNCHED: [&str; 3] = ["coop_groups", "fp16", "printf"];

struct Suite<'a> {
    bundle: Bundle,
    scratch: PathBuf,
    /// Another build of Warplink, whose kernels are timed too.
    against: Option<&'a Path>,
}

fn on_llvm_23(command: &mut Command) -> &mut Command {
    command.env("WARPLINK_LLVM", Tool::Llvm23.home())
}

impl Suite<'_> {
    fn link_ir(&self, inputs: &[PathBuf], name: &str, flags: &[&str]) -> Result<()> {
        self.bundle.link(warplink().arg("link").args(inputs).arg("--arch=sm_90").args(flags), name)
    }

    fn link(&self, recording: &Recording, name: &str, flags: &[&str]) -> Result<()> {
        self.bundle.link(warplink().args(&recording.arguments).args(flags), name)
    }

    /// The default link with rustc's LLVM, with LLVM 23, and by the other build.
    fn link_defaults(&self, recording: &Recording, name: &str) -> Result<()> {
        self.link(recording, &format!("{name}.split.cubin"), &[])?;
        let mut newest = warplink();
        on_llvm_23(&mut newest).args(&recording.arguments);
        self.bundle.link(&mut newest, &format!("{name}.llvm23.cubin"))?;
        if let Some(other) = self.against {
            let mut other = Command::new(other);
            other.env("CUDA_HOME", Tool::Cuda13.home()).args(&recording.arguments);
            self.bundle.link(&mut other, &format!("{name}.other.cubin"))?;
        }
        Ok(())
    }

    /// The link's cases that say what they compute.
    fn cases(&self) -> Result<()> {
        for (kind, variants) in [("ir", ["llvm", "nvvm"]), ("rust", ["release", "debug"])] {
            for case in Case::of_folder(kind).iter().filter(|case| !case.all("run").is_empty()) {
                let name = format!("case_{}", case.name());
                let lines: Vec<_> =
                    case.all("run").iter().map(|run| format!("{name}: {run}\n")).collect();
                self.bundle.plan(&name, &lines.concat())?;
                for variant in variants.into_iter().filter(|variant| case.allows(variant)) {
                    self.case(case, variant, &format!("{name}.{variant}"))?;
                }
            }
        }
        Ok(())
    }

    fn case(&self, case: &Case, variant: &str, name: &str) -> Result<()> {
        let folder = self.scratch.join(name);
        let arguments = case_arguments(case, variant, &folder, "sm_90")?;
        let link = || {
            let mut command = warplink();
            command.current_dir(&folder).args(&arguments);
            command
        };
        // A case for another target is left to the driver's compiler.
        let has_target = case.words("flags").iter().any(|flag| flag.contains("-arch"));
        let kind = if has_target { "ptx" } else { "cubin" };
        self.bundle.link(&mut link(), &format!("{name}.{kind}"))?;
        self.bundle.link(link().arg("-O0"), &format!("{name}.unoptimized.{kind}"))?;
        if variant != "nvvm" {
            self.bundle.link(on_llvm_23(&mut link()), &format!("{name}.llvm23.{kind}"))?;
        }
        Ok(())
    }

    fn crates(&self, peers: Option<&Peers>) -> Result<()> {
        let workspace = root().join("gpu");
        for name in ["saxpy", "real", "many", "operations"] {
            let recording = Recording::of_crate(&workspace, name, self.scratch.join(name))?;
            self.link_defaults(&recording, name)?;
            self.link(&recording, &format!("{name}.whole.cubin"), &["--no-split"])?;
            self.link(&recording, &format!("{name}.incremental.cubin"), &["--incremental"])?;
            if name == "real" {
                // Its recursive sort is what `ptxas -c` miscompiles, unless Warplink steps in.
                self.link(&recording, "real.nvlink.cubin", &["--relocatable"])?;
                let relocatable = self.scratch.join("relocatable.cubin");
                fs::copy(self.bundle.folder.join("real.nvlink.cubin"), &relocatable)?;
                self.link_ir(&[relocatable], "real.nvlink.cubin", &[])?;
            }
            if name == "saxpy" {
                self.link(&recording, "saxpy.ptx", &["--arch", "sm_75"])?;
                self.link(&recording, "saxpy.fatbin", &["--arch", "sm_80,sm_90a,sm_100"])?;
                self.link(&recording, "saxpy.jit.fatbin", &["--arch", "8.0+PTX"])?;
            } else if name != "many" {
                self.link(&recording, &format!("{name}.unoptimized.cubin"), &["-O0"])?;
            }
            if let Some(peers) = peers
                && name != "operations"
            {
                let ptx = recording.folder.join("stock.ptx");
                peers
                    .commands(Peer::Stock, &recording, &ptx)?
                    .iter_mut()
                    .try_for_each(|command| command.read().map(drop))?;
                ptxas(&ptx, &self.bundle.folder.join(format!("{name}.stock.cubin"))).run()?;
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
        self.link_defaults(&recording, "typical")?;
        self.link(&recording, "typical.fma.cubin", &["--fma"])?;
        let mut nvcc = cuda_tool("nvcc");
        nvcc.args(["-cubin", "-arch=sm_90", "-O3"])
            .arg(source.join("typical.cu"))
            .arg("-o")
            .arg(self.bundle.folder.join("typical.nvcc.cubin"))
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
            .arg(self.bundle.folder.join("frem.ptx"))
            .run()
    }

    fn numba(&self) -> Result<()> {
        for case in fs::read_dir(root().join("crates/warplink/tests/numba"))? {
            let case = case?;
            let name = case.file_name().to_string_lossy().into_owned();
            if !case.file_type()?.is_dir() || NOT_LAUNCHED.contains(&name.as_str()) {
                continue;
            }
            let folder = self.bundle.folder.join(format!("numba.{name}"));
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

/// Other linkers give no advice on the stack, so their modules get what Warplink advised for its own.
fn share_stack_limits(folder: &Path) -> Result<()> {
    for (name, variant) in
        ["real", "many", "operations"].iter().flat_map(|name| [(name, "stock"), (name, "other")])
    {
        let [ours, theirs] =
            ["split", variant].map(|variant| folder.join(format!("{name}.{variant}.cubin.stack")));
        if ours.exists() && !theirs.exists() {
            fs::copy(ours, theirs)?;
        }
    }
    Ok(())
}

pub fn run(time: bool, against: Option<&Path>) -> Result<()> {
    super::prepare()?;
    let peers = time.then(Peers::find).transpose()?;
    let scratch = tempfile::tempdir()?;
    let suite =
        Suite { bundle: Bundle::new("gpu-bundle")?, scratch: scratch.path().into(), against };
    suite.cases()?;
    suite.ir()?;
    suite.numba()?;
    suite.crates(peers.as_ref())?;
    if time {
        suite.typical()?;
    }
    share_stack_limits(&suite.bundle.folder)?;
    suite.bundle.finish(&[])?;
    if time { suite.bundle.finish(&["time"]) } else { Ok(()) }
}
