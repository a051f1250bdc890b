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
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;

// The command line uses this library by its name, as any program would.
#[cfg(feature = "cli")]
extern crate self as warplink;

pub use warplink_diagnostic::{Code, Diagnostic, Diagnostics, Place, Severity, SourceLine};
pub use warplink_link::{
    Backend, DebugInfo, Emit, HostTarget, Input, LinkRequest, Linked, OptLevel, Precision, link,
};
pub use warplink_session::{Progress, Session};
pub use warplink_target::{Arch, ArchSuffix, ParseError, Target, Version};

/// Lets this program be its own worker and rustc's linker, and joins cargo's or make's jobserver.
/// Call it first in `main`: in those roles it does the work and never returns. A program that does
/// not call it is never run again, and needs a `warplink` of the same version on `PATH`.
pub fn init() {
    warplink_link::init();
    warplink_build::init();
    #[cfg(feature = "cli")]
    if is_rustcs_linker() {
        std::process::exit(i32::from(cli::main() != std::process::ExitCode::SUCCESS));
    }
}

/// Whether the build of a kernel crate has told rustc to run this very program.
#[cfg(feature = "cli")]
fn is_rustcs_linker() -> bool {
    let named = warplink_toolchain::env::WARPLINK_LINKER.path();
    let real = |path: std::path::PathBuf| path.canonicalize().ok();
    named
        .and_then(real)
        .is_some_and(|named| Some(named) == std::env::current_exe().ok().and_then(real))
}
