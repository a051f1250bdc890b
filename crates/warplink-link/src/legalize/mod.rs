//! Legalize: edits the merged text until the back end can compile it correctly.

mod aliases;
mod debug;
pub mod operations;

use std::borrow::Cow;

use warplink_diagnostic::{Diagnostic, codes};
use warplink_formats::ir::{Module, Patch};
use warplink_formats::summary::DebugLevel;

use crate::LinkRequest;
use crate::resolve::{Program, internal};

/// What legalization needs to know of the symbols that the merged text no longer shows.
pub struct Originals {
    pub has_aliases: bool,
    /// The final names of the definitions whose names changed.
    pub renamed: Vec<String>,
}

/// `has_fence` says whether the back end compiles the `fence` instruction.
pub fn legalize(
    mut text: String,
    program: &Program,
    originals: &Originals,
    request: &LinkRequest,
    has_fence: bool,
) -> Result<String, Diagnostic> {
    if originals.has_aliases {
        text = edit(text, |module, patch| aliases::replace(module, patch, program))?;
    }
    if operations::any_to_replace(program, request) {
        text = edit(text, |module, patch| {
            operations::replace(module, patch, program, request, has_fence)
        })?;
    }
    if program.debug != DebugLevel::None {
        text = edit(text, |module, patch| {
            debug::unify(module, patch, program.debug, request.backend, &originals.renamed)
        })?;
    } else if text.contains("!llvm.dbg.cu") {
        text = edit(text, debug::strip)?;
    }
    Ok(text)
}

/// Parses text that Warplink or LLVM wrote.
pub fn parse(text: &str) -> Result<Module<'_>, Diagnostic> {
    let broken = |error| {
        internal(Diagnostic::error(
            codes::BACKEND_FAILED,
            format!("the merged IR is malformed: {error}"),
        ))
    };
    Module::parse(text).map_err(broken)
}

pub fn edit(
    text: String,
    pass: impl for<'a> FnOnce(&Module<'a>, &mut Patch<'a>),
) -> Result<String, Diagnostic> {
    let mut patch = Patch::new(&text);
    pass(&parse(&text)?, &mut patch);
    Ok(if let Cow::Owned(edited) = patch.apply() { edited } else { text })
}
