//! NVRTC's command. It is a library, so a worker process loads it.

use warplink_diagnostic::{Diagnostic, error};
use warplink_target::Arch;
use warplink_toolchain::find_nvrtc;

use super::{Action, Command, Listing, Planner, Step, strings, translate};
use crate::quoting::unicode;
use crate::sources::Unit;
use crate::{Product, tools, worker};

impl Planner<'_> {
    pub(super) fn nvrtc_image(
        &mut self,
        unit: &Unit,
        arch: Arch,
        kind: Product,
    ) -> Result<Step, Diagnostic> {
        let settings = self.settings;
        let search = find_nvrtc(self.kit.as_ref());
        let library = unicode(&search.found.ok_or_else(|| {
            error!(MISSING_TOOL, "NVRTC is needed, but {}", search.reason)
                .help("run `pip install 'cuda-toolkit[nvrtc]'`, or set WARPLINK_NVRTC")
        })?)?;
        let suffix = format!("{arch}.{}", kind.extension());
        let mut step = self.compile_step(unit, &suffix, &settings.cuda_preprocessor);
        let (source, source_flags) = self.source_file(&mut step, unit);

        let mut arguments =
            strings([worker::NVRTC, &library, &source, &step.output, &step.listing_path()]);
        let arch = if kind == Product::Ptx { arch.compute_name() } else { arch.to_string() };
        arguments.push(format!("--gpu-architecture={arch}"));
        arguments.push(format!("--std={}", settings.cuda_standard.replace("gnu++", "c++")));
        arguments.extend(settings.rdc.then(|| "--relocatable-device-code=true".into()));
        arguments.extend(source_flags);
        let preprocessor = &settings.cuda_preprocessor;
        let folders =
            [&preprocessor.folders[..], &preprocessor.system_folders, &self.toolkit_headers()?]
                .concat();
        arguments.extend(folders.iter().map(|folder| format!("-I{folder}")));
        arguments.extend(preprocessor.macros.iter().cloned());
        arguments.extend(
            preprocessor.forced_headers.iter().map(|header| format!("--pre-include={header}")),
        );
        arguments.extend(translate::for_nvrtc(&settings.cuda_flags));

        step.for_editors = self.cuda_for_editors(unit, "clang++".as_ref())?;
        step.search.extend(folders);
        step.flags = Some(settings.cuda_flags.clone());
        step.listing = Listing::Make;
        step.tools.push(library);
        step.action =
            Action::Compile(Command::new(unicode(&tools::worker(self.session)?)?, arguments));
        Ok(step)
    }
}
