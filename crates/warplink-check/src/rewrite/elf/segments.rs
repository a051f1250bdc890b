//! Cuts whole pages out of a program or library.
//!
//! What follows a cut keeps its address and gets a lower offset, so it needs a `PT_LOAD` of its own.
//! `strip` accepts the table of program headers only where it is, so the table grows in place. The
//! sections in its way move into the bytes that the fatbins have freed.

use std::ops::Range;

use object::read::elf::{Dyn, FileHeader, ProgramHeader, SectionHeader, Sym};
use object::{LittleEndian as Le, elf};

use super::{Area, Elf, Headers, Section, Segment, has_bytes, has_flag};
use crate::rewrite::edits::{self, Edit, Piece};
use crate::rewrite::layout::Layout;

const SMALLEST_PAGE: usize = 4096;
/// patchelf adds program headers of its own. It looks for what is in their way only among the first
/// section headers, where it would find the sections that have moved, so room is left for it.
const SPARE_HEADERS: usize = 8;
/// The tables that only the dynamic section points at, by the type of section and the tag.
const DYNAMIC_TABLES: [(u32, u32); 7] = [
    (elf::SHT_HASH, elf::DT_HASH),
    (elf::SHT_GNU_HASH, elf::DT_GNU_HASH),
    (elf::SHT_DYNSYM, elf::DT_SYMTAB),
    (elf::SHT_STRTAB, elf::DT_STRTAB),
    (elf::SHT_GNU_VERSYM, elf::DT_VERSYM),
    (elf::SHT_GNU_VERNEED, elf::DT_VERNEED),
    (elf::SHT_GNU_VERDEF, elf::DT_VERDEF),
];

/// The bytes of the file that a segment takes.
pub fn extent(segment: &Segment) -> Range<usize> {
    match segment.file_range(Le) {
        (_, 0) => 0..0,
        (start, size) => start as usize..(start + size) as usize,
    }
}

fn is_load(segment: &Segment) -> bool {
    segment.p_type(Le) == elf::PT_LOAD
}

fn contains(outer: &Range<usize>, inner: &Range<usize>) -> bool {
    outer.start <= inner.start && inner.end <= outer.end
}

fn overlap(one: &Range<usize>, other: &Range<usize>) -> bool {
    one.start.max(other.start) < one.end.min(other.end)
}

/// Whether the loader would put each section of an ELF file at the address that its header gives.
pub fn is_mapped_as_described(bytes: &[u8]) -> bool {
    let Some(elf) = Elf::parse(bytes) else { return false };
    let loads: Vec<&Segment> = elf.segments.iter().filter(|one| is_load(one)).collect();
    let distance = |load: &Segment| load.p_vaddr(Le).wrapping_sub(load.p_offset(Le));
    let is_mapped = |section: &Section| {
        loads.iter().any(|load| {
            contains(&extent(load), &super::extent(section))
                && distance(load) == section.sh_addr(Le).wrapping_sub(section.sh_offset(Le))
        })
    };
    let mut loaded =
        elf.sections.iter().filter(|one| has_flag(one, elf::SHF_ALLOC) && has_bytes(one));
    elf.is_object()
        || (loads.is_sorted_by_key(|load| load.p_vaddr(Le))
            && loads.iter().all(|load| distance(load).is_multiple_of(load.p_align(Le).max(1)))
            && loaded.all(is_mapped))
}

/// Decides how much of each area is cut, and changes the headers to suit.
pub(super) fn split<'a>(
    elf: &Elf<'a>,
    areas: &mut [Area<'a>],
    headers: &mut Headers,
    layout: &mut Layout<'a>,
) {
    // An offset and its address must stay equal modulo the alignment of their segment.
    let alignments = elf.segments.iter().filter(|one| is_load(one)).map(|one| one.p_align(Le));
    let page = alignments.fold(SMALLEST_PAGE, |page, one| page.max(one as usize));
    let too_little = format!("the file can only be cut in steps of {} KiB", page >> 10);
    let mut cuttable: Vec<&mut Area<'a>> = Vec::new();
    for area in areas {
        if !is_plainly_loaded(elf, area) {
            layout.note_zeros("the fatbins are in a segment of an unusual kind");
        } else if area.edit.freed() >= page {
            cuttable.push(area);
        } else if area.edit.freed() > 0 {
            layout.note_zeros(&too_little);
        }
    }
    let count = cuttable.iter().filter(|area| next_section(elf, area).is_some()).count();
    if count > 0 {
        let Some(eviction) = Eviction::for_headers(elf, count) else {
            if !reuse_headers(headers, count, layout) {
                return layout.note_zeros("there is no room for another program header");
            }
            return cuttable.into_iter().for_each(|area| cut(elf, area, page, headers));
        };
        let needed = page + eviction.range.len() + eviction.alignment;
        let roomiest = cuttable.iter_mut().max_by_key(|area| area.edit.freed());
        match roomiest {
            _ if eviction.range.is_empty() => {}
            Some(area) if area.edit.freed() >= needed => eviction.apply(elf, area, headers, layout),
            _ => return layout.note_zeros("too little was freed to make up for a program header"),
        }
    }
    cuttable.into_iter().for_each(|area| cut(elf, area, page, headers));
}

/// Whether one segment describes the area, and that is a `PT_LOAD` with all its bytes in the file.
fn is_plainly_loaded(elf: &Elf<'_>, area: &Area<'_>) -> bool {
    let old = &area.edit.old;
    let around: Vec<_> = elf.segments.iter().filter(|one| overlap(&extent(one), old)).collect();
    let sections = elf.sections.iter().filter(|one| overlap(&super::extent(one), old));
    sections.count() == 1
        && matches!(around[..], [one] if is_load(one)
            && contains(&extent(one), old)
            && one.p_filesz(Le) == one.p_memsz(Le))
}

/// The offset of the section that follows the area in its segment.
fn next_section(elf: &Elf<'_>, area: &Area<'_>) -> Option<usize> {
    let mut segments = elf.segments.iter().map(extent);
    let rest = area.edit.old.end..segments.find(|one| contains(one, &area.edit.old))?.end;
    let starts = elf.sections.iter().map(|section| super::extent(section).start);
    starts.filter(|start| rest.contains(start)).min()
}

/// Ends the area's segment after the bytes in use, and starts a new one at the next section.
fn cut(elf: &Elf<'_>, area: &mut Area<'_>, page: usize, headers: &mut Headers) {
    let holds_area = |one: &Segment| is_load(one) && contains(&extent(one), &area.edit.old);
    let Some(index) = headers.segments.iter().position(holds_area) else { return };
    let whole = headers.segments[index];
    let part = |range: Range<usize>| {
        let (mut part, distance) = (whole, (range.start - extent(&whole).start) as u64);
        shift(&mut part, distance, distance);
        part.p_filesz.set(Le, range.len() as u64);
        part.p_memsz.set(Le, range.len() as u64);
        part
    };
    let used = area.edit.old.start + edits::length(&area.edit.new);
    headers.segments[index] = part(extent(&whole).start..used);
    if let Some(next) = next_section(elf, area) {
        headers.segments.insert(index + 1, part(next..extent(&whole).end));
    }
    let size = size_of_val(&headers.segments[..]) as u64;
    for table in headers.segments.iter_mut().filter(|one| one.p_type(Le) == elf::PT_PHDR) {
        table.p_filesz.set(Le, size);
        table.p_memsz.set(Le, size);
    }
    area.cut = area.edit.freed() / page * page;
}

fn shift(segment: &mut Segment, offset: u64, address: u64) {
    segment.p_offset.set(Le, segment.p_offset(Le).wrapping_add(offset));
    segment.p_vaddr.set(Le, segment.p_vaddr(Le).wrapping_add(address));
    segment.p_paddr.set(Le, segment.p_paddr(Le).wrapping_add(address));
}

/// Where the table cannot grow, gives up headers that the loader does without.
fn reuse_headers(headers: &mut Headers, count: usize, layout: &mut Layout<'_>) -> bool {
    let mut segments = headers.segments.clone();
    for _ in 0..count {
        let of_type = |kind| segments.iter().rposition(|one: &Segment| one.p_type(Le) == kind);
        let Some(index) = of_type(elf::PT_NULL).or(of_type(elf::PT_NOTE)) else { return false };
        segments.remove(index);
    }
    let notes = |all: &[Segment]| all.iter().filter(|one| one.p_type(Le) == elf::PT_NOTE).count();
    if notes(&segments) < notes(&headers.segments) {
        let note = "a `PT_NOTE` header was given up, so a core dump may lack the file's build ID";
        layout.notes.insert(note.into());
    }
    headers.segments = segments;
    true
}

/// The sections that make way for a longer table of program headers. They move as one block.
struct Eviction {
    sections: Vec<usize>,
    range: Range<usize>,
    alignment: usize,
}

impl Eviction {
    /// `None` if the table cannot get `count` more headers.
    fn for_headers(elf: &Elf<'_>, count: usize) -> Option<Eviction> {
        let start = elf.header.e_phoff(Le) as usize;
        let table = start..start + size_of_val(elf.segments) + count * size_of::<Segment>();
        let mut loads = elf.segments.iter().filter(|one| is_load(one)).map(extent);
        let load = loads.find(|load| contains(load, &table))?;
        if overlap(&elf.section_headers(), &table) || elf.segments.len() + count >= 0xffff {
            return None;
        }
        let mut later: Vec<(usize, Range<usize>)> =
            elf.sections.iter().map(super::extent).enumerate().collect();
        later.retain(|(_, range)| range.end > start);
        later.sort_by_key(|(_, range)| range.start);

        let wanted = table.end + SPARE_HEADERS * size_of::<Segment>();
        let mut eviction = Eviction { sections: Vec::new(), range: 0..0, alignment: 8 };
        // One `PT_NOTE` may cover several sections, which must then stay together.
        let mut needed = table.end;
        for (index, range) in later {
            if range.start >= wanted.max(needed) {
                break;
            }
            let section = elf.section(index);
            if !can_move(elf, section) || !contains(&load, &range) || range.start < start {
                return (range.start >= needed).then_some(eviction);
            }
            let others = elf.segments.iter().filter(|one| !is_load(one)).map(extent);
            let around = others.filter(|one| overlap(one, &range));
            needed = around.fold(needed, |needed, one| needed.max(one.end));
            let first =
                if eviction.sections.is_empty() { range.start } else { eviction.range.start };
            eviction.range = first..range.end.max(eviction.range.end);
            eviction.alignment = eviction.alignment.max(section.sh_addralign(Le) as usize);
            eviction.sections.push(index);
        }
        Some(eviction)
    }

    /// Puts the sections after the fatbins of `area`, and corrects what points at them.
    fn apply<'a>(
        &self,
        elf: &Elf<'a>,
        area: &mut Area<'a>,
        headers: &mut Headers,
        layout: &mut Layout<'a>,
    ) {
        let end = area.edit.old.start + area.packed;
        let padding = self.range.start.wrapping_sub(end) % self.alignment;
        let block = &elf.bytes[self.range.clone()];
        area.edit.new.extend([Piece::Zeros(padding), Piece::Bytes(block.into())]);
        let offset = (end + padding).wrapping_sub(self.range.start) as u64;
        let new_start = elf.section(area.section).sh_addr(Le) + (area.packed + padding) as u64;
        let address = new_start.wrapping_sub(elf.section(self.sections[0]).sh_addr(Le));
        let shifted = |field: &object::U64<Le>| {
            Edit::overwrite(
                elf.offset_of(field),
                &field.get(Le).wrapping_add(address).to_le_bytes(),
            )
        };
        for &index in &self.sections {
            let section = &mut headers.sections[index];
            layout.edits.extend(dynamic_entry(elf, section).map(|entry| shifted(&entry.d_val)));
            section.sh_offset.set(Le, section.sh_offset(Le).wrapping_add(offset));
            section.sh_addr.set(Le, section.sh_addr(Le).wrapping_add(address));
        }
        for segment in headers.segments.iter_mut().filter(|one| !is_load(one)) {
            if overlap(&extent(segment), &self.range) {
                shift(segment, offset, address);
            }
        }
        let symbols = elf.sections.symbols(Le, elf.bytes, elf::SHT_SYMTAB).unwrap_or_default();
        let moved = symbols.iter().filter(|one| self.sections.contains(&one.st_shndx(Le).into()));
        layout.edits.extend(moved.map(|symbol| shifted(&symbol.st_value)));
    }
}

/// Whether only the headers and the dynamic section say where a section is.
fn can_move(elf: &Elf<'_>, section: &Section) -> bool {
    let is_in_headers = section.sh_type(Le) == elf::SHT_NOTE || elf.name(section) == b".interp";
    matches!(section.sh_addralign(Le), 0 | 1 | 2 | 4 | 8 | 16 | 32 | 64)
        && (is_in_headers || dynamic_entry(elf, section).is_some())
}

fn dynamic_entry<'a>(elf: &Elf<'a>, section: &Section) -> Option<&'a elf::Dyn64<Le>> {
    let (_, tag) = DYNAMIC_TABLES.iter().find(|(kind, _)| *kind == section.sh_type(Le))?;
    let (entries, _) = elf.sections.dynamic(Le, elf.bytes).ok()??;
    entries.iter().find(|one| one.tag32(Le) == Some(*tag) && one.d_val(Le) == section.sh_addr(Le))
}
