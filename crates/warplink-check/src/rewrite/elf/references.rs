//! What points at each fatbin of an ELF file, which decides whether the fatbin can move.
//!
//! A compiler refers to a fatbin once, from a *wrapper* in `.nvFatBinSegment`: a magic number, a
//! version and a pointer, which the host code hands to the CUDA runtime. A fatbin moves only if it has
//! a wrapper and nothing else is seen to use its address.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;

use object::read::elf::{FileHeader, SectionHeader, Sym, SymbolTable};
use object::{LittleEndian as Le, SymbolIndex, elf};

use super::{Elf, Header, Section, extent, has_flag};
use crate::rewrite::edits::Edit;

const WRAPPERS: &[u8] = b".nvFatBinSegment";
const WRAPPER_MAGIC: [u8; 4] = 0x4662_43b1_u32.to_le_bytes();
/// How many instructions may lie between AArch64's `adrp` and the `add` that completes the address.
const ADRP_REACH: usize = 32;

/// Eight bytes of the file whose value goes down by as much as the fatbin's address.
#[derive(Clone, Copy)]
pub struct Pointer {
    pub offset: usize,
    pub value: u64,
}

#[derive(Clone, Default)]
pub struct References {
    pub pointers: Vec<Pointer>,
    /// Where the symbol table has the fatbin's size.
    pub sizes: Vec<usize>,
    /// Where the pointer of each of its wrappers is, counted from the start of its section.
    wrappers: Vec<usize>,
    is_pinned: bool,
}

impl References {
    pub fn can_move(&self) -> bool {
        !self.wrappers.is_empty() && !self.is_pinned
    }

    /// The references to each of `fatbins`, which are in order. `None` if some table cannot be read.
    pub(super) fn find(elf: &Elf<'_>, fatbins: &[Edit<'_>]) -> Option<Vec<References>> {
        let fatbins: Vec<_> = fatbins.iter().map(|fatbin| fatbin.old.clone()).collect();
        let mut search = Search::new(elf, &fatbins)?;
        search.wrappers()?;
        search.symbols()?;
        if !elf.is_object() {
            search.data();
            search.code();
        }
        Some(search.found)
    }
}

/// For each of the `fatbins` of an ELF file, which wrappers point at it.
pub fn registrations(bytes: &[u8], fatbins: &[Range<usize>]) -> Option<Vec<Vec<usize>>> {
    let elf = Elf::parse(bytes)?;
    let mut search = Search::new(&elf, fatbins)?;
    search.wrappers()?;
    Some(search.found.into_iter().map(|references| references.wrappers).collect())
}

struct Search<'a> {
    elf: &'a Elf<'a>,
    fatbins: &'a [Range<usize>],
    /// In a program or library, the index of the fatbin that starts at each address.
    addresses: BTreeMap<u64, usize>,
    /// The types of relocation that store an address: one from a symbol, and one from the load address.
    absolute: u32,
    relative: u32,
    found: Vec<References>,
}

impl<'a> Search<'a> {
    fn new(elf: &'a Elf<'a>, fatbins: &'a [Range<usize>]) -> Option<Search<'a>> {
        let (absolute, relative) = match elf.header.e_machine(Le) {
            elf::EM_X86_64 => (elf::R_X86_64_64, elf::R_X86_64_RELATIVE),
            elf::EM_AARCH64 => (elf::R_AARCH64_ABS64, elf::R_AARCH64_RELATIVE),
            _ => return None,
        };
        let found = vec![References::default(); fatbins.len()];
        let mut search =
            Search { elf, fatbins, addresses: BTreeMap::new(), absolute, relative, found };
        for section in elf.sections.iter().filter(|section| elf.holds_fatbins(section)) {
            for index in search.fatbins_in(section) {
                let distance = fatbins[index].start - extent(section).start;
                search.addresses.insert(section.sh_addr(Le) + distance as u64, index);
            }
        }
        Some(search)
    }

    fn fatbins_in(&self, section: &Section) -> Range<usize> {
        let range = extent(section);
        let [first, end] =
            [range.start, range.end].map(|at| self.fatbins.partition_point(|one| one.start < at));
        first..end
    }

    /// The fatbin that holds a symbol's value, and whether it starts there.
    fn fatbin_at(&self, section: &Section, value: u64) -> Option<(usize, bool)> {
        let distance =
            value.checked_sub(section.sh_addr(Le)).filter(|d| *d < section.sh_size(Le))?;
        let offset = extent(section).start + distance as usize;
        let index = self.fatbins.partition_point(|one| one.start <= offset).checked_sub(1)?;
        Some((index, self.fatbins[index].start == offset))
    }

    /// The offset within its section of each wrapper's pointer.
    fn slots(&self, section: &Section) -> Vec<usize> {
        if self.elf.name(section) != WRAPPERS {
            return Vec::new();
        }
        let words = self.elf.data(section).as_chunks::<8>().0.windows(2).enumerate();
        let wrappers = words.filter(|(_, pair)| pair[0].starts_with(&WRAPPER_MAGIC));
        wrappers.map(|(index, _)| 8 * (index + 1)).collect()
    }

    fn wrappers(&mut self) -> Option<()> {
        if self.elf.is_object() { self.object_relocations() } else { self.dynamic_relocations() }
    }

    /// In an object, a pointer is a relocation with a symbol and an addend.
    fn object_relocations(&mut self) -> Option<()> {
        let elf = self.elf;
        let symbols = elf.sections.symbols(Le, elf.bytes, elf::SHT_SYMTAB).ok()?;
        for table in elf.sections.iter() {
            if matches!(table.sh_type(Le), elf::SHT_REL | elf::SHT_CREL) {
                return None;
            }
            let Some((relocations, _)) = table.rela(Le, elf.bytes).ok()? else { continue };
            let user = elf.sections.section(table.info_link(Le)).ok()?;
            let slots: HashSet<usize> = self.slots(user).into_iter().collect();
            for relocation in relocations {
                let number = SymbolIndex(relocation.r_sym(Le, false) as usize);
                let Some(home) = self.home(&symbols, number) else { continue };
                let (symbol, addend) = (symbols.symbol(number).ok()?, relocation.r_addend.get(Le));
                let target = self.fatbin_at(home, symbol.st_value(Le).wrapping_add_signed(addend));
                let is_from_section = symbol.st_type() == elf::STT_SECTION;
                let is_plain = relocation.r_type(Le, false) == self.absolute
                    && (is_from_section || addend == 0);
                let slot = relocation.r_offset.get(Le) as usize;
                // Debug info may have the address too.
                let is_loaded = has_flag(user, elf::SHF_ALLOC);
                match target {
                    Some((index, true)) if is_plain && (slots.contains(&slot) || !is_loaded) => {
                        let found = &mut self.found[index];
                        found.wrappers.extend(is_loaded.then_some(slot));
                        if is_from_section {
                            let offset = elf.offset_of(&relocation.r_addend);
                            found.pointers.push(Pointer { offset, value: addend as u64 });
                        }
                    }
                    _ if is_loaded => self.fatbins_in(home).for_each(|index| self.pin(index)),
                    _ => {}
                }
            }
        }
        Some(())
    }

    /// In a program or library, a pointer is in a relocation's addend, or in the wrapper itself, or
    /// in both. It is in the wrapper alone where addresses are fixed, and with `DT_RELR`.
    fn dynamic_relocations(&mut self) -> Option<()> {
        let elf = self.elf;
        let mut slots = BTreeMap::new();
        for section in elf.sections.iter() {
            for slot in self.slots(section) {
                let value = u64::from_le_bytes(*elf.data(section)[slot..].first_chunk()?);
                let stored = Pointer { offset: extent(section).start + slot, value };
                slots.insert(section.sh_addr(Le) + slot as u64, (slot, stored));
            }
        }
        let (mut addends, mut packed) = (HashMap::new(), HashSet::new());
        for table in elf.sections.iter().filter(|table| has_flag(table, elf::SHF_ALLOC)) {
            let relative = table.relr(Le, elf.bytes).ok()?.into_iter().flatten();
            packed.extend(relative.filter(|address| slots.contains_key(address)));
            let Some((relocations, _)) = table.rela(Le, elf.bytes).ok()? else { continue };
            for relocation in relocations {
                let (address, value) = (relocation.r_offset.get(Le), relocation.r_addend.get(Le));
                let addend =
                    Pointer { offset: elf.offset_of(&relocation.r_addend), value: value as u64 };
                let is_relative = relocation.r_type(Le, false) == self.relative;
                if slots.contains_key(&address) {
                    addends.insert(address, is_relative.then_some(addend));
                } else if is_relative {
                    self.pin_around(addend.value);
                }
            }
        }
        let is_fixed = elf.header.e_type(Le) == elf::ET_EXEC;
        for (address, (slot, stored)) in slots {
            let pointers = match addends.get(&address) {
                Some(&Some(addend)) if addend.value == stored.value => vec![addend, stored],
                Some(&Some(addend)) => vec![addend],
                None if is_fixed || packed.contains(&address) => vec![stored],
                _ => continue,
            };
            match self.addresses.get(&pointers[0].value) {
                Some(&index) => {
                    self.found[index].wrappers.push(slot);
                    self.found[index].pointers.extend(pointers);
                }
                None => self.pin_around(pointers[0].value),
            }
        }
        Some(())
    }

    /// The section of fatbins that a symbol is defined in, if any.
    fn home(&self, symbols: &SymbolTable<'a, Header>, index: SymbolIndex) -> Option<&'a Section> {
        let home = symbols.symbol_section(Le, symbols.symbol(index).ok()?, index).ok()??;
        self.elf.sections.section(home).ok().filter(|section| self.elf.holds_fatbins(section))
    }

    /// A local symbol moves with its fatbin. Any other may be used from outside the file.
    fn symbols(&mut self) -> Option<()> {
        let elf = self.elf;
        for kind in [elf::SHT_SYMTAB, elf::SHT_DYNSYM] {
            let symbols = elf.sections.symbols(Le, elf.bytes, kind).ok()?;
            for (number, symbol) in symbols.enumerate() {
                let value = symbol.st_value(Le);
                let home = self.home(&symbols, number);
                let target = home.and_then(|home| self.fatbin_at(home, value));
                let Some((index, is_start)) = target else { continue };
                if symbol.st_type() == elf::STT_SECTION {
                    continue;
                }
                let found = &mut self.found[index];
                found.is_pinned |= !is_start || !symbol.is_local() || kind == elf::SHT_DYNSYM;
                found.pointers.push(Pointer { offset: elf.offset_of(&symbol.st_value), value });
                if symbol.st_size(Le) > 0 {
                    found.sizes.push(elf.offset_of(&symbol.st_size));
                }
            }
        }
        Some(())
    }

    /// Looks for addresses that are stored in data, where no addend shows them.
    fn data(&mut self) {
        let elf = self.elf;
        let is_fixed = elf.header.e_type(Le) == elf::ET_EXEC;
        for section in elf.sections.iter().filter(|one| one.sh_type(Le) == elf::SHT_PROGBITS) {
            let may_hold_addresses = has_flag(section, elf::SHF_WRITE)
                || (is_fixed && has_flag(section, elf::SHF_ALLOC));
            if may_hold_addresses && elf.name(section) != WRAPPERS && !elf.holds_fatbins(section) {
                let skipped = section.sh_addr(Le).wrapping_neg() as usize % 8;
                let words = elf.data(section).get(skipped..).unwrap_or_default().as_chunks().0;
                words.iter().for_each(|word| self.pin_start(u64::from_le_bytes(*word)));
            }
        }
    }

    /// Looks for instructions that take the address of a fatbin, as link-time optimization or a
    /// call of `cuModuleLoadData` leaves them. Bytes that only look like one keep a fatbin in its
    /// place, which does no harm.
    fn code(&mut self) {
        let elf = self.elf;
        for section in elf.sections.iter().filter(|one| has_flag(one, elf::SHF_EXECINSTR)) {
            let (code, address) = (elf.data(section), section.sh_addr(Le));
            if elf.header.e_machine(Le) == elf::EM_AARCH64 {
                self.aarch64_code(code, address);
                continue;
            }
            // `lea fatbin(%rip), %register`
            for at in memchr::memchr_iter(0x8d, code) {
                if let [_, operand, rest @ ..] = &code[at..]
                    && operand & 0xc7 == 0x05
                    && let Some(distance) = rest.first_chunk()
                {
                    let next = address + at as u64 + 6;
                    self.pin_start(next.wrapping_add_signed(i32::from_le_bytes(*distance).into()));
                }
            }
            // `mov $fatbin, %register`, and its kin.
            if elf.header.e_type(Le) == elf::ET_EXEC {
                for word in code.windows(4).filter_map(<[u8]>::first_chunk) {
                    self.pin_start(u32::from_le_bytes(*word).into());
                }
            }
        }
    }

    /// An address is made by `adr`, or by `adrp` for its page and a later `add` to that register.
    fn aarch64_code(&mut self, code: &[u8], address: u64) {
        let words = code.as_chunks::<4>().0;
        for (index, word) in words.iter().map(|word| u32::from_le_bytes(*word)).enumerate() {
            let here = address + 4 * index as u64;
            let distance = i64::from(((word >> 5 << 13 | (word >> 29 & 3) << 11) as i32) >> 11);
            if word & 0x9f00_0000 == 0x1000_0000 {
                self.pin_start(here.wrapping_add_signed(distance));
            } else if word & 0x9f00_0000 == 0x9000_0000 {
                let page = (here & !0xfff).wrapping_add_signed(distance << 12);
                let later = words[index..].iter().take(ADRP_REACH);
                for add in later.map(|word| u32::from_le_bytes(*word)) {
                    if add & 0xffc0_0000 == 0x9100_0000 && add >> 5 & 31 == word & 31 {
                        self.pin_start(page | u64::from(add >> 10 & 0xfff));
                    }
                }
            }
        }
    }

    fn pin(&mut self, index: usize) {
        self.found[index].is_pinned = true;
    }

    fn pin_start(&mut self, address: u64) {
        // Every compiler aligns a fatbin, and this spares most of the look-ups.
        if address.is_multiple_of(4)
            && let Some(&index) = self.addresses.get(&address)
        {
            self.pin(index);
        }
    }

    fn pin_around(&mut self, address: u64) {
        if let Some((start, &index)) = self.addresses.range(..=address).next_back()
            && address - start < self.fatbins[index].len() as u64
        {
            self.pin(index);
        }
    }
}
