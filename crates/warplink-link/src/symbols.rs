//! The live symbols, as `--map` and `--why-live` show them.

use serde::{Deserialize, Serialize};
use warplink_diagnostic::Place;
use warplink_formats::summary::Kind;

use crate::load::Objects;
use crate::resolve::{ANONYMOUS, Definition, Root, Trail};

/// A definition that the link kept. It may still have been inlined into all its users.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LiveSymbol {
    /// The name in the output.
    pub name: String,
    /// The name in the input.
    pub original: String,
    pub kind: Kind,
    /// Whether it can be found by name in the output.
    pub visible: bool,
    pub place: Place,
    /// Why it is kept for its own sake.
    pub root: Option<Root>,
    /// The index of a symbol that uses it, on a shortest path from a root.
    pub used_by: Option<usize>,
}

impl LiveSymbol {
    /// Whether this is a literal, which the output names for its content.
    pub fn is_anonymous(&self) -> bool {
        self.name.starts_with(ANONYMOUS)
    }
}

pub fn live_symbols(objects: &Objects<'_>, definitions: &[Definition]) -> Vec<LiveSymbol> {
    let trail = Trail::new(objects, definitions);
    let each = definitions.iter().enumerate();
    each.map(|(index, definition)| {
        let symbol = objects.symbol(definition.id);
        LiveSymbol {
            name: definition.name.clone(),
            original: symbol.name.clone(),
            kind: definition.kind,
            visible: definition.is_visible()
                && !(symbol.alias && definition.kind == Kind::Variable),
            place: trail.place(index),
            root: definition.root,
            used_by: definition
                .user
                .filter(|_| definition.root.is_none())
                .map(|user| user.definition),
        }
    })
    .collect()
}

/// The path from a root to the symbol at `index`.
pub fn chain(symbols: &[LiveSymbol], index: usize) -> Vec<&LiveSymbol> {
    let up = std::iter::successors(symbols.get(index), |symbol| symbols.get(symbol.used_by?));
    let mut chain: Vec<&LiveSymbol> = up.take(symbols.len()).collect();
    chain.reverse();
    chain
}
