//! Says why nvlink failed, with what the resolver knows of callers, places and sizes.

use std::collections::HashSet;

use warplink_diagnostic::{Diagnostic, Diagnostics, codes};
use warplink_formats::summary::Binding;
use warplink_target::Arch;

use super::limits::Limits;
use super::plan::Plan;
use super::{Part, ptx_source};
use crate::LinkRequest;
use crate::assemble::{rejected, tool_warnings};
use crate::load::Objects;
use crate::resolve::{self, Unusable, shown};
use crate::tool::{message, readable};

/// How nvlink starts a message, and the code that Warplink has for it.
const KNOWN: [(&str, warplink_diagnostic::Code); 6] = [
    ("Multiple definition", codes::DUPLICATE_SYMBOL),
    ("Prototype doesn't match", codes::SIGNATURE_MISMATCH),
    ("Size doesn't match", codes::VARIABLE_MISMATCH),
    ("Memory space doesn't match", codes::VARIABLE_MISMATCH),
    ("SM Arch (", codes::WRONG_ARCH),
    ("Input file", codes::NEWER_TOOLKIT),
];

pub fn failure(part: &Part<'_>, plan: &Plan, log: &str) -> Diagnostics {
    let (objects, mut walk) = match part.walk(plan.included.iter().copied().collect()) {
        Ok(resolved) => resolved,
        Err(problems) => return problems,
    };
    let messages = log.lines().filter_map(|line| {
        let dropped = message(line, "warning").filter(|text| text.starts_with("SM Arch ("));
        message(line, "error").or(message(line, "fatal")).or(dropped)
    });
    let is_undefined = |text: &&str| {
        text.starts_with("Undefined reference") || text.starts_with("Unresolved extern")
    };
    let (undefined, others): (Vec<&str>, Vec<&str>) = messages.partition(is_undefined);
    let names: HashSet<&str> =
        undefined.iter().filter_map(|text| text.split('\'').nth(1)).collect();
    walk.undefined.retain(|name, _| names.contains(name.as_str()));
    let mut problems: Diagnostics = resolve::undefined(&objects, &walk).into_iter().collect();
    let unusable = Unusable::new(&objects);
    for text in undefined {
        if let Some(name) =
            text.split('\'').nth(1).filter(|name| !walk.undefined.contains_key(*name))
        {
            problems.push(unusable.explain(name, unreached(&objects, plan, name, text)));
        }
    }
    let limits = Limits { objects: &objects, walk: &walk, symbols: &[] };
    for text in others {
        let known = KNOWN.iter().find(|known| text.starts_with(known.0));
        if text == "expected libcudadevrt object" {
            let headline =
                "nvlink needs libcudadevrt for link-time optimization, and the link has none";
            let help = "leave out `-cudadevrt none`; with nvlink's arguments, add `-lcudadevrt`";
            problems.push(Diagnostic::error(codes::MISSING_LINK_LIBRARY, headline).help(help));
        }
        let translated = known.map(|known| Diagnostic::error(known.1, readable(text)));
        problems.extend(limits.explain(text).or(translated));
    }
    if problems.is_empty() {
        let headline = format!("nvlink could not link the code for {}", part.target.arch);
        problems.push(Diagnostic::error(codes::ASSEMBLER_FAILED, headline).note(readable(log)));
    }
    problems.deduplicated()
}

/// An undefined name whose user is hidden in LTO-IR, or is reached by no kernel.
fn unreached(objects: &Objects<'_>, plan: &Plan, name: &str, text: &str) -> Diagnostic {
    let problem = Diagnostic::error(
        codes::UNDEFINED_SYMBOL,
        format!("{} is used but never defined", shown(name)),
    );
    let uses = |object: &&usize| {
        let mut symbols = objects.summary(**object).symbols().iter();
        symbols.any(|symbol| symbol.name == name && symbol.binding == Binding::Undefined)
    };
    let users = plan.linked.iter().filter(uses).take(3);
    let place = |object: &usize| objects.all[*object].source.place.clone();
    let hidden = plan.linked.iter().filter(|object| objects.is_opaque(**object)).take(3);
    let hidden = hidden.map(|object| place(object).label("LTO-IR, which may use it"));
    let problem = users.map(place).chain(hidden).fold(problem, Diagnostic::at);
    match (problem.places.is_empty(), plan.has_opaque_code) {
        (true, _) | (_, true) => problem.note(format!("nvlink says: {}", readable(text))),
        _ => problem.note("no kernel reaches the use, but a link with `-G` keeps every function"),
    }
    .help("add the input that defines it")
}

/// All that a link makes of a log, were it nvlink's or ptxas's of this PTX. The fuzzer enters here.
#[doc(hidden)]
pub fn explain_log(ptx: &str, log: &str) -> Result<Diagnostics, Diagnostics> {
    let (source, request, arch) =
        (ptx_source(ptx.as_bytes())?, LinkRequest::default(), Arch::SM_75);
    let part = Part { request: &request, target: arch.into(), sources: vec![&source] };
    let mut problems = failure(&part, &Plan::new(&part, Vec::new(), false)?, log);
    problems.extend(tool_warnings(log).chain(super::exceeded_in_ptx(ptx, arch, log, &[])));
    problems.push(rejected("".as_ref(), arch, ptx, log, &[]).into_diagnostic());
    Ok(problems)
}
