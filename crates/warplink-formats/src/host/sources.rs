//! What a host file keeps for people and not for the loader: its symbol table and its debug info.

use std::collections::HashMap;

use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};

use super::{Form, Host};

impl<'a> Host<'a> {
    /// The source file of each fatbin that the symbol table names, by the fatbin's offset in the
    /// file. A linker keeps each object's local symbols together, after the name of its source.
    pub fn fatbin_sources(&self) -> HashMap<u64, String> {
        let sections = self.sections_named(".nv_fatbin");
        let sections: Vec<_> = sections.chain(self.sections_named("__nv_relfatbin")).collect();
        let (mut sources, mut source) = (HashMap::new(), None);
        for symbol in self.file.symbols().filter(ObjectSymbol::is_local) {
            let home = sections.iter().find(|one| Some(one.index()) == symbol.section_index());
            if symbol.kind() == SymbolKind::File {
                source = symbol.name().ok().filter(|name| !name.is_empty());
            } else if symbol.kind() != SymbolKind::Section
                && let (Some(home), Some(source)) = (home, source)
                && let Some((start, _)) = home.file_range()
            {
                let offset = start.wrapping_add(symbol.address().wrapping_sub(home.address()));
                sources.insert(offset, as_written(source));
            }
        }
        sources
    }

    /// The sections that `strip` would remove from a program or a library.
    pub fn strippable(&self) -> impl Iterator<Item = &'a [u8]> {
        let is_strippable = |name: &str| {
            self.form != Form::Object
                && (matches!(name, ".symtab" | ".strtab") || name.starts_with(".debug_"))
        };
        let sections = self.file.sections();
        let sections = sections.filter(move |section| section.name().is_ok_and(is_strippable));
        sections.filter_map(|section| section.data().ok())
    }
}

/// nvcc gives the host compiler `tmpxft_00000321_00000000-6_sort.compute_90.cudafe1.cpp` in place
/// of `sort.cu`. The true extension is not recorded.
fn as_written(name: &str) -> String {
    let Some(stem) = name.strip_suffix(".cudafe1.cpp") else { return name.into() };
    let stem =
        stem.strip_prefix("tmpxft_").and_then(|rest| rest.splitn(3, '_').nth(2)).unwrap_or(stem);
    stem.rsplit_once(".compute_").map_or(stem, |(stem, _)| stem).into()
}
