//! Host programs, libraries and objects, ELF and PE/COFF: the device code in them, and what the
//! dynamic loader sees of them.

mod calls;
mod dynamic;
mod elf;
mod embedded;
mod linking;
mod loader_cache;
mod offload;
mod pe;
mod registration;
mod relocatable;
mod replace;
mod sources;

use std::collections::HashSet;

use object::{Architecture, FileKind, Object, ObjectKind, ObjectSection};

pub use calls::{Calls, Reference};
pub use dynamic::{Binding, Dynamic, Symbol, SymbolKind, VersionNeed};
pub use linking::Linkage;
pub use loader_cache::loader_cache;
pub use relocatable::{HostSymbols, KernelReferences};
pub use replace::CompiledObject;

use crate::fatbin::{self, Fatbin};
use crate::{Error, Result};

/// The start of the name of the function that a device link defines for each relocatable object.
pub const REGISTER_PREFIX: &[u8] = b"__cudaRegisterLinkedBinary";
/// The start of the name of the descriptor of a relocatable object's own fatbin.
pub const WRAPPER_PREFIX: &[u8] = b"__fatbinwrap";

/// How `fatbinary_section.h` starts the descriptor of a fatbin that a device link made.
pub(crate) const LINKED_WRAPPER: [u8; 8] = *b"\xb1\x43\x62\x46\x02\0\0\0";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum System {
    /// ELF
    Linux,
    /// PE and COFF
    Windows,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Machine {
    X86_64,
    Aarch64,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Program,
    Library,
    Object,
}

/// How a fatbin comes to be loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Role {
    /// It is a file of its own.
    Loose,
    /// The CUDA runtime registers it when its file is loaded.
    Registered,
    /// As `Registered`, and it is the result of a device link.
    Linked,
    /// It is input for a device link.
    Relocatable,
    /// It lies among ordinary data, for the program to load itself.
    Embedded,
}

pub struct Host<'a> {
    pub system: System,
    pub machine: Machine,
    pub form: Form,
    bytes: &'a [u8],
    file: object::File<'a>,
}

/// Whether the bytes start as a 64-bit little-endian ELF file for a CPU, or a 64-bit PE file, does.
pub fn is_host(bytes: &[u8]) -> bool {
    let elf = bytes.starts_with(b"\x7fELF\x02\x01") && !crate::cubin::is_cubin(bytes);
    elf || FileKind::parse(bytes) == Ok(FileKind::Pe64)
}

pub fn is_32_bit(bytes: &[u8]) -> bool {
    bytes.starts_with(b"\x7fELF\x01") || FileKind::parse(bytes) == Ok(FileKind::Pe32)
}

/// Whether the bytes may be a 64-bit COFF object, which has no magic number to be sure by.
pub fn may_be_coff(bytes: &[u8]) -> bool {
    let machine = |at: usize| matches!(bytes.get(at..at + 2), Some(b"\x64\x86" | b"\x64\xaa"));
    match FileKind::parse(bytes) {
        Ok(FileKind::Coff) => machine(0),
        Ok(FileKind::CoffBig) => machine(6),
        _ => false,
    }
}

fn damaged(error: object::Error) -> Error {
    Error::new(format!("the file is truncated or damaged: {error}"))
}

/// PE images cut section names to eight bytes.
fn is_named(name: &[u8], full: &str) -> bool {
    name == full.as_bytes() || name == &full.as_bytes()[..8]
}

impl<'a> Host<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let file = object::File::parse(bytes).map_err(damaged)?;
        let machine = match file.architecture() {
            Architecture::X86_64 => Machine::X86_64,
            Architecture::Aarch64 => Machine::Aarch64,
            _ => Machine::Other,
        };
        let (system, program) = match &file {
            object::File::Elf64(elf) => (System::Linux, elf::is_program(elf)),
            object::File::Elf32(_) => return Err(Error::new("CUDA has no 32-bit programs")),
            _ => (System::Windows, false),
        };
        let form = match file.kind() {
            ObjectKind::Dynamic if !program => Form::Library,
            ObjectKind::Dynamic | ObjectKind::Executable => Form::Program,
            _ => Form::Object,
        };
        Ok(Host { system, machine, form, bytes, file })
    }

    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// False once a tool such as sstrip has removed the section headers.
    pub fn has_sections(&self) -> bool {
        self.file.sections().next().is_some()
    }

    fn sections_named(&self, full: &str) -> impl Iterator<Item = object::Section<'a, '_>> {
        let named = move |section: &object::Section<'_, '_>| {
            section.name_bytes().is_ok_and(|name| is_named(name, full))
        };
        self.file.sections().filter(named)
    }

    /// Whether the compiler put device code in the file. Unlike `fatbins` this reads no data.
    pub fn has_device_sections(&self) -> bool {
        self.device_bytes() > 0
    }

    /// Whether the CUDA runtime is linked into the file, going by a string of its own, which
    /// outlives stripping.
    pub fn has_static_runtime(&self) -> bool {
        self.constants().any(|data| memchr::memmem::find(data, b"cudaLaunchKernel\0").is_some())
    }

    /// The size of the sections of device code, which count towards a host link's limit.
    pub fn device_bytes(&self) -> u64 {
        let sections =
            self.sections_named(".nv_fatbin").chain(self.sections_named("__nv_relfatbin"));
        sections.fold(0, |sum, section| sum.saturating_add(section.size()))
    }

    /// Every fatbin, in the order of the file's sections.
    pub fn fatbins(&self) -> Result<Vec<(Role, Fatbin<'a>)>> {
        let embedded = |data| fatbin::scan(data).into_iter().map(|fatbin| (Role::Embedded, fatbin));
        if !self.has_sections() {
            return Ok(embedded(self.bytes).collect());
        }
        let linked = self.linked_fatbins()?;
        let (mut fatbins, mut unread) = (Vec::new(), self.bytes.len());
        for section in self.file.sections() {
            let name = section.name_bytes().map_err(damaged)?;
            let data = section.data().map_err(damaged)?;
            // Sections that cover the same bytes again and again would take without end.
            unread = unread
                .checked_sub(data.len())
                .ok_or_else(|| Error::new("the file is damaged: its sections overlap"))?;
            if is_named(name, "__nv_relfatbin") {
                fatbins.extend(fatbin::sequence(data)?.into_iter().map(|f| (Role::Relocatable, f)));
            } else if is_named(name, ".nv_fatbin") {
                for fatbin in fatbin::sequence(data)? {
                    let offset = fatbin.bytes.as_ptr().addr() - data.as_ptr().addr();
                    let is_linked = match self.form {
                        Form::Object => !linked.is_empty(),
                        _ => linked.contains(&section.address().wrapping_add(offset as u64)),
                    };
                    fatbins.push((if is_linked { Role::Linked } else { Role::Registered }, fatbin));
                }
            } else if embedded::is_data(&section) {
                fatbins.extend(embedded(data));
            }
        }
        Ok(fatbins)
    }

    /// The addresses of the fatbins that device links made.
    fn linked_fatbins(&self) -> Result<HashSet<u64>> {
        let mut pointers = std::collections::HashMap::new();
        for section in self.sections_named(".nvFatBinSegment") {
            let words = section.data().map_err(damaged)?.as_chunks::<8>().0;
            for (index, pair) in words.windows(2).enumerate() {
                if pair[0] == LINKED_WRAPPER {
                    let address = section.address().wrapping_add(8 * (index as u64 + 1));
                    pointers.insert(address, u64::from_le_bytes(pair[1]));
                }
            }
        }
        // Some linkers leave the pointer zero and keep its value in the relocation alone.
        if let object::File::Elf64(elf) = &self.file
            && self.form != Form::Object
            && pointers.values().any(|value| *value == 0)
        {
            for relocation in elf::relocations(elf)? {
                pointers.entry(relocation.address).and_modify(|value| *value = relocation.addend);
            }
        }
        Ok(pointers.into_values().collect())
    }

    /// The identifiers of the relocatable objects that device links in this file took in, once
    /// for each link.
    pub fn linked_modules(&self) -> Vec<&'a [u8]> {
        let sections =
            self.sections_named("__nv_module_id").filter_map(|section| section.data().ok());
        let strings = sections.flat_map(|data| data.split(|byte| *byte == 0));
        strings.filter_map(|text| text.strip_prefix(b"def ")).collect()
    }

    /// What the dynamic loader reads. Empty for an object and a static program.
    pub fn dynamic(&self) -> Result<Dynamic<'a>> {
        match &self.file {
            object::File::Elf64(elf) => elf::dynamic(elf),
            object::File::Pe64(pe) => pe::dynamic(pe),
            _ => Ok(Dynamic::default()),
        }
    }

    /// The bytes of a symbol that the file defines.
    pub fn contents(&self, symbol: &Symbol<'_>) -> Option<&'a [u8]> {
        let mut sections = self.file.sections();
        sections.find_map(|section| section.data_range(symbol.address, symbol.size).ok().flatten())
    }
}
