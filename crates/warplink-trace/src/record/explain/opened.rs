//! The libraries that NVIDIA's own code opens by name: the driver, and NVRTC's builtins.

use warplink_check::observed::{is_compatibility_driver, nvrtc_builtins};
use warplink_diagnostic::{Diagnostic, Place, codes, warning};

use crate::event::What;
use crate::record::decode::Run;
use crate::record::errors;
use crate::record::wire::flag;
use crate::{Finding, file_name};

/// The driver's library that the run loaded, if it is a forward-compatibility package's.
fn compatibility_driver<'a>(run: &'a Run<'_>) -> Option<&'a str> {
    let mut drivers = run.files.iter().filter(|(_, file)| file.has(flag::DRIVER));
    drivers.find(|(_, file)| is_compatibility_driver(&file.path)).map(|(path, _)| &**path)
}

/// Why CUDA did not start, for an error that says that `libcuda` does not fit the machine.
pub fn mismatched_driver(run: &Run<'_>, number: u32) -> Diagnostic {
    if compatibility_driver(run).is_none() && number == errors::DRIVER_MISMATCH {
        let message = "CUDA did not start: this `libcuda` is not the one of the kernel's driver";
        return Diagnostic::error(codes::SHADOWED_LIBRARY, message).help(
            "take other copies off the library path; after a driver update, restart the machine",
        );
    }
    let message = "CUDA did not start: a compatibility package's `libcuda` hides the driver's";
    Diagnostic::error(codes::SHADOWED_LIBRARY, message)
        .note("it works only over an older driver, and only with data center GPUs")
        .help("take its folder out of LD_LIBRARY_PATH, the rpath and `/etc/ld.so.conf.d`")
}

/// NVRTC opens its builtins when it first compiles. That they were never loaded shows a fault only
/// if `check`, given the program and NVRTC, does not find them either.
pub fn missing_builtins(run: &Run<'_>) -> Option<Finding> {
    let (_, nvrtc) =
        run.files.iter().find(|(path, _)| file_name(path).starts_with("libnvrtc.so"))?;
    let name = nvrtc_builtins(nvrtc.bytes()?)?;
    if run.files.keys().any(|path| file_name(path).starts_with(name)) {
        return None;
    }
    let program = run.events.iter().find_map(|event| match &event.what {
        What::Load { library, .. } => run.files.get(library),
        _ => None,
    });
    let mut options = warplink_check::CheckOptions::default();
    options.load = Some(warplink_check::Load::Local);
    let report = warplink_check::check(&[&program?.path, &nvrtc.path], &options);
    let predicted = report.diagnostics.into_iter().find(|found| found.message.contains(name))?;
    let mut diagnostic = warning!(MISSING_LIBRARY, "NVRTC was loaded, but cannot find `{name}`")
        .at(Place::file(&nvrtc.path));
    (diagnostic.notes, diagnostic.help) = (predicted.notes, predicted.help);
    Some(Finding { diagnostic, symbols: Vec::new() })
}
