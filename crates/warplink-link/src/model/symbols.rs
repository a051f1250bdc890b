//! The live symbols, as `--map` and `--why-live` show them.

use serde::{Deserialize, Serialize};
use warplink_diagnostic::Place;
use warplink_formats::summary::Kind;

/// Starts the names of constants that are known by their content alone.
pub const ANONYMOUS: &str = "$const$";

/// Why a definition is kept when nothing refers to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Root {
    Kernel,
    Export,
    /// Externally visible, so the host or a later link may look for it.
    Visible,
    /// Listed in `llvm.used`.
    Used,
}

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

/// The path from a root to the symbol at `index`.
pub fn chain(symbols: &[LiveSymbol], index: usize) -> Vec<&LiveSymbol> {
    let up = std::iter::successors(symbols.get(index), |symbol| symbols.get(symbol.used_by?));
    let mut chain: Vec<&LiveSymbol> = up.take(symbols.len()).collect();
    chain.reverse();
    chain
}
