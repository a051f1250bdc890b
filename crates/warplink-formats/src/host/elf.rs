//! The dynamic tables of 64-bit ELF files.

use std::mem::offset_of;

use object::elf::{self, Sym64};
use object::read::elf::{Dyn, ElfFile64, ProgramHeader, SectionHeader, Sym};
use object::{Endianness, SectionIndex};

use super::{Binding, Dynamic, Symbol, SymbolKind, VersionNeed, damaged};
use crate::{Error, Result};

type File<'a> = ElfFile64<'a, Endianness>;

/// The index of the first version that a file defines; 0 and 1 mean local and unversioned.
const FIRST_VERSION: u16 = 2;

pub struct Relocation {
    pub address: u64,
    /// The index in `.dynsym`; 0 for none.
    pub symbol: usize,
    pub addend: u64,
    kind: u32,
}

/// Tells a position-independent program from a library, which has the same ELF type.
pub fn is_program(file: &File<'_>) -> bool {
    let endian = file.endian();
    let interpreted = file.elf_program_headers().iter().any(|h| h.p_type(endian) == elf::PT_INTERP);
    let table = file.elf_section_table().dynamic(endian, file.data()).ok().flatten();
    let entries = table.map(|(entries, _)| entries).unwrap_or_default();
    let value =
        |tag| entries.iter().find(|e| e.tag32(endian) == Some(tag)).map(|e| e.d_val(endian));
    value(elf::DT_FLAGS_1).is_some_and(|flags| flags & u64::from(elf::DF_1_PIE) != 0)
        || (interpreted && value(elf::DT_SONAME).is_none())
}

/// The relocations that the loader applies.
pub fn relocations<'a>(file: &File<'a>) -> Result<impl Iterator<Item = Relocation> + use<'a>> {
    let (endian, symbols) = (file.endian(), file.elf_dynamic_symbol_table().section());
    let (mut tables, mut room) = (Vec::new(), file.data().len());
    for section in file.elf_section_table().iter() {
        if let Some((table, link)) = section.rela(endian, file.data()).map_err(damaged)?
            && link == symbols
        {
            room = room
                .checked_sub(size_of_val(table))
                .ok_or_else(|| Error::new("the file is damaged: its relocations overlap"))?;
            tables.push(table);
        }
    }
    Ok(tables.into_iter().flatten().map(move |entry| Relocation {
        address: entry.r_offset.get(endian),
        symbol: entry.r_sym(endian, false) as usize,
        addend: entry.r_addend.get(endian) as u64,
        kind: entry.r_type(endian, false),
    }))
}

pub fn dynamic<'a>(file: &File<'a>) -> Result<Dynamic<'a>> {
    let (endian, sections) = (file.endian(), file.elf_section_table());
    let mut dynamic = Dynamic::default();
    let Some((entries, link)) = sections.dynamic(endian, file.data()).map_err(damaged)? else {
        return Ok(dynamic);
    };
    let strings = sections.strings(endian, file.data(), link).map_err(damaged)?;
    for entry in entries {
        let text = || entry.string(endian, strings).map_err(damaged);
        let has = |flag: u32| entry.d_val(endian) & u64::from(flag) != 0;
        match entry.tag32(endian) {
            Some(elf::DT_NULL) => break,
            Some(elf::DT_NEEDED) => dynamic.needed.push(text()?),
            Some(elf::DT_SONAME) => dynamic.soname = Some(text()?),
            Some(elf::DT_RPATH) => dynamic.rpath = Some(text()?),
            Some(elf::DT_RUNPATH) => dynamic.runpath = Some(text()?),
            Some(elf::DT_SYMBOLIC) => dynamic.symbolic = true,
            Some(elf::DT_FLAGS) => dynamic.symbolic |= has(elf::DF_SYMBOLIC),
            Some(elf::DT_FLAGS_1) => dynamic.no_default_folders = has(elf::DF_1_NODEFLIB),
            _ => {}
        }
    }
    dynamic.symbols = symbols(file)?;
    let copy = match file.elf_header().e_machine.get(endian) {
        elf::EM_AARCH64 => elf::R_AARCH64_COPY,
        _ => elf::R_X86_64_COPY,
    };
    for relocation in relocations(file)?.filter(|relocation| relocation.symbol != 0) {
        let symbol = (dynamic.symbols.get_mut(relocation.symbol))
            .ok_or_else(|| Error::new("a relocation names a symbol that is missing"))?;
        symbol.relocated = true;
        symbol.copied |= relocation.kind == copy;
    }
    read_versions(file, &mut dynamic).map_err(damaged)?;
    Ok(dynamic)
}

fn read_versions<'a>(file: &File<'a>, dynamic: &mut Dynamic<'a>) -> object::Result<()> {
    let (endian, sections, data) = (file.endian(), file.elf_section_table(), file.data());
    dynamic.has_version_table = sections.gnu_versym(endian, data)?.is_some();
    if let Some((mut definitions, link)) = sections.gnu_verdef(endian, data)? {
        let strings = sections.strings(endian, data, link)?;
        while let Some((_, mut names)) = definitions.next()? {
            if let Some(name) = names.next()? {
                dynamic.versions.push(name.name(endian, strings)?);
            }
        }
    }
    if let Some((mut needs, link)) = sections.gnu_verneed(endian, data)? {
        let strings = sections.strings(endian, data, link)?;
        while let Some((need, mut versions)) = needs.next()? {
            let library = need.file(endian, strings)?;
            while let Some(version) = versions.next()? {
                if version.vna_flags.get(endian) & elf::VER_FLG_WEAK == 0 {
                    let version = version.name(endian, strings)?;
                    dynamic.version_needs.push(VersionNeed { library, version });
                }
            }
        }
    }
    Ok(())
}

fn symbols<'a>(file: &File<'a>) -> Result<Vec<Symbol<'a>>> {
    let (endian, sections) = (file.endian(), file.elf_section_table());
    let table = file.elf_dynamic_symbol_table();
    if table.section() == SectionIndex(0) {
        return Ok(Vec::new());
    }
    let start = sections.section(table.section()).map_err(damaged)?.sh_offset(endian) as usize;
    let versions = sections.versions(endian, file.data()).map_err(damaged)?.unwrap_or_default();
    let mut symbols = Vec::with_capacity(table.len());
    for (index, symbol) in table.enumerate() {
        let version_index = versions.version_index(endian, index);
        let version = versions.version(version_index).map_err(damaged)?;
        let visibility = symbol.st_visibility();
        symbols.push(Symbol {
            name: table.symbol_name(endian, symbol).map_err(damaged)?,
            kind: match symbol.st_type() {
                elf::STT_FUNC | elf::STT_GNU_IFUNC => SymbolKind::Function,
                _ => SymbolKind::Data,
            },
            binding: match symbol.st_bind() {
                _ if matches!(visibility, elf::STV_HIDDEN | elf::STV_INTERNAL) => Binding::Local,
                elf::STB_GLOBAL => Binding::Global,
                elf::STB_WEAK => Binding::Weak,
                elf::STB_GNU_UNIQUE => Binding::Unique,
                _ => Binding::Local,
            },
            defined: !symbol.is_undefined(endian),
            protected: visibility == elf::STV_PROTECTED,
            relocated: false,
            copied: false,
            version: version.map(|version| version.name()),
            version_hidden: version_index.is_hidden() && version_index.index() != FIRST_VERSION,
            library: version.and_then(|version| version.file()),
            address: symbol.st_value(endian),
            size: symbol.st_size(endian),
            visibility_offset: start
                + index.0 * size_of::<Sym64<Endianness>>()
                + offset_of!(Sym64<Endianness>, st_other),
        });
    }
    Ok(symbols)
}
