//! Launches that never reached a runtime's launch function.

use std::collections::BTreeMap;

use itertools::Itertools;
use warplink_check::SymbolClass;
use warplink_diagnostic::{Diagnostic, Place, codes};

use super::crossings::Crossing;
use super::{first_few, named, quoted};
use crate::Finding;
use crate::event::{Dropped, What};
use crate::record::decode::Run;

/// A crossing of kernels that dropped launches becomes part of their finding.
pub fn explain(run: &Run<'_>, crossings: &mut Vec<Crossing>) -> Vec<Finding> {
    let mut groups: BTreeMap<_, Vec<&Dropped>> = BTreeMap::new();
    for event in &run.events {
        if let What::DroppedLaunch(dropped) = &event.what {
            groups.entry((&dropped.caller, &dropped.subject.library)).or_default().push(dropped);
        }
    }
    groups.into_values().map(|group| finding(&group, crossings)).collect()
}

fn finding(group: &[&Dropped], crossings: &mut Vec<Crossing>) -> Finding {
    let holder = group[0].subject.library.as_ref();
    // The configuration went to a runtime that is not hooked. One library may be the only suspect.
    let suspects =
        crossings.iter().filter(|c| c.class == SymbolClass::Kernel && Some(&c.winner) == holder);
    let suspect = suspects.exactly_one().ok().map(|only| only.loser.clone());
    let caller = group[0].caller.as_ref().or(suspect.as_ref());
    let (own, theirs) = (named(caller), named(holder));
    let total = group.iter().fold(0_u64, |sum, dropped| sum.saturating_add(dropped.count));
    let launches = if total == 1 { "a launch".into() } else { format!("{total} launches") };
    let mut symbols: Vec<_> = group.iter().filter_map(|d| d.subject.symbol.clone()).collect();
    let kernels = first_few(symbols.iter().map(|symbol| format!("{} did not run", quoted(symbol))));
    let at = |path: Option<&crate::Name>, label| path.map(|path| Place::file(&**path).label(label));

    let was = if total == 1 { "was" } else { "were" };
    let message = match caller {
        Some(_) => format!("{launches} by {own} {was} dropped on the way to a kernel of {theirs}"),
        None => format!("{launches} of a kernel of {theirs} {was} dropped"),
    };
    let mut diagnostic = Diagnostic::error(codes::DROPPED_LAUNCH, message);
    diagnostic.places.extend(at(caller, "configures the launch in its own runtime"));
    diagnostic.places.extend(at(holder, "its stub looks in another runtime, and returns"));
    diagnostic = diagnostic.note(kernels);

    let cause = |class, loser, winner| {
        let is_it =
            |c: &Crossing| (c.class, Some(&c.loser), Some(&c.winner)) == (class, loser, winner);
        crossings.iter().position(is_it)
    };
    let of_kernels = cause(SymbolClass::Kernel, caller, holder);
    let of_launchers = cause(SymbolClass::Launcher, holder, caller);
    diagnostic = if let Some(crossing) = of_kernels.map(|index| crossings.remove(index)) {
        let Finding { diagnostic: cause, symbols: crossed } = crossing.finding;
        symbols.extend(crossed);
        diagnostic.help = cause.help;
        diagnostic.note(format!("{}, and each has its own CUDA runtime", cause.message))
    } else if let Some(cause) = of_launchers.map(|index| &crossings[index].finding.diagnostic) {
        diagnostic.help.clone_from(&cause.help);
        diagnostic.note(format!("{}, and each has its own CUDA runtime", cause.message))
    } else if caller.is_some() && caller != holder {
        diagnostic
            .note("each has its own CUDA runtime")
            .help(format!("link both with `-cudart shared`, or launch the kernel from {theirs}"))
    } else {
        diagnostic
            .note("the stub was called without `<<<>>>`, or from a library with another runtime")
    };
    Finding { diagnostic, symbols }
}
