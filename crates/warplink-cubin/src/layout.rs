//! Gives the merged sections their places in the file, and makes the segments as ptxas does.

use object::LittleEndian as Le;
use object::elf::{self, ProgramHeader64, SectionHeader64};
use warplink_formats::Result;
use warplink_formats::cubin::{File, Section};

use crate::input::Input;
use crate::known::{Class, Role};
use crate::refuse;

/// Newer cubins have the banks of parameters after all the rest, and older ones before the code.
pub fn has_parameters_last(input: &Input<'_>) -> bool {
    let first = |role| input.classes.iter().position(|class| class.role == role);
    first(Role::Parameters) > first(Role::Code)
}

/// Sorts sections as ptxas does.
pub fn rank(class: Class<'_>, has_parameters_last: bool) -> (bool, u8, bool) {
    let place = match class.role {
        Role::Parameters if !has_parameters_last => Role::Literals as u8,
        Role::Code if class.is_mercury => 0,
        Role::Symbols if class.is_mercury => u8::MAX,
        role => role as u8,
    };
    (class.is_mercury, place, class.kernel.is_some())
}

fn holds_headers(file: &File<'_>, segment: &ProgramHeader64<Le>) -> bool {
    segment.p_offset == file.header.e_phoff
}

/// The flags of the segment that loads a section, if one does.
fn segment_flags(
    class: Class<'_>,
    section: &Section<'_>,
    loads_banks_with_code: bool,
) -> Option<u32> {
    let flags = section.header.sh_flags.get(Le) as u32;
    if flags & elf::SHF_ALLOC == 0 || class.is_mercury {
        None
    } else if flags & elf::SHF_WRITE != 0 {
        Some(elf::PF_R | elf::PF_W)
    } else if flags & elf::SHF_EXECINSTR != 0 || loads_banks_with_code {
        Some(elf::PF_R | elf::PF_X)
    } else {
        Some(elf::PF_R)
    }
}

/// One segment for each run of sections that are loaded alike.
fn segments<'s>(
    model: &File<'_>,
    sections: impl Iterator<Item = (Class<'s>, &'s Section<'s>)>,
) -> Vec<ProgramHeader64<Le>> {
    let Some(&headers) = model.segments.first() else { return Vec::new() };
    let loads_banks_with_code = headers.p_flags.get(Le) & elf::PF_X != 0;
    let mut segments: Vec<ProgramHeader64<Le>> = Vec::new();
    for (class, section) in sections {
        let Some(flags) = segment_flags(class, section, loads_banks_with_code) else { continue };
        let SectionHeader64 { sh_offset, sh_size, sh_addralign, .. } = section.header;
        if segments.last().is_none_or(|last| last.p_flags.get(Le) != flags) {
            let mut new = ProgramHeader64 {
                p_offset: sh_offset,
                p_filesz: Default::default(),
                p_memsz: Default::default(),
                ..headers
            };
            new.p_type.set(Le, elf::PT_LOAD);
            new.p_flags.set(Le, flags);
            segments.push(new);
        }
        let Some(segment) = segments.last_mut() else { continue };
        let start = sh_offset.get(Le).saturating_sub(segment.p_offset.get(Le));
        segment.p_filesz.set(Le, start + section.data.len() as u64);
        let aligned = segment.p_memsz.get(Le).next_multiple_of(sh_addralign.get(Le).max(1));
        let in_memory = if Section::has_data(&section.header) { start } else { aligned.max(start) };
        segment.p_memsz.set(Le, in_memory.saturating_add(sh_size.get(Le)));
    }
    segments
}

/// Sees that an input's segments are the ones that this file would make for its sections.
pub fn check_segments(input: &Input<'_>) -> Result<()> {
    let own = input.file.segments.iter().filter(|segment| !holds_headers(&input.file, segment));
    let made = segments(&input.file, input.sections().map(|(_, class, section)| (class, section)));
    let kind = |segment: &ProgramHeader64<Le>| (segment.p_type, segment.p_flags, segment.p_offset);
    if !own.map(kind).eq(made.iter().map(kind)) {
        refuse!("the merge does not know the layout of a part's segments");
    }
    Ok(())
}

/// `twins` gives, for a section of Mercury's, the ordinary one whose bytes in the file it may share.
pub fn place(
    file: &mut File<'_>,
    model: &File<'_>,
    classes: &[Class<'_>],
    twins: &[Option<usize>],
) {
    let mut end = size_of_val(&file.header) as u64;
    for (index, twin) in twins.iter().enumerate().skip(1) {
        let section = &file.sections[index];
        let twin = twin.map(|twin| &file.sections[twin]).filter(|twin| twin.data == section.data);
        let offset = match twin {
            Some(twin) => twin.header.sh_offset.get(Le),
            None => {
                let offset = end.next_multiple_of(section.header.sh_addralign.get(Le).max(1));
                end = offset + section.data.len() as u64;
                offset
            }
        };
        let Section { header, data, .. } = &mut file.sections[index];
        header.sh_offset.set(Le, offset);
        if Section::has_data(header) {
            header.sh_size.set(Le, data.len() as u64);
        }
    }
    let section_table = end.next_multiple_of(size_of::<u64>() as u64);
    let segment_table =
        section_table + (file.sections.len() * size_of::<SectionHeader64<Le>>()) as u64;

    // The table of segments is itself loaded, before the sections or after them.
    let loaded = segments(model, classes.iter().copied().zip(&file.sections));
    let before = model.segments.iter().take_while(|segment| holds_headers(model, segment)).count();
    let mut own: Vec<_> =
        model.segments.iter().filter(|segment| holds_headers(model, segment)).copied().collect();
    let size = ((own.len() + loaded.len()) * size_of::<ProgramHeader64<Le>>()) as u64;
    for segment in &mut own {
        segment.p_offset.set(Le, segment_table);
        segment.p_filesz.set(Le, size);
        segment.p_memsz.set(Le, size);
    }
    file.segments = [&own[..before], &loaded, &own[before..]].concat();
    file.header.e_shoff.set(Le, section_table);
    file.header.e_shnum.set(Le, file.sections.len() as u16);
    file.header.e_phoff.set(Le, segment_table);
    file.header.e_phnum.set(Le, file.segments.len() as u16);
}
