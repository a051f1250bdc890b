//! A linker for CUDA device code.
//!
//! ```no_run
//! use warplink::{LinkRequest, Session, Target};
//!
//! // First in `main`: lets this program be the process that LLVM runs in.
//! warplink::init();
//! let mut request = LinkRequest::new(["kernel.ll", "libhelpers.rlib"]);
//! request.targets = Target::parse_list("sm_90")?;
//! let linked = warplink::link(&Session::new(), &request)?;
//! std::fs::write("kernel.ptx", linked.bytes)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod build;
pub mod check;

pub use warplink_diagnostic::{Code, Diagnostic, Diagnostics, Place, Severity, SourceLine};
pub use warplink_link::{
    Backend, DebugInfo, Emit, HostTarget, Input, LinkRequest, Linked, OptLevel, Precision,
    Progress, Session, link,
};
pub use warplink_target::{Arch, Target, Version};

/// Lets this program be its own worker, and joins cargo's or make's jobserver. Call it first in
/// `main`: in a worker it does the work and never returns. A program that does not call it is never
/// run again, and needs a `warplink` of the same version on `PATH`.
pub fn init() {
    warplink_link::init();
    warplink_build::init();
}
