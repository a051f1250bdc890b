//! A cubin as its headers and sections, which can be changed and written again.

use std::borrow::Cow;

use object::elf::{self, ProgramHeader64, Rel64, Rela64, SectionHeader64};
use object::read::elf::{FileHeader, SectionHeader};
use object::{LittleEndian as Le, bytes_of, bytes_of_slice, slice_from_all_bytes};
use zerocopy::FromBytes;
use zerocopy::little_endian::U32;

use super::{Cubin, Header};
use crate::{Error, Result};

pub struct File<'a> {
    pub header: Header,
    pub sections: Vec<Section<'a>>,
    pub segments: Vec<ProgramHeader64<Le>>,
}

#[derive(Clone)]
pub struct Section<'a> {
    pub name: &'a [u8],
    pub header: SectionHeader64<Le>,
    /// Empty for memory that has no initial content.
    pub data: Cow<'a, [u8]>,
}

/// The types of the sections that take no room in the file: ELF's own, and NVIDIA's for global, local
/// and shared memory in relocatable code and for reserved shared memory.
const WITHOUT_DATA: [u32; 5] = [
    elf::SHT_NOBITS,
    elf::SHT_LOPROC + 7,
    elf::SHT_LOPROC + 9,
    elf::SHT_LOPROC + 10,
    elf::SHT_LOPROC + 21,
];

impl Section<'_> {
    pub fn has_data(header: &SectionHeader64<Le>) -> bool {
        !WITHOUT_DATA.contains(&header.sh_type(Le))
    }

    /// The entries, if this is known to be a table of relocations. NVIDIA has section types of its own
    /// for some, so the size of an entry says which form they have.
    pub fn relocations(&self) -> Result<Vec<Relocation>> {
        let cut = |()| Error::new("the cubin has a damaged table of relocations");
        if has_addends(&self.header) {
            let entries = slice_from_all_bytes::<Rela64<Le>>(&self.data).map_err(cut)?;
            Ok(entries.iter().map(|entry| Relocation::of(*entry)).collect())
        } else {
            let entries = slice_from_all_bytes::<Rel64<Le>>(&self.data).map_err(cut)?;
            Ok(entries.iter().map(|entry| Relocation::of((*entry).into())).collect())
        }
    }
}

impl<'a> File<'a> {
    pub fn of(cubin: &Cubin<'a>) -> Result<Self> {
        let header = Header::parse(cubin.bytes)?;
        let section = |header: &SectionHeader64<Le>| {
            let data = if Section::has_data(header) { header.data(Le, cubin.bytes)? } else { &[] };
            Ok(Section {
                name: cubin.sections.section_name(Le, header)?,
                header: *header,
                data: data.into(),
            })
        };
        let sections = cubin.sections.iter().map(section).collect::<Result<_>>()?;
        Ok(File {
            header: *header,
            sections,
            segments: header.program_headers(Le, cubin.bytes)?.into(),
        })
    }

    /// Puts each part where its header says that it is.
    pub fn write(&self) -> Vec<u8> {
        let headers: Vec<_> = self.sections.iter().map(|section| section.header).collect();
        let tables = [
            (0, bytes_of(&self.header)),
            (self.header.e_shoff(Le), bytes_of_slice(&headers)),
            (self.header.e_phoff(Le), bytes_of_slice(&self.segments)),
        ];
        let contents =
            self.sections.iter().map(|section| (section.header.sh_offset(Le), &*section.data));
        let mut bytes = Vec::new();
        for (offset, part) in contents.chain(tables).filter(|(_, part)| !part.is_empty()) {
            bytes.resize(bytes.len().max(offset as usize + part.len()), 0);
            bytes[offset as usize..][..part.len()].copy_from_slice(part);
        }
        bytes
    }
}

/// A record of a `.nv.info` or `.nv.compat` section.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Attribute<'a> {
    /// In the format `SIZED` a length comes before the value. In the others the value has two bytes.
    pub format: u8,
    pub name: u8,
    pub value: &'a [u8],
}

impl<'a> Attribute<'a> {
    pub const SIZED: u8 = 4;
    pub const FRAME_SIZE: u8 = 0x11;
    pub const MIN_STACK_SIZE: u8 = 0x12;
    pub const PARAMETER: u8 = 0x17;
    pub const EXIT_OFFSETS: u8 = 0x1c;
    /// A kernel's own section has this if the kernel calls a function or branches.
    pub const CALL_STACK: u8 = 0x1e;
    pub const REGISTERS: u8 = 0x2f;
    /// The form that ptxas uses once the parameters take more than 4 KiB.
    pub const LARGE_PARAMETER: u8 = 0x45;

    pub fn words(&self) -> &'a [U32] {
        <[U32]>::ref_from_bytes(self.value).unwrap_or_default()
    }

    /// How many bytes it takes in its section.
    pub fn size(&self) -> usize {
        self.value.len() + if self.format == Self::SIZED { 4 } else { 2 }
    }

    pub fn write(&self, section: &mut Vec<u8>) {
        section.extend([self.format, self.name]);
        if self.format == Self::SIZED {
            section.extend((self.value.len() as u16).to_le_bytes());
        }
        section.extend(self.value);
    }
}

pub fn attributes(mut bytes: &[u8]) -> impl Iterator<Item = Attribute<'_>> {
    std::iter::from_fn(move || {
        let (head @ &[format, name, low, high], rest) = bytes.split_first_chunk()?;
        let value;
        (value, bytes) = match format {
            Attribute::SIZED => rest.split_at_checked(u16::from_le_bytes([low, high]).into())?,
            _ => (&head[2..], rest),
        };
        Some(Attribute { format, name, value })
    })
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Relocation {
    pub offset: u64,
    pub kind: u32,
    pub symbol: usize,
    /// Zero in a table that has none. The addend is then at the place that is relocated.
    pub addend: i64,
}

fn has_addends(table: &SectionHeader64<Le>) -> bool {
    table.sh_entsize(Le) == size_of::<Rela64<Le>>() as u64
}

impl Relocation {
    fn of(entry: Rela64<Le>) -> Relocation {
        Relocation {
            offset: entry.r_offset.get(Le),
            kind: entry.r_type(Le, false),
            symbol: entry.r_sym(Le, false) as usize,
            addend: entry.r_addend.get(Le),
        }
    }

    /// Appends it to the bytes of a table that has this header.
    pub fn write(&self, table: &SectionHeader64<Le>, bytes: &mut Vec<u8>) {
        bytes.extend(self.offset.to_le_bytes());
        bytes.extend(bytes_of(&Rel64::r_info(Le, self.symbol as u32, self.kind)));
        if has_addends(table) {
            bytes.extend(self.addend.to_le_bytes());
        }
    }
}

/// The entries of a table of relocations. Any other section has none.
pub fn relocations(cubin: &Cubin<'_>, section: &SectionHeader64<Le>) -> Result<Vec<Relocation>> {
    let plain = section.rel(Le, cubin.bytes)?.into_iter().flat_map(|table| table.0);
    let full = section.rela(Le, cubin.bytes)?.into_iter().flat_map(|table| table.0);
    let all = plain.map(|entry| Rela64::from(*entry)).chain(full.copied());
    Ok(all.map(Relocation::of).collect())
}
