//! The stack frames that a cubin's `.debug_frame` section records. ptxas always writes it, with one
//! entry for each kernel and for each private copy of a function that the kernel's code holds.

use foldhash::HashMap;
use object::LittleEndian as Le;

use super::{Cubin, relocations};

/// The frames in one kernel's code, in bytes.
#[derive(Clone, Copy, Default)]
pub struct Frames {
    pub own: u64,
    pub largest_callee: u64,
}

/// By the index of the kernel's symbol. An entry that cannot be read is left out.
pub fn read(cubin: &Cubin<'_>) -> HashMap<usize, Frames> {
    // Each entry starts with a mark of 64-bit DWARF, a length, and the offset of its common part.
    const LOCATION: usize = 4 + 8 + 8;
    let mut owners: HashMap<u64, (usize, i64)> = HashMap::default();
    for name in [&b".rel.debug_frame"[..], b".rela.debug_frame"] {
        let Some((_, section)) = cubin.sections.section_by_name(Le, name) else { continue };
        let entries = relocations(cubin, section).unwrap_or_default().into_iter();
        owners.extend(entries.map(|entry| (entry.offset, (entry.symbol, entry.addend))));
    }
    let (section, mut start) = (cubin.section(".debug_frame"), 0);
    let mut found: HashMap<usize, Frames> = HashMap::default();
    let word = |at: usize| Some(u64::from_le_bytes(*section.get(at..)?.first_chunk()?));
    while let Some(end) =
        word(start + 4).and_then(|length| (start + 12).checked_add(length as usize))
    {
        let is_common_part = word(start + 12) == Some(u64::MAX);
        let owner = owners.get(&((start + LOCATION) as u64));
        if let Some(((kernel, addend), program)) =
            owner.zip(section.get(start + LOCATION + 16..end))
            && !is_common_part
        {
            let (frames, size) = (found.entry(*kernel).or_default(), frame_size(program));
            if *addend == 0 && word(start + LOCATION) == Some(0) {
                frames.own = size;
            } else {
                frames.largest_callee = frames.largest_callee.max(size);
            }
        }
        start = end.min(section.len());
    }
    found
}

/// The offset of the first `DW_CFA_def_cfa` that has one. A prologue moves the stack pointer before
/// it saves a register, so nothing but steps through the code comes earlier.
fn frame_size(program: &[u8]) -> u64 {
    let mut program = gimli::EndianSlice::new(program, gimli::LittleEndian);
    let mut step = || -> gimli::Result<Option<u64>> {
        use gimli::Reader;
        Ok(match gimli::DwCfa(program.read_u8()?) {
            gimli::DW_CFA_advance_loc4 => program.skip(4).map(|()| None)?,
            gimli::DW_CFA_def_cfa => {
                program.read_uleb128()?;
                Some(program.read_uleb128()?).filter(|offset| *offset > 0)
            }
            _ => Some(0),
        })
    };
    std::iter::repeat_with(&mut step).find_map(|size| size.unwrap_or(Some(0))).unwrap_or(0)
}
