//! Puts another fatbin into an ELF object that a compiler has just written.

use object::elf::{self, FileHeader64, SectionHeader64};
use object::read::elf::{FileHeader, SectionHeader};
use object::{LittleEndian as Le, bytes_of};

use crate::{Error, Result};

/// An object of one source, compiled as a whole program. Its section `.nv_fatbin` holds one fatbin and
/// nothing else, and the host code refers only to where that starts.
pub struct CompiledObject<'a> {
    bytes: &'a [u8],
    header: SectionHeader64<Le>,
    /// Where `header` is in the file.
    header_at: usize,
    pub fatbin: &'a [u8],
}

impl<'a> CompiledObject<'a> {
    /// `None` if the source has no device code, so that the object has no fatbin.
    pub fn parse(bytes: &'a [u8]) -> Result<Option<Self>> {
        let file = FileHeader64::<Le>::parse(bytes)?;
        let sections = file.sections(Le, bytes)?;
        let is_fatbin =
            |section: &SectionHeader64<Le>| sections.section_name(Le, section) == Ok(b".nv_fatbin");
        let mut found = sections.enumerate().filter(|(_, section)| is_fatbin(section));
        let Some((index, header)) = found.next() else { return Ok(None) };
        if file.e_type(Le) != elf::ET_REL || found.next().is_some() {
            return Err(Error::new("this is not the object of one source"));
        }
        let header_at = file.e_shoff(Le) as usize + index.0 * size_of_val(header);
        Ok(Some(CompiledObject {
            bytes,
            header: *header,
            header_at,
            fatbin: header.data(Le, bytes)?,
        }))
    }

    /// The object with `fatbin` in that section. The new content goes at the end, so nothing else moves.
    pub fn with_fatbin(&self, fatbin: &[u8]) -> Vec<u8> {
        let (mut bytes, mut header) = (self.bytes.to_vec(), self.header);
        bytes[header.sh_offset(Le) as usize..][..self.fatbin.len()].fill(0);
        bytes.resize(bytes.len().next_multiple_of(size_of::<u64>()), 0);
        header.sh_offset.set(Le, bytes.len() as u64);
        header.sh_size.set(Le, fatbin.len() as u64);
        bytes[self.header_at..][..size_of_val(&header)].copy_from_slice(bytes_of(&header));
        bytes.extend(fatbin);
        bytes
    }
}
