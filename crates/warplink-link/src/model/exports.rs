//! Export lists with patterns, as a version script has them.

use serde::{Deserialize, Serialize};
use warplink_diagnostic::demangle;

/// One entry of a version script.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ExportPattern {
    /// A name, or a pattern with `*`, `?` and `[...]`.
    pub text: String,
    /// The text was quoted, and so is no pattern.
    pub is_literal: bool,
    /// It stands in `extern "C++"`, and is compared with the demangled name.
    pub is_demangled: bool,
    /// It stands under `global:`, not `local:`.
    pub is_global: bool,
}

impl ExportPattern {
    /// Whether the entry names exactly one symbol.
    pub fn is_exact(&self) -> bool {
        self.is_literal || !self.text.contains(['*', '?', '['])
    }

    fn matches(&self, symbol: &str) -> bool {
        let name = if self.is_demangled { demangle(symbol).into() } else { symbol.to_owned() };
        if self.is_exact() {
            return name == self.text;
        }
        // The glob crate gives `**` a meaning of its own, and spells `[^a]` as `[!a]`.
        let mut characters: Vec<char> = self.text.replace("[^", "[!").chars().collect();
        characters.dedup_by(|a, b| *a == '*' && *b == '*');
        glob::Pattern::new(&String::from_iter(characters))
            .is_ok_and(|pattern| pattern.matches(&name))
    }
}

/// GNU ld's rule: a name beats a pattern, a pattern beats a lone `*`, and then `global:` wins.
pub fn is_exported(patterns: &[ExportPattern], symbol: &str) -> bool {
    let matching = patterns.iter().filter(|pattern| pattern.matches(symbol));
    let best = matching.map(|entry| (entry.is_exact(), entry.text != "*", entry.is_global)).max();
    best.is_some_and(|(.., is_global)| is_global)
}
