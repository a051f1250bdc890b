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

pub mod check;

pub use warplink_diagnostic::{Code, Diagnostic, Diagnostics, Place, Severity, SourceLine};
pub use warplink_link::{
    Backend, DebugInfo, Emit, HostTarget, Input, LinkRequest, Linked, OptLevel, Precision,
    Progress, Session, init, link,
};
pub use warplink_target::{Arch, Target, Version};
