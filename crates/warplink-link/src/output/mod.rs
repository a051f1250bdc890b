//! Output: puts the images in the container that was asked for.

mod register;
mod repackage;
mod repro;
mod unchanged;

use warplink_diagnostic::{Diagnostic, codes, warning};
use warplink_formats::host::{Machine, System};
use warplink_formats::{emit, fatbin};

pub use repackage::repackage;
pub use repro::{read_repro, write_repro};
pub use unchanged::Unchanged;

use crate::model::{Image, Linked, Options};
use crate::request::{Backend, Emit, HostTarget, LinkRequest};
use crate::resolve::Plan;

/// Fills in the bytes of `linked`, and what else follows from the images. `has_runtime` says whether
/// libcudadevrt is in them.
pub fn package(
    plans: &[Plan<'_>],
    images: Vec<Image>,
    has_runtime: bool,
    mut linked: Linked,
) -> Result<Linked, Diagnostic> {
    let options = plans[0].options;
    linked.archs = images.iter().map(|image| image.target.arch).collect();
    let modules =
        options.is_host_step.then(|| register::modules(&plans[0], has_runtime)).transpose()?;
    linked.registration = modules.as_ref().map(register::Modules::source).unwrap_or_default();
    linked.bytes = match modules {
        Some(modules) if options.emit == Emit::Object => {
            modules.object(&fatbin(options, &images)?)?
        }
        _ => contain(options, images)?,
    };
    let wants_more = options.exports.iter().flatten().count() + options.export_patterns.len() > 0;
    if linked.kernels.is_empty() && !(wants_more || options.relocatable || options.is_host_step) {
        linked.warnings.push(
            warning!(NO_KERNELS, "the output has no kernels")
                .help("an archive gives its kernels when they are named with `--export`, or it is given with `--whole-archive`")
                .help("for a library of device functions, use `--relocatable`"),
        );
    }
    if options.emit == Emit::LlvmIr {
        linked
            .bytes
            .splice(..0, *b"; Linked by Warplink, and optimized by LLVM (not by libNVVM).\n");
        if options.backend != Backend::Llvm {
            let headline = "this is the IR as LLVM optimizes it; libNVVM never shows its own";
            linked.warnings.push(Diagnostic::warning(codes::IR_FROM_LLVM, headline));
        }
    }
    Ok(Linked { warnings: linked.warnings.deduplicated(), ..linked })
}

fn unwritable(error: warplink_formats::Error) -> Diagnostic {
    Diagnostic::error(codes::VERIFY_FAILED, error.message)
}

/// The system and processor to write an object for, where the inputs' host code has no say.
fn host(request: &LinkRequest) -> (System, Machine) {
    match request.host {
        Some(HostTarget::WindowsX86_64) => (System::Windows, Machine::X86_64),
        Some(HostTarget::LinuxAarch64) => (System::Linux, Machine::Aarch64),
        None if cfg!(windows) => (System::Windows, Machine::X86_64),
        None if cfg!(target_arch = "aarch64") => (System::Linux, Machine::Aarch64),
        None | Some(HostTarget::LinuxX86_64) => (System::Linux, Machine::X86_64),
    }
}

fn contain(options: &Options, mut images: Vec<Image>) -> Result<Vec<u8>, Diagnostic> {
    if options.emit.is_fatbin() {
        return wrap(options, fatbin(options, &images)?);
    }
    Ok(images.pop().and_then(|only| only.cubin.or(only.code)).unwrap_or_default())
}

fn fatbin(options: &Options, images: &[Image]) -> Result<Vec<u8>, Diagnostic> {
    let mut entries = Vec::new();
    for Image { target, code, cubin, .. } in images {
        let ptx = if options.wants_ptx(*target) { code } else { &None };
        for (kind, bytes) in [(fatbin::Kind::Cubin, cubin), (fatbin::Kind::Ptx, ptx)] {
            entries.extend(bytes.as_ref().map(|bytes| fatbin::Image {
                kind,
                arch: target.arch,
                bytes,
            }));
        }
    }
    fatbin::write(&entries).map_err(unwritable)
}

/// A fatbin as it is, or in a host object.
fn wrap(request: &LinkRequest, fatbin: Vec<u8>) -> Result<Vec<u8>, Diagnostic> {
    if request.emit != Emit::Object {
        return Ok(fatbin);
    }
    let (system, machine) = host(request);
    let symbol = request.symbol.as_deref().unwrap_or("cuda_module");
    emit::embed(system, machine, symbol, &fatbin).map_err(unwritable)
}
