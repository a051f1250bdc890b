//! `.debug_frame`: entries in 64-bit DWARF. Each is a common part, or a function's, which starts with
//! the offset of its common part.

use std::ops::Range;

use warplink_formats::Result;

use crate::damaged;
use crate::merge::Joined;

/// The bytes of an entry's mark and length.
const HEAD: usize = 12;

pub struct Entry {
    pub range: Range<usize>,
    /// `None` if this is a common part.
    pub common: Option<usize>,
}

impl Entry {
    /// Where a function's entry has the address of its code.
    pub fn address(&self) -> usize {
        self.range.start + HEAD + size_of::<u64>()
    }
}

pub fn entries(section: &[u8]) -> Result<Vec<Entry>> {
    let word = |at: usize| Some(u64::from_le_bytes(*section.get(at..)?.first_chunk()?));
    let read = |start: usize| {
        section[start..].starts_with(&[0xff; 4]).then_some(())?;
        let end = (start + HEAD).checked_add(word(start + 4)?.try_into().ok()?)?;
        let common = Some(word(start + HEAD)?).filter(|offset| *offset != u64::MAX);
        let entry = Entry { range: start..end, common: common.map(|offset| offset as usize) };
        (entry.address()..=section.len()).contains(&end).then_some(entry)
    };
    let (mut entries, mut start) = (Vec::new(), 0);
    while start < section.len() {
        let entry = read(start).ok_or_else(damaged)?;
        start = entry.range.end;
        entries.push(entry);
    }
    Ok(entries)
}

/// Appends the entries, less those that hold one of the sorted places `dropped`.
pub fn append(joined: &mut Joined, section: &[u8], dropped: &[usize]) -> Result<()> {
    for entry in entries(section)? {
        if dropped.iter().any(|place| entry.range.contains(place)) {
            continue;
        }
        let start = joined.bytes.len();
        joined.copy(section, entry.range);
        if let Some(common) = entry.common {
            let moved = joined.moved(common).ok_or_else(damaged)? as u64;
            joined.bytes[start + HEAD..][..size_of::<u64>()].copy_from_slice(&moved.to_le_bytes());
        }
    }
    Ok(())
}
