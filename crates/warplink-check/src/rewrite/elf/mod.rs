//! Makes an ELF file shorter.
//!
//! The fatbins of a section are packed together at its start, and what points at them is corrected.
//! The section's tail is then cut out of the file. No address changes but those of the fatbins, so
//! the host code stays as it is.

mod references;
mod segments;

use std::ops::Range;

use object::elf::{self, FileHeader64, ProgramHeader64, SectionHeader64};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader, SectionTable};
use object::{LittleEndian as Le, bytes_of, bytes_of_slice};

pub use references::registrations;
use references::{Pointer, References};
pub use segments::is_mapped_as_described;

use super::edits::{self, Edit, Piece};
use super::layout::Layout;
use crate::input::range_in;

type Header = FileHeader64<Le>;
type Section = SectionHeader64<Le>;
type Segment = ProgramHeader64<Le>;

/// A file whose sections and segments all lie within its bytes.
struct Elf<'a> {
    bytes: &'a [u8],
    header: &'a Header,
    sections: SectionTable<'a, Header>,
    segments: &'a [Segment],
}

impl<'a> Elf<'a> {
    fn parse(bytes: &'a [u8]) -> Option<Elf<'a>> {
        let header = Header::parse(bytes).ok()?;
        let sections = header.sections(Le, bytes).ok()?;
        let segments = header.program_headers(Le, bytes).ok()?;
        let is_within = |offset: u64, size: u64, address: u64| {
            offset.checked_add(size).is_some_and(|end| end <= bytes.len() as u64)
                && address < 1 << 62
        };
        let is_whole = sections
            .iter()
            .filter(|one| has_bytes(one))
            .all(|one| is_within(one.sh_offset(Le), one.sh_size(Le), one.sh_addr(Le)))
            && segments
                .iter()
                .filter(|one| one.p_filesz(Le) > 0)
                .all(|one| is_within(one.p_offset(Le), one.p_filesz(Le), one.p_vaddr(Le)));
        (is_whole && !sections.is_empty()).then_some(Elf { bytes, header, sections, segments })
    }

    fn is_object(&self) -> bool {
        self.header.e_type(Le) == elf::ET_REL
    }

    fn section(&self, index: usize) -> &'a Section {
        &self.sections.iter().as_slice()[index]
    }

    fn name(&self, section: &Section) -> &'a [u8] {
        self.sections.section_name(Le, section).unwrap_or_default()
    }

    /// Whether a section is one of those in which compilers put fatbins, and nothing else.
    fn holds_fatbins(&self, section: &Section) -> bool {
        matches!(self.name(section), b".nv_fatbin" | b"__nv_relfatbin")
    }

    fn data(&self, section: &Section) -> &'a [u8] {
        self.bytes.get(extent(section)).unwrap_or_default()
    }

    /// Where a header, or a field of one, lies in the file.
    fn offset_of(&self, part: &impl object::Pod) -> usize {
        range_in(self.bytes, bytes_of(part)).start
    }

    fn section_headers(&self) -> Range<usize> {
        range_in(self.bytes, bytes_of_slice(self.sections.iter().as_slice()))
    }

    /// Whether something follows the ELF file proper, as in a program that unpacks itself. Such
    /// data may be found by its offset.
    fn has_appendix(&self) -> bool {
        let ends = self.sections.iter().map(|section| extent(section).end);
        let ends = ends.chain(self.segments.iter().map(|one| segments::extent(one).end));
        let end = ends.fold(self.section_headers().end, usize::max);
        self.bytes[end..].iter().any(|byte| *byte != 0)
    }
}

fn has_bytes(section: &Section) -> bool {
    !matches!(section.sh_type(Le), elf::SHT_NULL | elf::SHT_NOBITS) && section.sh_size(Le) > 0
}

fn has_flag(section: &Section, flag: u32) -> bool {
    section.sh_flags(Le) & u64::from(flag) != 0
}

/// The bytes of the file that a section takes.
fn extent(section: &Section) -> Range<usize> {
    if !has_bytes(section) {
        return 0..0;
    }
    let start = section.sh_offset(Le) as usize;
    start..start + section.sh_size(Le) as usize
}

/// A section that holds nothing but fatbins.
struct Area<'a> {
    section: usize,
    /// What takes the section's place. It starts out as the packed fatbins.
    edit: Edit<'a>,
    /// The size of the packed fatbins.
    packed: usize,
    /// How many bytes at the section's end are cut out of the file.
    cut: usize,
}

/// The headers of the new file. Until `finish`, their offsets are those of the old file.
struct Headers {
    sections: Vec<Section>,
    segments: Vec<Segment>,
}

/// `fatbins` has an edit for each fatbin in `bytes`, in order.
pub fn fit<'a>(bytes: &'a [u8], fatbins: Vec<Edit<'a>>) -> Layout<'a> {
    let Some(elf) = Elf::parse(bytes) else {
        return Layout::in_place(fatbins, "the file's section headers are missing or damaged");
    };
    if elf.has_appendix() {
        return Layout::in_place(fatbins, "other data is appended to the file");
    }
    if !is_mapped_as_described(bytes) {
        return Layout::in_place(fatbins, "the file's sections and segments disagree");
    }
    let Some(references) = References::find(&elf, &fatbins) else {
        return Layout::in_place(fatbins, "the file's symbols or relocations are not understood");
    };
    let mut layout = Layout::default();
    let mut headers =
        Headers { sections: elf.sections.iter().copied().collect(), segments: elf.segments.into() };
    let (mut areas, mut is_packed) = (Vec::new(), vec![false; fatbins.len()]);
    for (index, section) in elf.sections.iter().enumerate() {
        let range = extent(section);
        let [first, end] =
            [range.start, range.end].map(|at| fatbins.partition_point(|one| one.old.start < at));
        if elf.holds_fatbins(section) && fatbins[first..end].iter().any(|fatbin| fatbin.freed() > 0)
        {
            let area =
                pack(&elf, index, &fatbins[first..end], &references[first..end], &mut layout);
            headers.sections[index].sh_size.set(Le, area.packed as u64);
            areas.push(area);
            is_packed[first..end].fill(true);
        }
    }
    let others = fatbins.into_iter().zip(is_packed).filter(|(_, is_packed)| !is_packed);
    layout.add_in_place(others.map(|(fatbin, _)| fatbin), "fatbins lie among ordinary data");

    if elf.is_object() {
        let alignments = elf.sections.iter().map(|section| section.sh_addralign(Le) as usize);
        let step = alignments.filter(|one| one.is_power_of_two()).fold(8, usize::max);
        areas.iter_mut().for_each(|area| area.cut = area.edit.freed() / step * step);
    } else {
        segments::split(&elf, &mut areas, &mut headers, &mut layout);
    }
    finish(&elf, areas, headers, &mut layout);
    layout
}

/// Moves each fatbin that may move up against the one before.
fn pack<'a>(
    elf: &Elf<'a>,
    index: usize,
    fatbins: &[Edit<'a>],
    references: &[References],
    layout: &mut Layout<'a>,
) -> Area<'a> {
    let section = elf.section(index);
    let old = extent(section);
    let (mut new, mut size) = (Vec::new(), 0_usize);
    for (fatbin, references) in fatbins.iter().zip(references) {
        let old_start = fatbin.old.start - old.start;
        let (start, content) = if references.can_move() {
            let alignment = (section.sh_addralign(Le) as usize).clamp(8, 1 << 16);
            (size.next_multiple_of(alignment).min(old_start), fatbin.clone())
        } else {
            // Whoever knows its address may know its size as well, and read that far.
            if fatbin.freed() > 0 {
                layout.note_zeros("the program may use the address of a fatbin itself");
            }
            (old_start, fatbin.clone().padded())
        };
        let length = edits::length(&content.new);
        new.push(Piece::Zeros(start - size));
        new.extend(content.new);
        size = start + length;
        if references.can_move() {
            for &Pointer { offset, value } in &references.pointers {
                let value = value.wrapping_sub((old_start - start) as u64);
                layout.edits.push(Edit::overwrite(offset, &value.to_le_bytes()));
            }
            let length = (length as u64).to_le_bytes();
            layout.edits.extend(references.sizes.iter().map(|at| Edit::overwrite(*at, &length)));
        }
    }
    Area { section: index, edit: Edit { old, new }, packed: size, cut: 0 }
}

/// Makes the cuts, and writes the headers with the offsets that follow from them.
fn finish<'a>(elf: &Elf<'a>, areas: Vec<Area<'a>>, mut headers: Headers, layout: &mut Layout<'a>) {
    let moved = |offset: u64| {
        let cut_before = |area: &Area<'_>| {
            offset.saturating_sub((area.edit.old.end - area.cut) as u64).min(area.cut as u64)
        };
        offset - areas.iter().map(cut_before).sum::<u64>()
    };
    headers.sections.iter_mut().for_each(|one| one.sh_offset.set(Le, moved(one.sh_offset(Le))));
    headers.segments.iter_mut().for_each(|one| one.p_offset.set(Le, moved(one.p_offset(Le))));
    let mut header = *elf.header;
    header.e_shoff.set(Le, moved(header.e_shoff(Le)));
    if !headers.segments.is_empty() {
        let table = Edit::overwrite(header.e_phoff(Le) as usize, bytes_of_slice(&headers.segments));
        layout.edits.push(table);
        header.e_phoff.set(Le, moved(header.e_phoff(Le)));
        header.e_phnum.set(Le, headers.segments.len() as u16);
    }
    layout.edits.push(Edit::overwrite(0, bytes_of(&header)));
    let sections = bytes_of_slice(&headers.sections);
    layout.edits.push(Edit::overwrite(elf.section_headers().start, sections));
    for Area { mut edit, cut, .. } in areas {
        edit.new.push(Piece::Zeros(edit.freed() - cut));
        layout.edits.push(edit);
    }
}
