//! Verify: proves that the output holds all that it should, and needs nothing that it should not.

use std::collections::HashSet;

use warplink_diagnostic::{Diagnostic, Diagnostics, codes};
use warplink_formats::cubin::Cubin;
use warplink_formats::ptx;
use warplink_formats::summary::Kind;

use crate::resolve::{internal, shown};
use crate::symbols::LiveSymbol;
use crate::worker::{Compiled, Image};

fn failed(headline: String) -> Diagnostic {
    internal(Diagnostic::error(codes::VERIFY_FAILED, headline))
}

fn lost(symbol: &LiveSymbol, from: &str) -> Diagnostic {
    let what = if symbol.kind == Kind::Kernel { "the kernel" } else { "the symbol" };
    failed(format!("{what} {} is missing from the {from}", shown(&symbol.original)))
        .at(symbol.place.clone())
}

pub fn ptx(image: &Image, compiled: &Compiled, is_relocatable: bool) -> Result<(), Diagnostics> {
    let text = String::from_utf8_lossy(&image.code);
    let module = ptx::Module::parse(&text)
        .map_err(|error| failed(format!("the output is malformed: {error}")))?;
    let mut problems = Diagnostics::default();
    if module.arch != image.target.arch {
        problems
            .push(failed(format!("the output is for {}, not {}", module.arch, image.target.arch)));
    }
    let defined = module.items.iter().filter(|item| item.is_definition());
    let defined: HashSet<(&str, bool)> =
        defined.map(|item| (item.name, item.kind == ptx::Kind::Kernel)).collect();
    let wanted = compiled.symbols.iter().filter(|symbol| symbol.visible);
    let missing = wanted
        .filter(|symbol| !defined.contains(&(symbol.name.as_str(), symbol.kind == Kind::Kernel)));
    problems.extend(missing.map(|symbol| lost(symbol, "PTX")));
    let imports: HashSet<&str> = compiled.imports.iter().map(String::as_str).collect();
    let externs = module.items.iter().filter(|item| item.linkage == ptx::Linkage::Extern);
    let is_stray = |item: &&ptx::Item<'_>| {
        !imports.contains(item.name)
            && !crate::resolve::is_from_driver(item.name)
            && !item.is_dynamic_shared()
            && !defined.contains(&(item.name, false))
    };
    for stray in externs.filter(is_stray) {
        let name = shown(stray.name);
        if !compiled.has_module_assembly {
            problems
                .push(failed(format!("the back end left a use of {name}, which nothing defines")));
        } else if !is_relocatable && text.matches(stray.name).nth(1).is_some() {
            let headline = format!("{name} is used by module-level assembly but never defined");
            problems.push(
                Diagnostic::error(codes::UNDEFINED_SYMBOL, headline)
                    .help("add the input that defines it"),
            );
        }
    }
    problems.checkpoint()
}

pub fn cubin(bytes: &[u8], compiled: &Compiled) -> Result<(), Diagnostics> {
    let names = Cubin::parse(bytes).and_then(|cubin| cubin.kernel_names());
    let names: HashSet<&str> = names
        .map_err(|error| failed(format!("the cubin is malformed: {error}")))?
        .into_iter()
        .collect();
    let kernels =
        compiled.symbols.iter().filter(|symbol| symbol.visible && symbol.kind == Kind::Kernel);
    kernels
        .filter(|kernel| !names.contains(kernel.name.as_str()))
        .map(|kernel| lost(kernel, "cubin"))
        .collect::<Diagnostics>()
        .checkpoint()
}
