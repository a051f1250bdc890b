//! Makes one PTX module of several, by applying the resolver's edits to their text.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Write;

use warplink_diagnostic::{Diagnostic, Diagnostics, codes};
use warplink_formats::ptx::{self, Item, Kind, Tokens};
use warplink_formats::summary::{self, Shape, Symbol};

use super::Part;
use crate::join::{Piece, Reached};
use crate::load::{Objects, damaged, title};
use crate::resolve::{Action, Edit, Program, Walk, assign_names};

/// The module, and its definitions under their final names.
pub fn join(
    part: &Part<'_>,
    objects: &Objects<'_>,
    walk: Walk<'_>,
    problems: &mut Diagnostics,
) -> Result<(String, Program), Diagnostics> {
    let program = assign_names(objects, walk, problems);
    let arch = part.target.arch;
    let oldest = arch.first_ptx().max(part.request.ptx_version);
    let symbols = program
        .edits
        .iter()
        .flat_map(|(object, edits)| edits.keys().map(|symbol| (objects.summary(*object), *symbol)));
    let dynamic = symbols.filter(|(summary, symbol)| {
        summary.shape(*symbol) == Shape::Variable { size: Some(0), space: 3 }
    });
    let shared_alignment =
        dynamic.filter_map(|(summary, symbol)| summary.alignment(symbol)).max().unwrap_or(16);
    let mut pieces = Vec::new();
    for (&object, edits) in &program.edits {
        let Some(text) = objects.module(object).and_then(|module| module.ptx()) else { continue };
        let place = part.place(object);
        let module = ptx::Module::parse(text).map_err(|error| damaged(place.clone(), &error))?;
        let refusal = |what: &str| {
            let headline = format!("{} has {what}, which cannot be joined as PTX", title(&place));
            Diagnostic::error(codes::UNSUPPORTED_INPUT, headline).at(place.clone())
        };
        if module.debug && part.request.debug_info != crate::DebugInfo::Strip {
            let mut warning = refusal("full debug info").note("its source lines are kept");
            warning.severity = warplink_diagnostic::Severity::Warning;
            problems.push(warning.help("write a cubin to keep it all"));
        }
        if module.items.iter().any(|item| {
            item.kind == Kind::Other && item.alias().is_none() && !item.text.starts_with(".pragma")
        }) {
            problems.push(refusal("a directive that Warplink does not know"));
        }
        let version = oldest.map_or(module.version, |oldest| oldest.max(module.version));
        let header = format!(".version {version}\n.target {arch}\n");
        let edited = header
            + &edited(&module.items, objects.summary(object).symbols(), edits, shared_alignment);
        pieces.push(Piece::read(&edited).map_err(|error| damaged(place.clone(), &error))?);
    }
    problems.checkpoint()?;
    if pieces.is_empty() {
        let headline = format!("no input has PTX for {}", arch.compute_name());
        return Err(Diagnostic::error(codes::WRONG_ARCH, headline).help("write a cubin").into());
    }
    Ok((Reached::new(&pieces, &program).module(), program))
}

/// The live items under their final names. Each is visible to the other pieces, so that a private
/// variable keeps its identity; the join hides it again.
fn edited(
    items: &[Item<'_>],
    symbols: &[Symbol],
    edits: &BTreeMap<usize, Edit>,
    shared_alignment: u64,
) -> String {
    // A variable that is declared inside a function stays as it is there.
    let outer =
        edits.iter().filter(|(symbol, _)| symbols[**symbol].binding != summary::Binding::Private);
    let mut actions: HashMap<&str, &Action> =
        outer.map(|(symbol, edit)| (symbols[*symbol].name.as_str(), &edit.action)).collect();
    let names: HashMap<&str, &str> = actions
        .iter()
        .map(|(name, action)| match action {
            Action::Define(new) | Action::Import(new) => (*name, new.as_str()),
            Action::Drop | Action::Null => (*name, "0"),
        })
        .collect();
    let renamed = |item: &Item<'_>, text: &str, own: &str| {
        let (mut out, mut done, mut previous) = (String::new(), 0, "");
        for range in Tokens::new(text) {
            let word = &text[range.clone()];
            let is_name = item.kind == Kind::Variable || !ptx::is_opcode(previous, word);
            if let Some(name) = names.get(word).filter(|_| is_name) {
                out.extend([&text[done..range.start], if word == item.name { own } else { name }]);
                done = range.end;
            }
            previous = word;
        }
        out + &text[done..]
    };
    let aliases: HashMap<&str, &str> = items.iter().filter_map(Item::alias).collect();
    let definitions: HashMap<&str, &Item<'_>> =
        items.iter().filter(|item| item.is_definition()).map(|item| (item.name, item)).collect();
    let mut out = String::new();
    for item in items {
        let _ = match actions.remove(item.name) {
            Some(Action::Define(name)) => {
                // An alias becomes a copy of its function.
                let defined = definitions.get(aliases.get(item.name).unwrap_or(&item.name));
                defined.map_or(Ok(()), |item| {
                    writeln!(out, ".visible {}", renamed(item, item.text, name))
                })
            }
            // One declaration stands for all those of the dynamic shared memory.
            Some(Action::Import(name))
                if item.text.starts_with(".shared") && item.head().ends_with("[]") =>
            {
                writeln!(out, ".extern .shared .align {shared_alignment} .b8 {name}[];")
            }
            Some(Action::Import(name)) => {
                writeln!(out, ".extern {};", renamed(item, item.prototype(), name))
            }
            _ if item.kind == Kind::File
                || (item.kind == Kind::Section && item.head().ends_with(".debug_str")) =>
            {
                writeln!(out, "{}", item.text)
            }
            _ => Ok(()),
        };
    }
    out
}
