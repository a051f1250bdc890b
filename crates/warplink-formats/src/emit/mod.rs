//! Writing host objects, ELF and COFF.

mod code;
mod registration;

use object::write::{Object, SectionId, Symbol, SymbolId, SymbolSection};
use object::{Architecture, BinaryFormat, Endianness, SectionKind, SymbolKind, SymbolScope, elf};

pub use registration::{Registration, registration};

use crate::host::{Machine, System};
use crate::{Error, Result};

/// An object that has `bytes` under the name `symbol`, and their count as `symbol_size`.
pub fn embed(system: System, machine: Machine, symbol: &str, bytes: &[u8]) -> Result<Vec<u8>> {
    let mut writer = Writer::new(system, machine)?;
    // cuobjdump and the profilers look for device code in this section.
    let section = writer.section(".nv_fatbin", SectionKind::ReadOnlyData);
    writer.define(symbol, SymbolScope::Dynamic, section, bytes);
    let constants = writer.object.section_id(object::write::StandardSection::ReadOnlyData);
    let size = (bytes.len() as u64).to_le_bytes();
    writer.define(&format!("{symbol}_size"), SymbolScope::Dynamic, constants, &size);
    writer.finish()
}

struct Writer<'a> {
    object: Object<'a>,
    system: System,
    machine: Machine,
}

impl Writer<'_> {
    fn new(system: System, machine: Machine) -> Result<Self> {
        let (format, architecture) = match (system, machine) {
            (System::Linux, Machine::X86_64) => (BinaryFormat::Elf, Architecture::X86_64),
            (System::Linux, Machine::Aarch64) => (BinaryFormat::Elf, Architecture::Aarch64),
            (System::Windows, Machine::X86_64) => (BinaryFormat::Coff, Architecture::X86_64),
            _ => {
                return Err(Error::new("objects are written for x86-64, and for Linux on AArch64"));
            }
        };
        let object = Object::new(format, architecture, Endianness::Little);
        Ok(Writer { object, system, machine })
    }

    fn section(&mut self, name: &str, kind: SectionKind) -> SectionId {
        self.object.add_section(Vec::new(), name.into(), kind)
    }

    fn symbol(&mut self, name: &str, kind: SymbolKind, scope: SymbolScope) -> SymbolId {
        let (section, flags) = (SymbolSection::Undefined, object::SymbolFlags::None);
        let name = name.into();
        self.object.add_symbol(Symbol {
            name,
            value: 0,
            size: 0,
            kind,
            scope,
            weak: false,
            section,
            flags,
        })
    }

    /// Adds data under a name, and gives the symbol and its offset in the section.
    fn define(
        &mut self,
        name: &str,
        scope: SymbolScope,
        section: SectionId,
        bytes: &[u8],
    ) -> (SymbolId, u64) {
        let symbol = self.symbol(name, SymbolKind::Data, scope);
        (symbol, self.object.add_symbol_data(symbol, section, bytes, 8))
    }

    fn finish(mut self) -> Result<Vec<u8>> {
        if self.system == System::Linux {
            // One object without these costs a program its stack's and its branches' protection.
            self.section(".note.GNU-stack", SectionKind::Other);
            match self.machine {
                Machine::Aarch64 => self.object.add_elf_gnu_property_u32(
                    elf::GNU_PROPERTY_AARCH64_FEATURE_1_AND,
                    elf::GNU_PROPERTY_AARCH64_FEATURE_1_BTI,
                ),
                _ => self.object.add_elf_gnu_property_u32(
                    elf::GNU_PROPERTY_X86_FEATURE_1_AND,
                    elf::GNU_PROPERTY_X86_FEATURE_1_IBT | elf::GNU_PROPERTY_X86_FEATURE_1_SHSTK,
                ),
            }
        }
        self.object.write().map_err(|error| Error::new(error.to_string()))
    }
}
