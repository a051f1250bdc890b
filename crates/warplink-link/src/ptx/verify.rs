//! Proves that a back end's PTX holds all that it should, and needs nothing that it should not.

use std::collections::HashSet;

use warplink_diagnostic::{Diagnostic, Diagnostics, codes};
use warplink_formats::ptx;
use warplink_formats::summary::Kind;
use warplink_target::Arch;

use crate::model::{LiveSymbol, internal, lost, malformed, shown};
use crate::resolve::{Program, is_from_driver};

pub fn verify(
    text: &str,
    arch: Arch,
    program: &Program,
    symbols: &[LiveSymbol],
    is_relocatable: bool,
) -> Result<(), Diagnostics> {
    let failed = |headline| internal(Diagnostic::error(codes::VERIFY_FAILED, headline));
    let (module, mut problems) =
        (ptx::Module::parse(text).map_err(malformed)?, Diagnostics::default());
    if module.arch != arch {
        problems.push(failed(format!("the output is for {}, not {arch}", module.arch)));
    }
    let defined = module.items.iter().filter(|item| item.is_definition());
    let defined: HashSet<(&str, bool)> =
        defined.map(|item| (item.name, item.kind == ptx::Kind::Kernel)).collect();
    for symbol in symbols.iter().filter(|symbol| symbol.visible) {
        let is_kernel = symbol.kind == Kind::Kernel;
        if !defined.contains(&(&symbol.name, is_kernel)) {
            let what = if is_kernel { "kernel" } else { "symbol" };
            problems.push(lost(what, &symbol.original, "PTX", &symbol.place));
        }
    }
    let imports: HashSet<&str> = program.imports.iter().map(String::as_str).collect();
    for item in module.items.iter().filter(|item| item.linkage == ptx::Linkage::Extern) {
        let is_supplied =
            imports.contains(item.name) || is_from_driver(item.name) || item.is_dynamic_shared();
        if is_supplied || defined.contains(&(item.name, false)) {
            continue;
        }
        let name = shown(item.name);
        if !program.has_assembly {
            problems
                .push(failed(format!("the back end left a use of {name}, which nothing defines")));
        } else if !is_relocatable && text.matches(item.name).nth(1).is_some() {
            let headline = format!("{name} is used by module-level assembly but never defined");
            problems.push(
                Diagnostic::error(codes::UNDEFINED_SYMBOL, headline)
                    .help("add the input that defines it"),
            );
        }
    }
    problems.checkpoint()
}
