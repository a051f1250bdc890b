//! Merge: applies the resolver's edits and joins the live code into one module of textual IR. In
//! it every definition has its final name and external linkage; `split` decides the real one.

mod convergence;
mod copies;
mod escapes;
mod llvm;
mod panics;
mod text;

use warplink_codegen::llvm::Context;
use warplink_diagnostic::{Diagnostic, Diagnostics};

use crate::input::Objects;
use crate::model::LiveSymbol;
use crate::resolve::Program;

/// What LLVM's modules are merged with.
pub struct MergeSettings<'a> {
    pub context: &'a Context,
    pub data_layout: &'a str,
    pub prune_panics: bool,
    /// The live symbols, if rustc may have copied calls among them.
    pub copied_among: Option<&'a [LiveSymbol]>,
}

pub fn merge<'a>(
    mut objects: Objects<'a>,
    program: &Program,
    llvm: Option<MergeSettings<'a>>,
    warnings: &mut Diagnostics,
) -> Result<String, Diagnostic> {
    let merged =
        llvm.map(|settings| llvm::merge(&mut objects, program, &settings, warnings)).transpose()?;
    text::merge(merged.unwrap_or_default(), &objects, program)
}
