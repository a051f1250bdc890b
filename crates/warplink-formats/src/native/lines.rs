//! Source lines, by the offset in the file of the code that came from each.

use std::collections::HashMap;
use std::ops::Range;

use gimli::{DebugLine, DebugLineOffset, LittleEndian};
use object::LittleEndian as Le;
use object::read::elf::{SectionHeader, Sym};

use crate::cubin::{Cubin, Relocation, relocations};
use crate::ptx::Tokens;
use crate::summary::Line;

#[derive(Default)]
pub struct Lines {
    /// An offset, a file's number and a line, in order of offset.
    rows: Vec<(usize, u64, u32)>,
    files: HashMap<u64, String>,
}

impl Lines {
    /// The line of the code at `offset` in a function, or else the function's first.
    pub fn find(&self, function: Range<usize>, offset: Option<usize>) -> Option<Line> {
        let from = |offset: usize| self.rows.partition_point(|row| row.0 < offset);
        let rows = self.rows.get(from(function.start)..from(function.end))?;
        let before = rows.partition_point(|row| Some(row.0) <= offset);
        let &(_, file, line) = rows.get(before.saturating_sub(1))?;
        Some(Line { file: self.files.get(&file)?.clone(), line })
    }
}

pub fn of_ptx(text: &str) -> Lines {
    let (mut lines, mut tokens) = (Lines::default(), Tokens::new(text));
    while let Some(token) = tokens.next() {
        let word = &text[token.clone()];
        if word != ".loc" && word != ".file" {
            continue;
        }
        let [first, second] = [(); 2].map(|()| tokens.next().map_or("", |token| &text[token]));
        match (first.parse(), second.parse()) {
            (Ok(file), Ok(line @ 1..)) => lines.rows.push((token.start, file, line)),
            (Ok(file), Err(_)) => drop(lines.files.insert(file, second.trim_matches('"').into())),
            _ => {}
        }
    }
    lines
}

/// From `.debug_line`, which has a line program for each object or part that went into the cubin.
pub fn of_cubin(bytes: &[u8]) -> Option<Lines> {
    let cubin = Cubin::parse(bytes).ok()?;
    let (index, section) = cubin.sections.section_by_name(Le, b".debug_line")?;
    let mut program = section.data(Le, bytes).ok()?.to_vec();
    for table in cubin.sections.iter().filter(|table| table.sh_info(Le) as usize == index.0) {
        for Relocation { offset, symbol, addend, .. } in relocations(&cubin, table).ok()? {
            let symbol = object::SymbolIndex(symbol);
            let function = cubin.symbols.symbol(symbol).ok()?;
            let code = cubin.symbols.symbol_section(Le, function, symbol).ok()??;
            let start = cubin.sections.section(code).ok()?.sh_offset(Le);
            let address = start.wrapping_add(function.st_value(Le)).wrapping_add_signed(addend);
            *program.get_mut(offset as usize..)?.first_chunk_mut()? = address.to_le_bytes();
        }
    }
    let (table, mut lines, mut start) =
        (DebugLine::new(&program, LittleEndian), Lines::default(), 0);
    let text = |value| match value {
        gimli::AttributeValue::String(text) => gimli::EndianSlice::to_string_lossy(&text),
        _ => "".into(),
    };
    while start < program.len() {
        let mut rows = table.program(DebugLineOffset(start), 8, None, None).ok()?.rows();
        while let Some((header, row)) = rows.next_row().ok()? {
            let Some((line, file)) = row.line().zip(row.file(header)) else { continue };
            // Each program numbers its own files, and has more bytes than files.
            let number = (start as u64).wrapping_add(row.file_index());
            lines.files.entry(number).or_insert_with(|| {
                let folder = file.directory(header).map(text).unwrap_or_default();
                std::path::Path::new(&*folder).join(&*text(file.path_name())).display().to_string()
            });
            if !row.end_sequence() {
                lines.rows.push((row.address() as usize, number, line.get() as u32));
            }
        }
        start += size_of::<u32>() + rows.header().unit_length();
    }
    lines.rows.sort_by_key(|row| row.0);
    Some(lines)
}
