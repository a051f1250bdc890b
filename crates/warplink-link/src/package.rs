//! Package: puts the images in the container that was asked for.

use warplink_diagnostic::{Diagnostic, codes};
use warplink_formats::host::{Machine, System};
use warplink_formats::{emit, fatbin};
use warplink_target::Arch;

use crate::{Emit, HostTarget, LinkRequest};

/// The linked program for one architecture, in the forms that the output is to hold.
pub struct Finished {
    pub arch: Arch,
    pub cubin: Option<Vec<u8>>,
    /// PTX, or for such an output IR.
    pub code: Option<Vec<u8>>,
}

pub fn unwritable(error: warplink_formats::Error) -> Diagnostic {
    Diagnostic::error(codes::VERIFY_FAILED, error.message)
}

/// The system and processor to write an object for, where the inputs' host code has no say.
pub fn host(request: &LinkRequest) -> (System, Machine) {
    match request.host {
        Some(HostTarget::WindowsX86_64) => (System::Windows, Machine::X86_64),
        Some(HostTarget::LinuxAarch64) => (System::Linux, Machine::Aarch64),
        None if cfg!(windows) => (System::Windows, Machine::X86_64),
        None if cfg!(target_arch = "aarch64") => (System::Linux, Machine::Aarch64),
        None | Some(HostTarget::LinuxX86_64) => (System::Linux, Machine::X86_64),
    }
}

pub fn package(request: &LinkRequest, mut finished: Vec<Finished>) -> Result<Vec<u8>, Diagnostic> {
    if request.emit.is_fatbin() {
        return wrap(request, fatbin(&finished)?);
    }
    Ok(finished.pop().and_then(|only| only.cubin.or(only.code)).unwrap_or_default())
}

pub fn fatbin(finished: &[Finished]) -> Result<Vec<u8>, Diagnostic> {
    let mut images = Vec::new();
    for Finished { arch, cubin, code } in finished {
        for (kind, bytes) in [(fatbin::Kind::Cubin, cubin), (fatbin::Kind::Ptx, code)] {
            images.extend(bytes.as_ref().map(|bytes| fatbin::Image { kind, arch: *arch, bytes }));
        }
    }
    fatbin::write(&images).map_err(unwritable)
}

/// A fatbin as it is, or in a host object.
pub fn wrap(request: &LinkRequest, fatbin: Vec<u8>) -> Result<Vec<u8>, Diagnostic> {
    if request.emit != Emit::Object {
        return Ok(fatbin);
    }
    let (system, machine) = host(request);
    let symbol = request.symbol.as_deref().unwrap_or("cuda_module");
    emit::embed(system, machine, symbol, &fatbin).map_err(unwritable)
}
