//! The line tables. ptxas writes each as one program in DWARF 2 or 3, with a sequence for each kernel.

use std::ops::Range;

use gimli::{EndianSlice, LittleEndian, Reader, leb128};
use warplink_formats::Result;

use crate::damaged;
use crate::merge::Joined;

/// How each sequence starts: `DW_LNE_set_address`, whose operand is relocated.
const SET_ADDRESS: [u8; 3] = [0, 9, 2];
/// NVIDIA's opcode for an inlined call. Its operands are the caller's row and the offset of the callee's name.
pub const INLINED_CALL: gimli::DwLne = gimli::DwLne(0x90);
/// NVIDIA's opcode whose one operand is the offset of the current function's name.
const FUNCTION_NAME: gimli::DwLne = gimli::DwLne(0x91);
/// The bytes of a program's length, its version and its header's length.
const HEAD: usize = 10;

/// A line program, cut into its pieces.
pub struct Program<'a> {
    /// The header from after its length up to the table of files.
    settings: &'a [u8],
    /// Each file's name and the number of its folder.
    files: Vec<&'a [u8]>,
    /// Where in `.debug_str` the offsets of inlined functions' names count from. This is NVIDIA's addition.
    strings: Option<u32>,
    /// Where the first sequence starts.
    body: usize,
    pub bytes: &'a [u8],
}

impl<'a> Program<'a> {
    /// Reads the program that `section` starts with.
    pub fn read(section: &'a [u8]) -> Result<Self> {
        Self::try_read(section).ok().flatten().ok_or_else(damaged)
    }

    fn try_read(section: &'a [u8]) -> gimli::Result<Option<Self>> {
        let mut reader = EndianSlice::new(section, LittleEndian);
        let length = reader.read_u32()? as usize;
        reader.truncate(length)?;
        let (version, header_length) = (reader.read_u16()?, reader.read_u32()? as usize);
        reader.truncate(header_length)?;
        let header = reader.slice();
        // Four bytes of settings come before the count of opcodes, and then each opcode's operands.
        reader.skip(4)?;
        let opcodes = reader.read_u8()?;
        reader.skip(opcodes.saturating_sub(1).into())?;
        while !reader.read_null_terminated_slice()?.is_empty() {}
        let (settings, mut files) = (&header[..header.len() - reader.len()], Vec::new());
        loop {
            let start = reader.slice();
            if reader.read_null_terminated_slice()?.is_empty() {
                break;
            }
            reader.read_uleb128()?;
            files.push(&start[..start.len() - reader.len()]);
            reader.read_uleb128().and(reader.read_uleb128())?;
        }
        let strings = if reader.is_empty() { None } else { Some(reader.read_u32()?) };
        let (body, bytes) = (HEAD + header_length, &section[..size_of::<u32>() + length]);
        Ok((matches!(version, 2 | 3) && reader.is_empty()).then_some(Program {
            settings,
            files,
            strings,
            body,
            bytes,
        }))
    }

    /// The sequences, given the sorted places of the program's relocations.
    pub fn sequences(&self, places: &[usize]) -> Result<Vec<Range<usize>>> {
        let start = |place: &usize| {
            let start = place.checked_sub(SET_ADDRESS.len())?;
            self.bytes
                .get(start..place + size_of::<u64>())?
                .starts_with(&SET_ADDRESS)
                .then_some(start)
        };
        let mut bounds: Vec<usize> =
            places.iter().map(start).collect::<Option<_>>().ok_or_else(damaged)?;
        bounds.push(self.bytes.len());
        if bounds[0] != self.body {
            return Err(damaged());
        }
        Ok(bounds.windows(2).map(|pair| pair[0]..pair[1]).collect())
    }

    /// The header, with the length of the whole program still to be set. ptxas records each source
    /// file's time and size, which a cached part would have wrong, so they are given as unknown.
    fn header(&self) -> Vec<u8> {
        let mut rest = self.settings.to_vec();
        self.files.iter().for_each(|file| rest.extend(file.iter().chain(&[0, 0])));
        rest.push(0);
        rest.extend(self.strings.iter().flat_map(|_| 0u32.to_le_bytes()));
        [&self.bytes[..HEAD - size_of::<u32>()], &(rest.len() as u32).to_le_bytes(), &rest].concat()
    }

    /// Copies instructions, with each name's offset counted from the start of the merged `.debug_str`.
    /// Moving the header's base instead would be shorter, but compute-sanitizer ignores that.
    fn rebase(&self, code: &[u8], strings_before: usize, out: &mut Vec<u8>) -> gimli::Result<()> {
        let base = strings_before as u64 + u64::from(self.strings.unwrap_or(0));
        let operand_counts = &self.settings[5..][..self.settings[4].saturating_sub(1).into()];
        let mut reader = EndianSlice::new(code, LittleEndian);
        while !reader.is_empty() {
            let (start, opcode) = (reader.slice(), reader.read_u8()?);
            if opcode == 0 {
                let length = reader.read_uleb128()? as usize;
                let mut operands = reader.split(length)?;
                let (whole, name) = (operands.slice(), gimli::DwLne(operands.read_u8()?));
                if name == INLINED_CALL {
                    operands.skip_leb128()?;
                }
                if name == INLINED_CALL || name == FUNCTION_NAME {
                    let mut new = whole[..whole.len() - operands.len()].to_vec();
                    push_number(&mut new, base.wrapping_add(operands.read_uleb128()?));
                    out.push(0);
                    push_number(out, new.len() as u64);
                    out.extend(new);
                    continue;
                }
            } else if opcode == gimli::DW_LNS_fixed_advance_pc.0 {
                reader.read_u16()?;
            } else {
                let count = operand_counts.get(usize::from(opcode) - 1).copied().unwrap_or(0);
                (0..count).try_for_each(|_| reader.skip_leb128())?;
            }
            out.extend(&start[..start.len() - reader.len()]);
        }
        Ok(())
    }
}

fn push_number(bytes: &mut Vec<u8>, number: u64) {
    // Writing to memory cannot fail.
    let _ = leb128::write::unsigned(bytes, number);
}

fn set_length(program: &mut [u8]) {
    let length = (program.len() - size_of::<u32>()) as u32;
    program[..size_of::<u32>()].copy_from_slice(&length.to_le_bytes());
}

/// One input's table, and the sorted places of its relocations.
pub struct Table<'t> {
    pub section: &'t [u8],
    pub places: &'t [usize],
    /// The places of the sequences to leave out.
    pub dropped: &'t [usize],
}

impl Table<'_> {
    fn read(&self) -> Result<(Program<'_>, Vec<Range<usize>>)> {
        let program = Program::read(self.section)?;
        if program.bytes.len() != self.section.len() {
            return Err(damaged());
        }
        let mut sequences = program.sequences(self.places)?;
        sequences.retain(|sequence| !self.dropped.iter().any(|place| sequence.contains(place)));
        Ok((program, sequences))
    }

    /// Source lines: each part stays a program of its own, with its own files, as in nvlink's output.
    pub fn append_program(&self, joined: &mut Joined, strings_before: usize) -> Result<()> {
        let ((program, sequences), start) = (self.read()?, joined.bytes.len());
        if !sequences.is_empty() {
            joined.bytes.extend(program.header());
            for Range { start, end } in sequences {
                let after_address = start + SET_ADDRESS.len() + size_of::<u64>();
                joined.copy(self.section, start..after_address);
                let code = &self.section[after_address..end.max(after_address)];
                program.rebase(code, strings_before, &mut joined.bytes).map_err(|_| damaged())?;
            }
            set_length(&mut joined.bytes[start..]);
        }
        Ok(())
    }

    /// Lines of PTX: the table names no file, and means the module's one text. So all the parts' sequences
    /// go into one program, and each first steps over the text of the parts before it.
    pub fn append_sequences(&self, joined: &mut Joined, lines_before: usize) -> Result<()> {
        let (program, sequences) = self.read()?;
        let header = program.header();
        if joined.bytes.is_empty() {
            joined.bytes.clone_from(&header);
        }
        if !program.files.is_empty()
            || !joined.bytes[size_of::<u32>()..].starts_with(&header[size_of::<u32>()..])
        {
            return Err(damaged());
        }
        for Range { start, end } in sequences {
            let after_address = start + SET_ADDRESS.len() + size_of::<u64>();
            joined.copy(self.section, start..after_address);
            joined.bytes.push(gimli::DW_LNS_advance_line.0);
            leb128::write::signed(&mut joined.bytes, lines_before as i64).map_err(|_| damaged())?;
            joined.copy(self.section, after_address..end.max(after_address));
        }
        set_length(&mut joined.bytes);
        Ok(())
    }
}
