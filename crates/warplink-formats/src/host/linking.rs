//! What a host linker reads of an object's symbols.

use std::collections::HashSet;

use object::{Object, ObjectComdat, ObjectSymbol, SymbolFlags, elf};

use super::Host;

/// The part that a symbol plays in a host link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Linkage {
    /// A definition that no other object may repeat.
    Strong,
    /// A weak, common or inline definition, of which the linker keeps one.
    Mergeable,
    /// A definition that other objects cannot use.
    Private,
    Undefined,
    /// A reference that only the same link can satisfy, and no shared library.
    UndefinedHidden,
}

impl<'a> Host<'a> {
    /// Every named symbol but the weak references, which need no definition.
    pub fn link_symbols(&self) -> Vec<(&'a [u8], Linkage)> {
        let grouped: HashSet<_> = self.file.comdats().flat_map(|group| group.sections()).collect();
        let classify = |symbol: object::Symbol<'a, '_>| {
            let name = symbol.name_bytes().ok().filter(|name| !name.is_empty())?;
            let is_hidden = matches!(
                symbol.flags(),
                SymbolFlags::Elf { st_other, .. } if st_other & 3 != elf::STV_DEFAULT
            );
            let is_grouped = symbol.section_index().is_some_and(|home| grouped.contains(&home));
            let linkage = match symbol {
                _ if symbol.is_undefined() && symbol.is_weak() => return None,
                _ if symbol.is_undefined() && is_hidden => Linkage::UndefinedHidden,
                _ if symbol.is_undefined() => Linkage::Undefined,
                _ if symbol.is_local() => Linkage::Private,
                _ if symbol.is_weak() || symbol.is_common() || is_grouped => Linkage::Mergeable,
                _ => Linkage::Strong,
            };
            Some((name, linkage))
        };
        self.file.symbols().filter_map(classify).collect()
    }

    /// Whether the file's symbol table, if it has one, defines a function that is `wanted`.
    pub fn defines_function(&self, wanted: impl Fn(&[u8]) -> bool) -> bool {
        let mut symbols = self.file.symbols().chain(self.file.dynamic_symbols());
        symbols.any(|symbol| symbol.is_definition() && symbol.name_bytes().is_ok_and(&wanted))
    }

    /// The sections that hold the file's strings. Code for the large model has them in `.lrodata`.
    pub fn constants(&self) -> impl Iterator<Item = &'a [u8]> {
        let names = [".rodata", ".lrodata", ".rdata"].into_iter();
        let sections = names.filter_map(|name| self.file.section_by_name(name));
        sections.filter_map(|section| object::ObjectSection::data(&section).ok())
    }
}
