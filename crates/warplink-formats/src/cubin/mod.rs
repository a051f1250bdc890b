//! Cubins: ELF files of machine code for one GPU architecture, as CUDA 11 to 13 write them.
//!
//! NVIDIA does not document the format. The tests compare what is read here with cuobjdump.

mod file;
mod frames;

use foldhash::HashMap;
use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, SectionHeader, SectionTable, Sym, SymbolTable};
use object::{LittleEndian as Le, SymbolIndex};
use warplink_target::{Arch, ArchSuffix, Version};

pub use file::{Attribute, File, Relocation, Section, attributes, relocations};

use crate::{Error, Result};

pub(crate) type Header = FileHeader64<Le>;

const EM_CUDA: u16 = 190;
/// The bit of `st_other` that marks a function as a kernel.
pub(crate) const STO_ENTRY: u8 = 0x10;
/// What a relocatable cubin has in place of `STT_OBJECT`.
pub(crate) const STT_CUDA_OBJECT: u8 = 13;
/// From this ELF ABI version on, `e_flags` is laid out differently.
const SECOND_ABI: u8 = 8;

const COMPAT_ARCH_SPECIFIC: u8 = 0x09;

/// Whether the bytes start as a cubin does.
pub fn is_cubin(bytes: &[u8]) -> bool {
    bytes.starts_with(&elf::ELFMAG) && bytes.get(18..20) == Some(&EM_CUDA.to_le_bytes())
}

/// A kernel and what one launch of it takes. Sizes are in bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Kernel<'a> {
    pub name: &'a str,
    pub registers: u32,
    /// For each thread; `None` where recursion leaves it unbounded.
    pub stack: Option<u32>,
    /// Static shared memory, with what the system reserves.
    pub shared: u64,
    /// The kernel's own constant banks, which hold its parameters.
    pub constant: u64,
    pub code: u64,
}

pub struct Cubin<'a> {
    pub arch: Arch,
    /// Whether it still needs a device link.
    pub relocatable: bool,
    /// The CUDA release that wrote it.
    pub toolkit: Option<Version>,
    pub(crate) abi_version: u8,
    pub(crate) bytes: &'a [u8],
    pub(crate) sections: SectionTable<'a, Header>,
    pub(crate) symbols: SymbolTable<'a, Header>,
}

impl<'a> Cubin<'a> {
    /// Reads the headers, and makes sure that no section is cut short.
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        if !is_cubin(bytes) {
            return Err(Error::new("this is not a cubin"));
        }
        let cut = |error| Error::new(format!("the cubin is truncated or damaged: {error}"));
        let header = Header::parse(bytes).map_err(cut)?;
        header.program_headers(Le, bytes).map_err(cut)?;
        let sections = header.sections(Le, bytes).map_err(cut)?;
        let symbols = sections.symbols(Le, bytes, elf::SHT_SYMTAB).map_err(cut)?;
        // NVIDIA's own section types include some that, like `SHT_NOBITS`, take no room.
        for section in sections.iter().filter(|section| section.sh_type(Le) < elf::SHT_LOPROC) {
            section.data(Le, bytes).map_err(cut)?;
        }
        let mut cubin = Cubin {
            arch: Arch::SM_75,
            relocatable: header.e_type(Le) == elf::ET_REL,
            toolkit: None,
            abi_version: header.e_ident.abi_version,
            bytes,
            sections,
            symbols,
        };
        (cubin.arch, cubin.toolkit) = cubin.target(header);
        Ok(cubin)
    }

    fn target(&self, header: &Header) -> (Arch, Option<Version>) {
        let flags = header.e_flags(Le);
        if self.abi_version < SECOND_ABI {
            let suffix = if flags & 0x800 == 0 { ArchSuffix::None } else { ArchSuffix::Specific };
            let release = Some(header.e_version(Le)).filter(|release| *release >= 10);
            return (
                Arch::new(flags & 0xff, suffix),
                release.map(|r| Version::new(r / 10, r % 10)),
            );
        }
        let number = (flags >> 8) & 0xff;
        let tools = String::from_utf8_lossy(self.section(".note.nv.tkinfo"));
        let specific = attributes(self.section(".nv.compat"))
            .any(|record| record.name == COMPAT_ARCH_SPECIFIC && record.value.first() == Some(&1));
        // Only the recorded command line tells `sm_100f` from `sm_100`; the two load alike.
        let suffix = if specific || flags & 0x8 != 0 {
            ArchSuffix::Specific
        } else if tools.contains(&format!("sm_{number}f")) {
            ArchSuffix::Family
        } else {
            ArchSuffix::None
        };
        let releases = tools.split("release ").skip(1);
        let toolkit = releases.filter_map(|rest| rest.split(',').next()?.parse().ok()).max();
        (Arch::new(number, suffix), toolkit)
    }

    /// The number of the virtual architecture that the source was compiled for: `__CUDA_ARCH__ / 10`.
    pub fn source_arch(&self) -> u32 {
        let note = [".note.nv.cuinfo", ".note.nv.cuver"].map(|name| self.section(name).get(26));
        let number =
            if self.abi_version < SECOND_ABI { self.bytes.get(50) } else { note[0].or(note[1]) };
        number.map_or(self.arch.number(), |number| u32::from(*number))
    }

    pub(crate) fn section(&self, name: &str) -> &'a [u8] {
        let found = self.sections.section_by_name(Le, name.as_bytes());
        found.and_then(|(_, section)| section.data(Le, self.bytes).ok()).unwrap_or_default()
    }

    /// The compatibility record that a fatbin repeats in its own header. Only cubins that the
    /// driver can finalize again, which ptxas writes from sm_100 on, have it repeated.
    pub(crate) fn finalizer_record(&self) -> Option<&'a [u8]> {
        let mut names = self.sections.iter().filter_map(|s| self.sections.section_name(Le, s).ok());
        names.any(|name| name.starts_with(b".nv.merc.")).then(|| self.section(".nv.compat"))
    }

    fn named(
        &self,
        wanted: fn(&elf::Sym64<Le>) -> bool,
    ) -> impl Iterator<Item = Result<(SymbolIndex, &'a str)>> {
        self.symbols.enumerate().filter(move |(_, symbol)| wanted(symbol)).map(|(index, symbol)| {
            let name = self.symbols.symbol_name(Le, symbol).ok().map(str::from_utf8);
            let name = name.and_then(|name| name.ok());
            Ok((index, name.ok_or_else(|| Error::new("the cubin has a damaged symbol name"))?))
        })
    }

    fn names(&self, wanted: fn(&elf::Sym64<Le>) -> bool) -> Result<Vec<&'a str>> {
        self.named(wanted).map(|symbol| Ok(symbol?.1)).collect()
    }

    /// The kernels that the cubin defines, in its own order.
    pub fn kernel_names(&self) -> Result<Vec<&'a str>> {
        self.names(is_kernel)
    }

    /// The `__device__`, `__constant__` and `__managed__` variables that it defines, among a few
    /// of the compiler's own.
    pub fn variable_names(&self) -> Result<Vec<&'a str>> {
        self.names(|symbol| {
            matches!(symbol.st_type(), elf::STT_OBJECT | STT_CUDA_OBJECT)
                && !symbol.is_undefined(Le)
        })
    }

    /// The kernels with their resources.
    pub fn kernels(&self) -> Result<Vec<Kernel<'a>>> {
        let mut info = HashMap::default();
        for attribute in attributes(self.section(".nv.info")) {
            if let [symbol, value] = attribute.words() {
                info.insert((attribute.name, symbol.get() as usize), value.get());
            }
        }
        let mut memory: HashMap<&[u8], (u64, u64)> = HashMap::default();
        for section in self.sections.iter() {
            let (name, size) = (self.sections.section_name(Le, section)?, section.sh_size(Le));
            if let Some(owner) = name.strip_prefix(b".nv.shared.") {
                memory.entry(owner).or_default().0 = size;
            } else if let Some(bank) = name.strip_prefix(b".nv.constant")
                && let Some(dot) = memchr::memchr(b'.', bank)
            {
                let constant = &mut memory.entry(&bank[dot + 1..]).or_default().1;
                *constant = constant.saturating_add(size);
            }
        }
        // ptxas leaves the callees out of a kernel's stack when it finds a cycle among them, and
        // says nothing. Only the private copies of functions, named `$kernel$function`, can be in one.
        let is_private =
            |symbol: &elf::Sym64<Le>| symbol.st_type() == elf::STT_FUNC && symbol.is_local();
        let frames = if self.symbols.iter().any(is_private) {
            frames::read(self)
        } else {
            HashMap::default()
        };
        let omits_callees = |name: &str, index: SymbolIndex, stack: u32| {
            frames.get(&index.0).is_some_and(|frames| {
                frames.largest_callee > 0
                    && frames.own == u64::from(stack)
                    && attributes(self.section(&format!(".nv.info.{name}")))
                        .any(|attribute| attribute.name == Attribute::CALL_STACK)
            })
        };
        let kernel = |found: Result<(SymbolIndex, &'a str)>| {
            let (index, name) = found?;
            let symbol = self.symbols.symbol(index)?;
            let text = self.symbols.symbol_section(Le, symbol, index)?;
            let text = text.map(|text| self.sections.section(text)).transpose()?;
            let value = |attribute| info.get(&(attribute, index.0)).copied();
            let (shared, constant) = memory.get(name.as_bytes()).copied().unwrap_or_default();
            let stack =
                value(Attribute::MIN_STACK_SIZE).or(value(Attribute::FRAME_SIZE)).unwrap_or(0);
            Ok(Kernel {
                name,
                // Old cubins keep the count only in the top byte of the code section's `sh_info`.
                registers: value(Attribute::REGISTERS)
                    .or(text.map(|t| t.sh_info(Le) >> 24))
                    .unwrap_or(0),
                stack: (stack != u32::MAX && !omits_callees(name, index, stack)).then_some(stack),
                shared,
                constant,
                code: text.map_or(0, |text| text.sh_size(Le)),
            })
        };
        self.named(is_kernel).map(kernel).collect()
    }
}

/// What the start of a cubin suggests, so that the rest need not be decompressed. It rests on the
/// order in which NVIDIA's tools write sections, so it can confirm a guess but not replace a parse.
#[derive(Default)]
pub struct Preview {
    searched: usize,
}

impl Preview {
    /// Both string tables start with these names. The first follows the ELF header, and holds the
    /// names of the sections.
    const TABLE_START: &[u8] = b"\0.shstrtab\0.strtab\0";
    const FIRST_TABLE: usize = size_of::<Header>();

    /// Whether `start`, which only grows from call to call, holds all the sections' names.
    pub fn is_complete(&mut self, start: &[u8]) -> bool {
        let from = self.searched.max(Self::FIRST_TABLE + 1);
        let found = memchr::memmem::find(start.get(from..).unwrap_or_default(), Self::TABLE_START);
        self.searched =
            found.map_or(start.len().saturating_sub(Self::TABLE_START.len()), |at| from + at);
        found.is_some()
    }

    /// The owners of parameter banks, which are the kernels.
    pub fn kernel_names<'a>(&self, start: &'a [u8]) -> Option<Vec<&'a str>> {
        const BANK: &[u8] = b"\0.nv.constant0.";
        let table = start
            .get(Self::FIRST_TABLE..=self.searched)
            .filter(|t| t.starts_with(Self::TABLE_START))?;
        let name = |at: usize| {
            std::ffi::CStr::from_bytes_until_nul(&table[at + BANK.len()..]).ok()?.to_str().ok()
        };
        memchr::memmem::find_iter(table, BANK).map(name).collect()
    }

    /// The part of the header that is equal in cubins of one kind from one tool.
    pub fn signature(start: &[u8]) -> Option<[u8; 24]> {
        start.first_chunk().copied()
    }
}

fn is_kernel(symbol: &elf::Sym64<Le>) -> bool {
    symbol.st_type() == elf::STT_FUNC
        && symbol.st_other() & STO_ENTRY != 0
        && !symbol.is_undefined(Le)
}
