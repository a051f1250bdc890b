//! nvlink, which joins relocatable cubins and optimizes LTO-IR.

use std::path::Path;

use warplink_diagnostic::Diagnostic;
use warplink_target::Arch;

use super::tool::{FOLDER, Invocation, REPORT};
use super::{Complaint, Refusal, ToolInput, ToolOutput, Tools};
use crate::model::{Options, cuda_part};
use crate::request::{DebugInfo, HostInfo};

/// nvlink knows libcudadevrt by its name: this first one, or on Windows the second.
pub const DEVICE_RUNTIME: [&str; 2] = ["libcudadevrt.a", "cudadevrt.lib"];

/// What one run depends on, beside the link's options.
#[derive(Default)]
pub struct Run<'a> {
    pub inputs: Vec<ToolInput<'a>>,
    /// The bytes of libcudadevrt, of which nvlink takes only what is used.
    pub runtime: Option<&'a [u8]>,
    pub optimizes: bool,
    pub has_debug_info: bool,
    pub is_for_aarch64: bool,
    /// Whether nvlink may drop the kernels that no host code names.
    pub trusts_host_code: bool,
}

pub fn path<'s>(tools: &Tools<'s>) -> Result<&'s Path, Diagnostic> {
    cuda_part(tools.session.cuda(), "nvlink", |cuda| &cuda.nvlink)
}

impl<'a> Run<'a> {
    pub fn link(
        self,
        tools: &Tools<'a>,
        options: &Options,
        arch: Arch,
    ) -> Result<ToolOutput, Refusal> {
        let (words, has_side_effects) =
            (self.words(options, arch), options.nvlink.has_side_effects);
        let mut run =
            Invocation { options: words, inputs: self.inputs, has_side_effects, links: Vec::new() };
        if let Some(bytes) = self.runtime {
            let name = DEVICE_RUNTIME[usize::from(cfg!(windows))].into();
            run.inputs.push(ToolInput { is_library: true, ..ToolInput::new(name, bytes) });
            run.options.extend([format!("-L{FOLDER}."), "-lcudadevrt".into()]);
            run.options.push(format!("--register-link-binaries={FOLDER}{REPORT}"));
        }
        let libnvvm = || cuda_part(tools.session.cuda(), "libNVVM", |cuda| &cuda.libnvvm);
        if self.optimizes {
            run.options.push("-dlto".into());
            if let Some(folder) = &options.nvlink.nvvm_folder {
                run.options.push(format!("--nvvmpath={}", folder.display()));
            } else if cfg!(windows) {
                let root = libnvvm()?.ancestors().find(|folder| folder.ends_with("nvvm"));
                run.options.extend(root.map(|root| format!("-nvvmpath={}", root.display())));
            } else {
                // nvlink wants libNVVM under a name that pip's toolkit does not give it.
                run.links.push((libnvvm()?, "nvvm/lib64/libnvvm.so"));
                run.options.push(format!("-nvvmpath={FOLDER}nvvm"));
            }
        }
        let output = run.run(path(tools)?, tools)?;
        if output.log.has(Complaint::LeftOut) { Err(Refusal::Log(output.log)) } else { Ok(output) }
    }

    fn words(&self, options: &Options, arch: Arch) -> Vec<String> {
        let (asked, mut words) = (&options.nvlink, vec![format!("--arch={arch}")]);
        if !options.is_host_step {
            words.extend(options.relocatable.then(|| "-r".into()));
            match options.debug_info {
                DebugInfo::Strip => words.push("--suppress-debug-info".into()),
                _ => words.extend(self.has_debug_info.then(|| "-g".into())),
            }
        }
        words.extend(asked.options.iter().cloned());
        words.extend(asked.keeps_runtime.then(|| "--keep-system-libraries".into()));
        words.extend(asked.kernels_used.iter().map(|names| format!("--kernels-used={names}")));
        words.extend(asked.variables_used.iter().map(|names| format!("--variables-used={names}")));
        let cpu = asked.cpu_arch.as_deref().or(self.is_for_aarch64.then_some("AARCH64"));
        words.extend(cpu.map(|name| format!("--cpu-arch={name}")));
        match asked.host_info {
            Some(HostInfo::Use) => words.push("--use-host-info".into()),
            None if self.trusts_host_code || asked.lists_names() => {}
            Some(HostInfo::Ignore) | None => words.push("--ignore-host-info".into()),
        }
        words
    }
}
