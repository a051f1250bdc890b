//! Merge: applies the resolver's edits and joins the live code into one module of textual IR. In
//! it every definition has its final name and external linkage; `split` decides the real one.

mod convergence;
mod llvm;
mod panics;
mod text;

use warplink_codegen::llvm::Context;
use warplink_diagnostic::Diagnostic;

use crate::load::Objects;
use crate::resolve::Program;

/// What LLVM's modules are merged with.
pub struct Workbench<'a> {
    pub context: &'a Context,
    pub data_layout: &'a str,
    pub prune_panics: bool,
}

pub fn merge<'a>(
    mut objects: Objects<'a>,
    program: &Program,
    llvm: Option<Workbench<'a>>,
) -> Result<String, Diagnostic> {
    let merged =
        llvm.map(|workbench| llvm::merge(&mut objects, program, &workbench)).transpose()?;
    text::merge(merged.unwrap_or_default(), &objects, program)
}
