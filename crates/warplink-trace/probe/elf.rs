//! As much of 64-bit ELF as the probe needs. Bytes out of range read as zeros.

use core::ops::Range;

pub const SYMTAB: usize = 2;
pub const RELA: usize = 4;
pub const DYNSYM: usize = 11;

pub const LOAD: usize = 1;
pub const DYNAMIC: usize = 2;
pub const TLS: usize = 7;

/// A little-endian number of `N` bytes.
#[inline(always)]
pub fn number<const N: usize>(bytes: &[u8], at: usize) -> usize {
    let mut word = [0; 8];
    if let Some(field) = bytes.get(at..).and_then(<[u8]>::first_chunk::<N>) {
        word[..N].copy_from_slice(field);
    }
    usize::from_le_bytes(word)
}

fn part(bytes: &[u8], start: usize, size: usize) -> &[u8] {
    bytes.get(start..).and_then(|rest| rest.get(..size)).unwrap_or_default()
}

#[derive(Clone, Copy)]
pub struct Elf<'a>(&'a [u8]);

pub struct Segment {
    pub kind: usize,
    pub writable: bool,
    pub executable: bool,
    pub addresses: Range<usize>,
}

#[derive(Clone, Copy)]
pub struct Section<'a> {
    name: usize,
    pub kind: usize,
    pub address: usize,
    pub bytes: &'a [u8],
    link: usize,
}

impl<'a> Elf<'a> {
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        bytes.starts_with(b"\x7fELF\x02\x01").then_some(Elf(bytes))
    }

    pub fn segments(self) -> impl Iterator<Item = Segment> + 'a {
        let table = part(self.0, number::<8>(self.0, 32), 56 * number::<2>(self.0, 56));
        table.chunks_exact(56).map(|entry| {
            let (flags, start) = (number::<4>(entry, 4), number::<8>(entry, 16));
            Segment {
                kind: number::<4>(entry, 0),
                writable: flags & 2 != 0,
                executable: flags & 1 != 0,
                addresses: start..start.saturating_add(number::<8>(entry, 40)),
            }
        })
    }

    /// The loaded segment that holds all of a range.
    pub fn segment_of(self, start: usize, size: usize) -> Option<Segment> {
        let end = start.checked_add(size)?;
        self.segments()
            .find(|s| s.kind == LOAD && s.addresses.start <= start && end <= s.addresses.end)
    }

    pub fn sections(self) -> impl Iterator<Item = Section<'a>> {
        let table = part(self.0, number::<8>(self.0, 40), 64 * number::<2>(self.0, 60));
        table.chunks_exact(64).map(move |entry| Section {
            name: number::<4>(entry, 0),
            kind: number::<4>(entry, 4),
            address: number::<8>(entry, 16),
            bytes: part(self.0, number::<8>(entry, 24), number::<8>(entry, 32)),
            link: number::<4>(entry, 40),
        })
    }

    pub fn has_section(self, name: &[u8]) -> bool {
        let names = self.sections().nth(number::<2>(self.0, 62)).map_or(&[][..], |s| s.bytes);
        self.sections().any(|section| until_zero(from(names, section.name)) == name)
    }

    /// A symbol table and its strings.
    pub fn table(self, kind: usize) -> Option<[Section<'a>; 2]> {
        let table = self.sections().find(|section| section.kind == kind)?;
        Some([table, self.sections().nth(table.link)?])
    }

    pub fn symbols(self, kind: usize) -> Symbols<'a> {
        let [table, strings] = self.table(kind).map_or([&[][..]; 2], |pair| pair.map(|s| s.bytes));
        Symbols { table, strings }
    }
}

fn from(bytes: &[u8], start: usize) -> &[u8] {
    bytes.get(start..).unwrap_or_default()
}

fn until_zero(bytes: &[u8]) -> &[u8] {
    bytes.split(|byte| *byte == 0).next().unwrap_or_default()
}

#[derive(Clone, Copy, Default)]
pub struct Symbols<'a> {
    pub table: &'a [u8],
    pub strings: &'a [u8],
}

impl<'a> Symbols<'a> {
    pub fn get(self, index: usize) -> Symbol<'a> {
        Symbol { entry: part(self.table, index.saturating_mul(24), 24), strings: self.strings }
    }

    pub fn iter(self) -> impl Iterator<Item = Symbol<'a>> {
        self.table.chunks_exact(24).map(move |entry| Symbol { entry, strings: self.strings })
    }
}

#[derive(Clone, Copy)]
pub struct Symbol<'a> {
    entry: &'a [u8],
    strings: &'a [u8],
}

impl<'a> Symbol<'a> {
    /// The name and all that follows it, which is enough to see how it starts.
    pub fn start(self) -> &'a [u8] {
        from(self.strings, number::<4>(self.entry, 0))
    }

    pub fn name(self) -> &'a [u8] {
        until_zero(self.start())
    }

    pub fn is_named(self, name: &[u8]) -> bool {
        self.start().strip_prefix(name).is_some_and(|rest| rest.first() == Some(&0))
    }

    pub fn is_defined(self) -> bool {
        number::<2>(self.entry, 6) != 0
    }

    pub fn is_defined_function(self) -> bool {
        number::<1>(self.entry, 4) & 15 == 2 && self.is_defined()
    }

    /// In a cubin: `STO_CUDA_ENTRY`.
    pub fn is_kernel(self) -> bool {
        self.is_defined_function() && number::<1>(self.entry, 5) & 0x10 != 0
    }

    pub fn address(self) -> usize {
        number::<8>(self.entry, 8)
    }

    pub fn size(self) -> usize {
        number::<8>(self.entry, 16)
    }
}
