//! Legalize: edits the merged text until the back end can compile it correctly.

mod aliases;
pub mod atomics;
pub mod copies;
mod debug;
pub mod initializers;
pub mod miscompiles;
pub mod operations;
pub mod reflection;
pub mod sections;
pub mod signatures;
pub mod stack_atomics;
mod tables;
mod variables;

use std::borrow::Cow;

use warplink_codegen::llvm::Release;
use warplink_diagnostic::{Diagnostic, error};
use warplink_formats::ir::{Function, Instruction, Item, Module, Opcode, Patch, instructions};
use warplink_formats::summary::DebugLevel;

use crate::model::{LiveSymbol, Options, malformed, shown};
use crate::request::Emit;
use crate::resolve::Program;

/// What legalization needs to know of the symbols that the merged text no longer shows.
pub struct Originals {
    pub has_aliases: bool,
    pub has_constant_memory: bool,
    /// The final names of the definitions whose names changed.
    pub renamed: Vec<String>,
}

/// `llvm` is `None` where it is not the back end.
pub fn legalize(
    mut text: String,
    program: &Program,
    originals: &Originals,
    options: &Options,
    llvm: Option<Release>,
) -> Result<String, Diagnostic> {
    if originals.has_aliases {
        text = edit(text, |module, patch| aliases::replace(module, patch, program))?;
    }
    if !program.replacements.is_empty() || reflection::is_used(program) {
        text = edit(text, |module, patch| {
            operations::replace(module, patch, program, None);
            if reflection::is_used(program) {
                reflection::answer_precision(module, patch, options.precision);
            }
        })?;
    }
    if program.operations.keys().any(|operation| operation.detail.starts_with(tables::INTRINSIC)) {
        text = edit(text, tables::widen)?;
    }
    if program.operations.keys().any(|one| one.is_atomic() || one.opcode == Opcode::Fence) {
        text = edit(text, |module, patch| atomics::order(module, patch, program, llvm))?;
    }
    if originals.has_constant_memory || !program.cycles.is_empty() {
        let breaks_cycles = options.emit != Emit::LlvmIr;
        text = edit(text, |module, patch| {
            variables::hide_contents(module, patch, program, breaks_cycles)
        })?;
    }
    if program.debug != DebugLevel::None {
        text = edit(text, |module, patch| {
            debug::unify(module, patch, program.debug, options.abilities, &originals.renamed)
        })?;
    } else if text.contains("!llvm.dbg.cu") {
        text = edit(text, debug::strip)?;
    }
    Ok(text)
}

/// The module's text with every variable in a type that the back end writes correctly, unless each
/// has one already.
pub fn flatten_variables(
    module: &Module<'_>,
    options: &Options,
    symbols: &[LiveSymbol],
) -> Result<Option<String>, Diagnostic> {
    let mut patch = Patch::new(module.text);
    initializers::flatten(module, &mut patch, options.abilities.has_typed_pointers).map_err(|refusal| {
        let symbol = symbols.iter().find(|symbol| symbol.name == refusal.variable);
        let name = shown(symbol.map_or(&refusal.variable, |symbol| &symbol.original));
        error!(UNSUPPORTED_OPERATION, "PTX cannot express the initializer of {name}")
            .at_each(symbol.map(|symbol| symbol.place.clone()))
            .note(format!("it has `{}`", refusal.part))
            .help("an initializer can hold a whole address plus a `getelementptr` offset; compute anything else in a kernel")
    })?;
    Ok(if let Cow::Owned(text) = patch.apply().map_err(malformed)? { Some(text) } else { None })
}

fn body<'a>(item: &Item<'a>) -> Vec<Instruction<'a>> {
    instructions(Function::parse(item.text).and_then(|function| function.body).unwrap_or(""))
}

/// Parses text that Warplink or LLVM wrote.
pub fn parse(text: &str) -> Result<Module<'_>, Diagnostic> {
    Module::parse(text).map_err(malformed)
}

pub fn edit(
    text: String,
    pass: impl for<'a> FnOnce(&Module<'a>, &mut Patch<'a>),
) -> Result<String, Diagnostic> {
    let mut patch = Patch::new(&text);
    pass(&parse(&text)?, &mut patch);
    Ok(if let Cow::Owned(edited) = patch.apply().map_err(malformed)? { edited } else { text })
}
