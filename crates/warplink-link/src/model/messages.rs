//! The words that several passes' diagnostics share.

use warplink_diagnostic::{Diagnostic, Place, SourceLine, demangle, error};

/// A name as a diagnostic shows it.
pub fn shown(name: &str) -> String {
    if name.is_empty() { "an unnamed symbol".into() } else { format!("`{}`", demangle(name)) }
}

/// How a headline names an input.
pub fn title(place: &Place) -> String {
    match &place.member {
        Some(member) => format!("`{member}` in `{}`", place.file),
        None => format!("`{}`", place.file),
    }
}

pub fn damaged(place: Place, error: &warplink_formats::Error) -> Diagnostic {
    let line = error.line.map(|line| SourceLine::new(&place.file, line));
    error!(DAMAGED_INPUT, "cannot read {}: {}", title(&place), error.message)
        .at(place.source(line))
        .help("build the file again; whatever wrote or copied it may have been interrupted")
}

/// Marks a problem as one that the user's input should not have been able to cause.
pub fn internal(problem: Diagnostic) -> Diagnostic {
    problem.help("this is a fault in Warplink or in the back end; add `--repro FILE` and report it with that archive")
}

/// Something that Warplink or a back end wrote cannot be read or written.
pub fn malformed(error: warplink_formats::Error) -> Diagnostic {
    internal(error!(VERIFY_FAILED, "the link's own code is malformed: {error}"))
}

/// `what` is missing from the `output`, though nothing should have removed it.
pub fn lost(what: &str, name: &str, output: &str, place: &Place) -> Diagnostic {
    internal(error!(VERIFY_FAILED, "the {what} {} is missing from the {output}", shown(name)))
        .at(place.clone())
}

pub fn unreadable_by_nvvm(why: &str) -> Diagnostic {
    error!(NVVM_UNREADABLE, "libNVVM cannot take this IR: {why}")
        .note("below sm_100 it reads only the textual IR of LLVM 7, with typed pointers")
        .help("use `--backend llvm`, which reads the IR of every LLVM up to its own")
}
