//! Records how CUDA starts up in a program, and explains what went wrong. A [`Trace`] stands alone:
//! reading and showing one needs neither the traced files nor Linux.

mod event;
mod filter;
mod perfetto;
#[cfg(has_probe)]
mod record;
mod store;
mod summary;
mod timeline;

// `build.rs` compiles the probe. These bring its files to rustfmt, and its tests to cargo.
#[cfg(any())]
#[path = "../probe/lib.rs"]
mod probe;
#[cfg(test)]
#[path = "../probe/x86.rs"]
mod x86;

pub use event::{Exit, Finding, Name, Trace, file_name};
pub use filter::Filter;
#[cfg(has_probe)]
pub use record::{exit_like, record, trace_of_log};
pub use summary::{LibraryUse, Summary};
pub use timeline::duration;

/// What to trace.
#[derive(Clone, Debug)]
pub struct Request<'a> {
    pub program: &'a std::ffi::OsStr,
    pub arguments: &'a [std::ffi::OsString],
    /// CUPTI takes one subscriber, so a program that profiles itself needs this off.
    pub use_cupti: bool,
}

#[cfg(not(has_probe))]
pub fn record(_: &Request<'_>) -> Result<Trace, warplink_diagnostic::Diagnostic> {
    let message = "`warplink trace` records only on Linux on x86-64";
    Err(warplink_diagnostic::Diagnostic::error(warplink_diagnostic::codes::CANNOT_TRACE, message)
        .help("`warplink check` predicts the same faults, and `--read` opens a stored trace"))
}

#[cfg(not(has_probe))]
pub fn exit_like(exit: Exit) -> ! {
    std::process::exit(exit.status.unwrap_or(1))
}
