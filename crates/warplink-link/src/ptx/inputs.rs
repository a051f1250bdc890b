//! Makes one PTX module of several inputs, by applying the resolver's edits to their text.

use std::collections::HashMap;
use std::fmt::Write;

use warplink_diagnostic::{Diagnostic, Diagnostics, codes};
use warplink_formats::ptx::{self, Item, Kind};

use super::{Piece, Reached};
use crate::model::{Image, damaged, title};
use crate::request::DebugInfo;
use crate::resolve::{Action, Plan, PtxInput};

/// The plan's program as one PTX module, if it is to be one. The warnings go to `problems`.
pub fn join(plan: &Plan<'_>, problems: &mut Diagnostics) -> Result<Image, Diagnostics> {
    let Some((inputs, program)) = &plan.to_join else { return Ok(Image::new(plan.target, None)) };
    let (arch, mut pieces) = (plan.target.arch, Vec::new());
    for input @ PtxInput { place, .. } in inputs {
        let cut = |error| damaged(place.clone(), &error);
        let module = ptx::Module::parse(&input.text).map_err(cut)?;
        let cannot =
            |what: &str| format!("{} has {what}, which cannot be joined as PTX", title(place));
        if module.debug && plan.options.debug_info != DebugInfo::Strip {
            let warning = Diagnostic::warning(codes::UNSUPPORTED_INPUT, cannot("full debug info"))
                .at(place.clone());
            problems.push(
                warning.note("its source lines are kept").help("write a cubin to keep it all"),
            );
        }
        let is_unknown = |item: &Item<'_>| {
            item.kind == Kind::Other && item.alias().is_none() && !item.text.starts_with(".pragma")
        };
        if module.items.iter().any(is_unknown) {
            let headline = cannot("a directive that Warplink does not know");
            problems.push(Diagnostic::error(codes::UNSUPPORTED_INPUT, headline).at(place.clone()));
        }
        let version = [arch.first_ptx(), plan.options.ptx_version]
            .into_iter()
            .flatten()
            .fold(module.version, Ord::max);
        let items = edited(&module.items, input, plan.shared_alignment.unwrap_or(16));
        pieces.push(
            Piece::read(&format!(".version {version}\n.target {arch}\n{items}")).map_err(cut)?,
        );
    }
    problems.checkpoint()?;
    if pieces.is_empty() {
        let headline = format!("no input has PTX for {}", arch.compute_name());
        return Err(Diagnostic::error(codes::WRONG_ARCH, headline).help("write a cubin").into());
    }
    Ok(Image::new(plan.target, Some(Reached::new(&pieces, program).module().into())))
}

/// The live items under their final names. Each is visible to the other pieces, so that a private
/// variable keeps its identity; the join hides it again.
fn edited(items: &[Item<'_>], input: &PtxInput, shared_alignment: u64) -> String {
    let mut actions: HashMap<&str, &Action> =
        input.actions.iter().map(|(name, action)| (&**name, action)).collect();
    // `text` is the item's own or the start of that.
    let renamed = |item: &Item<'_>, text: &str, own: &str| {
        let (mut out, mut done) = (String::new(), 0);
        for mention in item
            .mentions()
            .iter()
            .filter(|mention| mention.role.is_symbol() && mention.range.end <= text.len())
        {
            let name = match input.actions.get(mention.word) {
                _ if mention.word == item.name => own,
                Some(Action::Define(new) | Action::Import(new)) => new,
                Some(Action::Drop | Action::Null) => "0",
                None => mention.word,
            };
            out.extend([&text[done..mention.range.start], name]);
            done = mention.range.end;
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
