//! What each function of an ELF library refers to, on x86-64 and AArch64.
//!
//! Instructions are not decoded in full. A candidate address counts only if it is exactly the start
//! of a function or a slot of the global offset table, which chance bytes seldom are.

use std::collections::HashMap;
use std::ops::Range;

use object::{Object, ObjectSection, ObjectSymbol, SectionKind};

use super::{Dynamic, Host, Machine, SymbolKind, elf};
use crate::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reference {
    /// A function of this file, by its address.
    Function(u64),
    /// A symbol that the loader looks up, by its index.
    Symbol(usize),
    /// A variable that only this file can name.
    PrivateData,
}

pub struct Calls<'a> {
    machine: Machine,
    /// Executable sections with their addresses, and whether each is a procedure linkage table.
    code: Vec<(u64, &'a [u8], bool)>,
    variables: Vec<Range<u64>>,
    /// Sorted.
    starts: Vec<u64>,
    slots: HashMap<u64, usize>,
    /// The functions in `.symtab`; none once the file is stripped.
    pub names: Vec<(u64, &'a [u8])>,
}

impl<'a> Calls<'a> {
    /// `None` for a kind of file or machine whose code cannot be followed.
    pub fn new(host: &Host<'a>, dynamic: &Dynamic<'a>) -> Result<Option<Self>> {
        let (object::File::Elf64(file), Machine::X86_64 | Machine::Aarch64) =
            (&host.file, host.machine)
        else {
            return Ok(None);
        };
        let (mut code, mut variables, mut starts) = (Vec::new(), Vec::new(), Vec::new());
        for section in file.sections() {
            let (name, address) = (section.name_bytes()?, section.address());
            match name {
                b".eh_frame_hdr" => starts.extend(unwind_starts(address, section.data()?)),
                b".data" | b".bss" | b".ldata" | b".lbss" => {
                    // `.data` starts with `__dso_handle`, which is no state.
                    let skip = if name == b".data" { 8 } else { 0 };
                    variables
                        .push(address.saturating_add(skip)..address.saturating_add(section.size()));
                }
                _ if section.kind() == SectionKind::Text => {
                    code.push((address, section.data()?, name.starts_with(b".plt")));
                }
                _ => {}
            }
        }
        let functions =
            file.symbols().filter(|s| s.kind() == object::SymbolKind::Text && s.is_definition());
        let names: Vec<_> =
            functions.filter_map(|s| Some((s.address(), s.name_bytes().ok()?))).collect();
        starts.extend(names.iter().map(|(address, _)| address));
        let exported =
            dynamic.symbols.iter().filter(|s| s.defined && s.kind == SymbolKind::Function);
        starts.extend(exported.map(|symbol| symbol.address));
        starts.sort_unstable();
        starts.dedup();
        let slots = elf::relocations(file)?.filter(|relocation| relocation.symbol != 0);
        let slots = slots.map(|relocation| (relocation.address, relocation.symbol)).collect();
        Ok(Some(Calls { machine: host.machine, code, variables, starts, slots, names }))
    }

    /// From the first function's start to the last one's.
    pub fn span(&self) -> Range<u64> {
        self.starts.first().copied().unwrap_or(0)..self.starts.last().copied().unwrap_or(0)
    }

    /// The code from `address` to the end of its section, and whether that is a linkage table.
    fn code_at(&self, address: u64) -> Option<(&'a [u8], bool)> {
        self.code.iter().find_map(|(start, bytes, is_table)| {
            let rest = bytes.get(usize::try_from(address.checked_sub(*start)?).ok()?..)?;
            (!rest.is_empty()).then_some((rest, *is_table))
        })
    }

    fn targets(&self, address: u64, code: &[u8]) -> Vec<u64> {
        match self.machine {
            Machine::Aarch64 => aarch64_targets(address, code),
            _ => x86_targets(address, code),
        }
    }

    /// What the function that starts at `address` calls or takes the address of.
    pub fn references(&self, address: u64) -> Vec<Reference> {
        let Some((code, _)) = self.code_at(address) else { return Vec::new() };
        let next = self.starts.get(self.starts.partition_point(|start| *start <= address));
        let size = next.map_or(code.len(), |next| code.len().min((next - address) as usize));
        let slot = |target: &u64| self.slots.get(target).copied().map(Reference::Symbol);
        let reference = |target: u64| match self.code_at(target) {
            // An entry of a linkage table does nothing but jump through a slot.
            Some((entry, true)) => {
                self.targets(target, &entry[..entry.len().min(16)]).iter().find_map(slot)
            }
            Some(_) => self.starts.binary_search(&target).ok().map(|_| Reference::Function(target)),
            None if self.variables.iter().any(|range| range.contains(&target)) => {
                Some(Reference::PrivateData)
            }
            None => slot(&target),
        };
        self.targets(address, &code[..size]).into_iter().filter_map(reference).collect()
    }
}

/// The functions in `.eh_frame_hdr`, which outlives stripping, in the encoding that linkers use.
fn unwind_starts(address: u64, header: &[u8]) -> impl Iterator<Item = u64> {
    let table = header.strip_prefix(b"\x01\x1b\x03\x3b").and_then(|rest| rest.get(8..));
    let offsets = table.unwrap_or_default().as_chunks::<4>().0.iter().step_by(2);
    offsets.map(move |offset| address.wrapping_add_signed(i32::from_le_bytes(*offset).into()))
}

fn x86_targets(address: u64, code: &[u8]) -> Vec<u64> {
    let target = |(at, window): (usize, &[u8])| {
        let [before, offset @ ..]: [u8; 5] = window.try_into().ok()?;
        // `call`, `jmp`, or the operand byte of any instruction that is relative to `rip`.
        let relative = matches!(before, 0xe8 | 0xe9) || before & 0xc7 == 0x05;
        let end = address.wrapping_add(at as u64 + 5);
        relative.then(|| end.wrapping_add_signed(i32::from_le_bytes(offset).into()))
    };
    code.windows(5).enumerate().filter_map(target).collect()
}

fn aarch64_targets(address: u64, code: &[u8]) -> Vec<u64> {
    let signed = |value: u32, bits: u32| i64::from((value << (32 - bits)) as i32 >> (32 - bits));
    let (mut targets, mut pages) = (Vec::new(), [None; 32]);
    for (index, word) in code.as_chunks::<4>().0.iter().enumerate() {
        let (word, at) = (u32::from_le_bytes(*word), address.wrapping_add(4 * index as u64));
        let page: Option<u64> = pages[(word >> 5) as usize & 31];
        let immediate = u64::from(word >> 10 & 0xfff);
        if word & 0x7c00_0000 == 0x1400_0000 {
            // `b` and `bl`
            targets.push(at.wrapping_add_signed(signed(word, 26) * 4));
        } else if word & 0x9f00_0000 == 0x9000_0000 {
            // `adrp`, which a later instruction completes
            let count = signed((word >> 5 & 0x7_ffff) << 2 | word >> 29 & 3, 21);
            pages[word as usize & 31] = Some((at & !0xfff).wrapping_add_signed(count << 12));
        } else if word & 0xffc0_0000 == 0x9100_0000 {
            // `add`
            targets.extend(page.map(|page| page.wrapping_add(immediate)));
        } else if word & 0x3b00_0000 == 0x3900_0000 {
            // `ldr` and `str`, whose offset is scaled by the size
            targets.extend(page.map(|page| page.wrapping_add(immediate << (word >> 30))));
        }
    }
    targets
}
