//! A cubin with its sections classed and its symbols named.

use object::LittleEndian as Le;
use object::elf::{self, Sym64};
use object::read::StringTable;
use warplink_formats::Result;
use warplink_formats::cubin::{Cubin, File, Relocation, Section};

use crate::known::{Class, Role};
use crate::{PLACEHOLDER, damaged, refuse};

pub struct Input<'a> {
    pub file: File<'a>,
    /// The name and the class of each section.
    pub names: Vec<&'a str>,
    pub classes: Vec<Class<'a>>,
    /// The ordinary table, and then Mercury's. That has the same numbers, but lacks the last few.
    pub symbols: [Vec<Symbol<'a>>; 2],
}

#[derive(Clone, Copy)]
pub struct Symbol<'a> {
    pub name: &'a str,
    pub entry: Sym64<Le>,
}

impl Symbol<'_> {
    pub fn section(&self) -> usize {
        self.entry.st_shndx.get(Le).into()
    }

    pub fn is_section(&self) -> bool {
        self.entry.st_type() == elf::STT_SECTION
    }

    /// All but its name and its section.
    pub fn facts(&self) -> (u8, u8, u64, u64) {
        let Sym64 { st_info, st_other, st_value, st_size, .. } = self.entry;
        (st_info, st_other, st_value.get(Le), st_size.get(Le))
    }
}

impl<'a> Input<'a> {
    pub fn read(bytes: &'a [u8]) -> Result<Self> {
        let cubin = Cubin::parse(bytes)?;
        if cubin.relocatable {
            refuse!("a cubin is relocatable");
        }
        let file = File::of(&cubin)?;
        let names =
            file.sections.iter().map(|section| str::from_utf8(section.name).map_err(|_| damaged()));
        let names: Vec<&str> = names.collect::<Result<_>>()?;
        let class = |name: &&'a str| match Class::of(name) {
            Some(class) => Ok(class),
            None => refuse!("the merge does not know the section `{name}`"),
        };
        let classes = names.iter().map(class).collect::<Result<_>>()?;
        let mut input = Input { file, names, classes, symbols: Default::default() };
        for is_mercury in [false, true] {
            input.symbols[usize::from(is_mercury)] =
                input.read_symbols(bytes, is_mercury).ok_or_else(damaged)?;
        }
        Ok(input)
    }

    fn read_symbols(&self, bytes: &'a [u8], is_mercury: bool) -> Option<Vec<Symbol<'a>>> {
        let strings = self.find(Role::SymbolNames, false)?;
        let start = strings.header.sh_offset.get(Le);
        let strings = StringTable::new(bytes, start, start + strings.data.len() as u64);
        let entries = object::slice_from_all_bytes(self.data(Role::Symbols, is_mercury)).ok()?;
        let named = |entry: &Sym64<Le>| {
            let name = str::from_utf8(strings.get(entry.st_name.get(Le)).ok()?).ok()?;
            Some(Symbol { name, entry: *entry })
                .filter(|symbol| symbol.section() < self.names.len())
        };
        entries.iter().map(named).collect()
    }

    pub fn sections(&self) -> impl Iterator<Item = (usize, Class<'a>, &Section<'a>)> {
        self.file
            .sections
            .iter()
            .enumerate()
            .map(|(index, section)| (index, self.classes[index], section))
    }

    /// The module's own section with this role.
    pub fn find(&self, role: Role, is_mercury: bool) -> Option<&Section<'a>> {
        let fits = |class: Class<'_>| {
            class.role == role && class.is_mercury == is_mercury && class.kernel.is_none()
        };
        self.sections().find(|(_, class, _)| fits(*class)).map(|(.., section)| section)
    }

    pub fn data(&self, role: Role, is_mercury: bool) -> &[u8] {
        self.find(role, is_mercury).map_or(&[], |section| &section.data)
    }

    pub fn symbol(&self, number: usize, is_mercury: bool) -> Result<&Symbol<'a>> {
        self.symbols[usize::from(is_mercury)].get(number).ok_or_else(damaged)
    }

    /// All the relocations of a section of the module itself, in order of their places.
    pub fn relocations(&self, subject: Role, is_mercury: bool) -> Result<Vec<Relocation>> {
        let mut all = Vec::new();
        for (_, class, section) in self.sections() {
            if class.role == Role::Relocations
                && class.subject == subject
                && class.is_mercury == is_mercury
            {
                all.extend(section.relocations()?);
            }
        }
        all.sort_by_key(|relocation| relocation.offset);
        Ok(all)
    }

    pub fn is_placeholder_section(&self, index: usize) -> bool {
        self.classes[index].kernel.is_some_and(|kernel| kernel.starts_with(PLACEHOLDER))
    }

    pub fn is_placeholder(&self, symbol: &Symbol<'_>) -> bool {
        symbol.name.starts_with(PLACEHOLDER) || self.is_placeholder_section(symbol.section())
    }

    /// `e_flags`, and the number of the section that the newer layout of them names in their top byte.
    pub fn flags(&self) -> (u32, Option<usize>) {
        let flags = self.file.header.e_flags.get(Le);
        if self.find(Role::Note, false).is_some() && self.file.header.e_ident.abi_version >= 8 {
            (flags & 0x00ff_ffff, Some((flags >> 24) as usize))
        } else {
            (flags, None)
        }
    }
}
