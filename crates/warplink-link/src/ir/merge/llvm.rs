//! Merging the modules that LLVM read.

use std::collections::{BTreeMap, HashMap};

use warplink_codegen::llvm::{Linkage, ModuleSummary};
use warplink_diagnostic::{Diagnostic, Diagnostics, error};
use warplink_formats::summary::{DebugLevel, Kind, Summary};

use super::{MergeSettings, convergence, copies, escapes, panics, reports, shared_sites};
use crate::input::{Objects, Reader};
use crate::model::title;
use crate::resolve::{Action, Edit, Program};

pub fn merge<'a>(
    objects: &mut Objects<'a>,
    program: &Program,
    settings: &MergeSettings<'a>,
    warnings: &mut Diagnostics,
) -> Result<String, Diagnostic> {
    let alignments = alignments(objects, program);
    let mut merged = settings.context.empty_module();
    merged.retarget(settings.data_layout);
    // LLVM walks all that is merged so far for each module, so the largest come last.
    let mut order: Vec<_> = program.edits.iter().collect();
    order.sort_by_key(|(_, edits)| edits.len());
    for (object, edits) in order {
        objects.announce(*object);
        let object = &mut objects.all[*object];
        let Some(Reader::Llvm(summary)) =
            object.reader.take_if(|reader| matches!(reader, Reader::Llvm(_)))
        else {
            continue;
        };
        apply(&summary, edits, &alignments);
        let mut module = summary.into_module();
        module.drop_lists();
        module.retarget(settings.data_layout);
        if program.debug == DebugLevel::None {
            module.strip_debug_info();
        }
        merged.link(module).map_err(|log| {
            let place = &object.source.place;
            error!(INVALID_IR, "{} cannot be linked with the other inputs", title(place))
                .at(place.clone())
                .note(log)
                .help("compile all inputs with the same settings")
        })?;
    }
    convergence::normalize_calls(&merged);
    shared_sites::allocate(&merged);
    reports::simplify(&mut merged, program);
    if settings.prune_panics {
        panics::prune(&mut merged, program);
    }
    escapes::pin_addresses(&merged, program);
    if let Some(symbols) = settings.copied_among {
        warnings.extend(copies::warnings(&merged, program, symbols));
    }
    Ok(merged.print())
}

/// The highest alignment that any module assumes of each variable.
fn alignments<'p>(objects: &Objects<'_>, program: &'p Program) -> HashMap<&'p str, u32> {
    let mut highest = HashMap::new();
    for (object, edits) in &program.edits {
        let Some(Reader::Llvm(summary)) = &objects.all[*object].reader else { continue };
        for (symbol, edit) in edits {
            if let Action::Define(name) | Action::Import(name) = &edit.action {
                let known: &mut u32 = highest.entry(name.as_str()).or_default();
                *known = summary.value(*symbol).alignment().max(*known);
            }
        }
    }
    highest
}

/// LLVM's linker takes every external definition, and private ones only when they are used. So the
/// live become external and the dead private, which spares their bodies from ever being read.
fn apply(
    summary: &ModuleSummary<'_>,
    edits: &BTreeMap<usize, Edit>,
    alignments: &HashMap<&str, u32>,
) {
    let module = summary.module();
    for index in 0..summary.symbols().len() {
        let value = summary.value(index);
        value.set_name("");
        if value.linkage() != Linkage::Appending {
            value.relink(if value.is_declaration() { Linkage::External } else { Linkage::Private });
        }
    }
    let mut named = HashMap::new();
    let (defined, others): (Vec<_>, Vec<_>) =
        edits.iter().partition(|(_, edit)| matches!(edit.action, Action::Define(_)));
    for (index, edit) in defined.into_iter().chain(others) {
        let value = summary.value(*index);
        let mut by_name = |name: &str, own| {
            *named.entry(name.to_owned()).or_insert_with(|| {
                let named = match edit.space {
                    Some(space) => module.declare_in(value, space),
                    None if own => value,
                    None => module.declare_like(value),
                };
                named.raise_alignment(edit.space.map_or(0, |_| value.alignment()));
                named.set_name(name);
                named.relink(Linkage::External);
                named.raise_alignment(alignments.get(name).copied().unwrap_or(0));
                named
            })
        };
        if let Some(routine) = edit.calls.as_ref().map(|name| by_name(name, false)) {
            for call in
                value.users().filter(|user| user.callee() == Some(value)).collect::<Vec<_>>()
            {
                call.set_operand(call.operands().count() - 1, routine);
            }
        }
        match &edit.action {
            Action::Define(name) => {
                by_name(name, true).set_kernel(summary.symbols()[*index].kind == Kind::Kernel)
            }
            Action::Import(name) => {
                let import = by_name(name, value.is_declaration());
                if import != value {
                    value.replace_uses_with(import);
                }
            }
            Action::Null => value.replace_uses_with_null(),
            Action::Drop => {}
        }
    }
}
