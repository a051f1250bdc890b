//! Weak definitions of native code that differ by more than the compiler's whim.

use std::collections::BTreeSet;

use foldhash::HashSet;
use warplink_diagnostic::{Diagnostic, codes};
use warplink_formats::summary::{Binding, Use};

use super::{SymbolId, Walk};
use crate::input::Objects;
use crate::model::shown;

pub fn weak_mismatches(objects: &Objects<'_>, walk: &Walk<'_>) -> Vec<Diagnostic> {
    let included: HashSet<usize> = walk.included.iter().copied().collect();
    let mut found = Vec::new();
    // ptxas compiles its own routines to suit their callers.
    let weak = walk.definitions.iter().filter(|definition| definition.binding == Binding::Weak);
    for kept in weak.filter(|definition| !definition.name.starts_with("__cuda_")) {
        let others = walk.table.known_definitions(&kept.name).iter();
        let mut others = others.filter(|id| **id != kept.id && included.contains(&id.object));
        if let Some(other) = others.find(|other| differ(objects, walk, kept.id, **other)) {
            let headline = format!("{} has weak definitions that differ", shown(&kept.name));
            let [one, other] = [kept.id, *other].map(|id| objects.defined_at(id));
            found.push(
                Diagnostic::warning(codes::WEAK_MISMATCH, headline)
                    .at(one)
                    .at(other)
                    .note("every user gets the same one of them")
                    .help("make them equal, or make each `static` or give it a name of its own"),
            );
        }
    }
    found
}

fn differ(objects: &Objects<'_>, walk: &Walk<'_>, one: SymbolId, other: SymbolId) -> bool {
    let Some((first, second)) = objects.module(one.object).zip(objects.module(other.object)) else {
        return false;
    };
    if !first.is_compiled_like(second) {
        return false;
    }
    // Private symbols have no name to compare by, so they are counted.
    let uses = |id: SymbolId| {
        let summary = objects.summary(id.object);
        let used =
            summary.references(id.symbol).into_iter().filter_map(|reference| match reference.to {
                Use::Call { symbol, .. } | Use::Address { symbol } => Some(symbol),
                _ => None,
            });
        let used =
            used.collect::<BTreeSet<usize>>().into_iter().map(|symbol| &summary.symbols()[symbol]);
        let (private, public): (Vec<_>, Vec<_>) =
            used.partition(|symbol| symbol.binding.is_local());
        (
            public.into_iter().map(|symbol| symbol.name.as_str()).collect::<BTreeSet<_>>(),
            private.len(),
        )
    };
    let ((ours, our_private), (theirs, their_private)) = (uses(one), uses(other));
    // A file that sees a definition may have inlined or folded it, where the other could not.
    let was_visible = |name: &&str| {
        walk.table
            .known_definitions(name)
            .iter()
            .any(|id| [one.object, other.object].contains(&id.object))
    };
    if our_private != their_private || ours.symmetric_difference(&theirs).any(was_visible) {
        return false;
    }
    ours != theirs || first.content(one.symbol) != second.content(other.symbol)
}
