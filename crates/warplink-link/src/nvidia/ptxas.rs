//! ptxas, which turns PTX into a cubin.

use std::path::Path;

use warplink_diagnostic::{Diagnostic, error};
use warplink_target::{Arch, Gpu};
use warplink_toolchain::ptxas_version;

use super::tool::Invocation;
use super::{Complaint, Refusal, ToolInput, ToolOutput, Tools};
use crate::model::cuda_part;

/// What ptxas's log calls its input.
pub const INPUT: &str = "0.ptx";
/// ptxas writes this count into the cubin, so it must not follow `-j`.
const THREADS: &str = "2";
/// Below this much PTX, ptxas's threads cost more than they gain.
const WORTH_THREADS: usize = 100 << 10;

#[derive(Clone, Copy)]
pub struct Run {
    pub arch: Arch,
    /// Leave the result for a device link.
    pub is_relocatable: bool,
    /// Have the log give each function's stack frame.
    pub lists_frames: bool,
}

pub fn path<'s>(tools: &Tools<'s>) -> Result<&'s Path, Diagnostic> {
    cuda_part(tools.session.cuda(), "ptxas", |cuda| &cuda.ptxas)
}

impl Run {
    fn start(
        self,
        tools: &Tools<'_>,
        ptx: &str,
        arch: String,
        more: &[&str],
    ) -> Result<ToolOutput, Refusal> {
        let flags = self.is_relocatable.then_some("-c").into_iter().chain(more.iter().copied());
        let options =
            [format!("-arch={arch}")].into_iter().chain(flags.map(String::from)).collect();
        let inputs = vec![ToolInput::new(INPUT.into(), ptx.as_bytes())];
        Invocation { options, inputs, ..Invocation::default() }.run(path(tools)?, tools)
    }

    /// Checks that the PTX is legal, which generates no code.
    pub fn check(self, tools: &Tools<'_>, ptx: &str) -> Result<ToolOutput, Refusal> {
        self.start(tools, ptx, self.arch.compute_name(), &[])
    }

    pub fn assemble(
        self,
        tools: &Tools<'_>,
        ptx: &str,
        may_use_threads: bool,
    ) -> Result<ToolOutput, Refusal> {
        let mut flags = Vec::new();
        let target = ptx.lines().find(|line| line.starts_with(".target"));
        if target.is_some_and(|line| line.contains("debug")) {
            flags.push("-g");
        } else if ptx.contains(".file") {
            flags.push("-lineinfo");
        }
        flags.extend(self.lists_frames.then_some("-v"));
        if may_use_threads && ptx.len() > WORTH_THREADS {
            let flags = [&flags[..], &["--split-compile", THREADS]].concat();
            match self.start(tools, ptx, self.arch.to_string(), &flags) {
                // Early releases of CUDA 12 lack the option.
                Err(Refusal::Log(log)) if log.has(Complaint::UnknownOption) => {}
                outcome => return outcome,
            }
        }
        self.start(tools, ptx, self.arch.to_string(), &flags)
    }
}

/// Says that a toolkit lacks an architecture, and how to choose another.
pub fn lacks_arch(ptxas: &Path, arch: Arch) -> Diagnostic {
    let toolkit = ptxas_version(ptxas)
        .map_or("this CUDA toolkit".into(), |version| format!("CUDA {version}"));
    // sm_30 is rustc's default, which says nothing about the user's GPU.
    let help = match Gpu::from(arch).older_toolkit_advice() {
        Some(advice) if arch.number() > 30 => advice,
        _ => "choose a target: `--arch sm_80` for `warplink link`, or `-C target-cpu=sm_80` in RUSTFLAGS for rustc".into(),
    };
    error!(UNSUPPORTED_ARCH, "{toolkit} cannot assemble code for {arch}")
        .note(format!("using {}", ptxas.display()))
        .help(help)
}
