//! Compares two cubins kernel by kernel. Each is described in terms that do not depend on the order of its
//! sections and symbols, and the descriptions are compared.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use gimli::{DebugLine, DebugLineOffset, LineInstruction, LittleEndian, Reader};
use object::LittleEndian as Le;
use warplink_formats::Result;
use warplink_formats::cubin::{Relocation, Section, attributes};

use crate::input::Input;
use crate::known::{self, Class, Role};
use crate::lines::{INLINED_CALL, Program};
use crate::{damaged, frames, symbols};

/// Something in which two cubins differ.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Difference {
    /// `None` for what belongs to the module as a whole.
    pub kernel: Option<String>,
    /// The name of a section less the kernel's, such as `.text` or `.nv.info`.
    pub section: String,
    /// The first fact that only the one cubin has, and the first that only the other has.
    pub facts: [Option<String>; 2],
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [one, other] = self.facts.each_ref().map(|fact| fact.as_deref().unwrap_or("nothing"));
        let owner = self.kernel.as_deref().unwrap_or("the module");
        write!(f, "{} of {owner}: {one:.200} against {other:.200}", self.section)
    }
}

/// The differences in code, resources, attributes, banks, data, relocations, frames and line tables.
pub fn compare(one: &[u8], other: &[u8]) -> Result<Vec<Difference>> {
    let (one, other) = (Input::read(one)?, Input::read(other)?);
    let (one, other) = (Description::of(&one)?.facts, Description::of(&other)?.facts);
    let none = BTreeSet::new();
    let difference = |key: &(Option<&str>, &str)| {
        let [one, other] = [&one, &other].map(|facts| facts.get(key).unwrap_or(&none));
        let facts =
            [one.difference(other), other.difference(one)].map(|mut own| own.next().cloned());
        (one != other).then(|| Difference {
            kernel: key.0.map(String::from),
            section: key.1.into(),
            facts,
        })
    };
    Ok(one
        .keys()
        .chain(other.keys())
        .collect::<BTreeSet<_>>()
        .into_iter()
        .filter_map(difference)
        .collect())
}

struct Description<'d, 'a> {
    input: &'d Input<'a>,
    /// By kernel and section.
    facts: BTreeMap<(Option<&'a str>, &'a str), BTreeSet<String>>,
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

impl<'d, 'a> Description<'d, 'a> {
    fn of(input: &'d Input<'a>) -> Result<Self> {
        let mut description = Description { input, facts: BTreeMap::new() };
        let note = input.flags().1.and_then(|note| input.names.get(note));
        description.add(None, 0, format!("flags {:x} {note:?}", input.flags().0));
        input
            .sections()
            .try_for_each(|(index, class, section)| description.section(index, class, section))?;
        Ok(description)
    }

    fn add(&mut self, kernel: Option<&'a str>, section: usize, fact: String) {
        let name = self.input.names[section];
        let own = self.input.classes[section].kernel.map_or(0, |kernel| kernel.len() + 1);
        self.facts.entry((kernel, &name[..name.len() - own])).or_default().insert(fact);
    }

    /// The kernel that a symbol belongs to, and its name less any number that ptxas has counted.
    fn symbol(&self, number: usize, is_mercury: bool) -> Result<(Option<&'a str>, &'a str)> {
        let symbol = self.input.symbol(number, is_mercury)?;
        let name = match symbols::routine(symbol.name) {
            Some(routine) => routine,
            None if symbol.name.starts_with("$__") => {
                symbol.name.trim_end_matches(|c: char| c.is_ascii_digit())
            }
            None => symbol.name,
        };
        Ok((self.input.classes[symbol.section()].kernel, name))
    }

    fn section(&mut self, index: usize, class: Class<'a>, section: &Section<'a>) -> Result<()> {
        let (input, header, data) = (self.input, section.header, &*section.data);
        let name_of = |number: u32| input.names.get(number as usize).ok_or_else(damaged);
        let info = header.sh_info.get(Le);
        let about = match class.role {
            Role::Symbols => String::new(),
            Role::Code => format!(
                "{} {:?}",
                info >> 24,
                self.symbol(info as usize & 0xff_ffff, class.is_mercury)?
            ),
            _ => name_of(info)?.to_string(),
        };
        let numbers =
            (header.sh_type.get(Le), header.sh_flags.get(Le), header.sh_addralign.get(Le));
        if class.kernel.is_some() && (class.role != Role::Relocations || !data.is_empty())
            || class.is_of_base()
        {
            let link = name_of(header.sh_link.get(Le))?;
            self.add(
                class.kernel,
                index,
                format!("{} bytes, {numbers:x?} {link} {about}", header.sh_size.get(Le)),
            );
        }
        match class.role {
            Role::SectionNames
            | Role::SymbolNames
            | Role::ToolNote
            | Role::Strings
            | Role::PtxText => {}
            Role::Symbols => {
                for (number, symbol) in
                    input.symbols[usize::from(class.is_mercury)].iter().enumerate()
                {
                    let (kernel, name) = self.symbol(number, class.is_mercury)?;
                    if !symbol.is_section() {
                        self.add(
                            kernel,
                            index,
                            format!(
                                "{name} {:x?} in {}",
                                symbol.facts(),
                                input.names[symbol.section()]
                            ),
                        );
                    }
                }
            }
            Role::Attributes | Role::Compatibility => self.attributes(index, class, data)?,
            Role::Calls => {
                for pair in data.as_chunks::<4>().0.as_chunks::<2>().0 {
                    let [caller, callee] = pair.map(|number| u32::from_le_bytes(number) as usize);
                    if caller != 0 {
                        self.add(
                            self.symbol(caller, false)?.0,
                            index,
                            self.symbol(callee, false)?.1.into(),
                        );
                    }
                }
            }
            Role::Frames => self.frames(index, class, data)?,
            Role::Lines | Role::PtxLines => self.lines(index, class, data)?,
            Role::Relocations
                if matches!(class.subject, Role::Frames | Role::Lines | Role::PtxLines) => {}
            Role::Relocations => {
                for Relocation { offset, kind, symbol, addend } in section.relocations()? {
                    let name = self.symbol(symbol, class.is_mercury)?.1;
                    self.add(
                        class.kernel,
                        index,
                        format!("at {offset:x}: {kind:x} {name}+{addend}"),
                    );
                }
            }
            Role::Code if class.is_mercury => {
                let (ordinary, rest) = data.split_first_chunk().ok_or_else(damaged)?;
                self.add(
                    class.kernel,
                    index,
                    format!("{} {}", name_of(u32::from_le_bytes(*ordinary))?, hex(rest)),
                );
            }
            _ => {
                self.add(class.kernel, index, format!("size {}", header.sh_size.get(Le)));
                for (row, bytes) in data.chunks(64).enumerate() {
                    self.add(class.kernel, index, format!("at {:06x}: {}", row * 64, hex(bytes)));
                }
            }
        }
        Ok(())
    }

    fn attributes(&mut self, index: usize, class: Class<'a>, data: &[u8]) -> Result<()> {
        for attribute in attributes(data) {
            let count = if class.role == Role::Attributes {
                known::symbols_in_attribute(attribute.name)
            } else {
                None
            };
            let symbols = attribute.words().iter().take(count.unwrap_or(0));
            let symbols =
                symbols.map(|number| self.symbol(number.get() as usize, class.is_mercury));
            let symbols: Vec<_> = symbols.collect::<Result<_>>()?;
            let rest = hex(&attribute.value[symbols.len() * size_of::<u32>()..]);
            let kernel = class.kernel.or(symbols.first().and_then(|symbol| symbol.0));
            self.add(kernel, index, format!("{:#04x} {symbols:?} {rest}", attribute.name));
        }
        Ok(())
    }

    fn frames(&mut self, index: usize, class: Class<'a>, data: &[u8]) -> Result<()> {
        let (entries, relocations) =
            (frames::entries(data)?, self.input.relocations(class.role, class.is_mercury)?);
        for entry in &entries {
            let Some(common) = entry.common else { continue };
            let common = entries
                .binary_search_by_key(&common, |other| other.range.start)
                .map_err(|_| damaged())?;
            let at = relocations
                .binary_search_by_key(&(entry.address() as u64), |relocation| relocation.offset);
            let Relocation { symbol, addend, .. } = relocations[at.map_err(|_| damaged())?];
            let (kernel, name) = self.symbol(symbol, class.is_mercury)?;
            let [own, common] = [entry.address()..entry.range.end, entries[common].range.clone()]
                .map(|range| hex(&data[range]));
            self.add(kernel, index, format!("{name}+{addend}: {own} {common}"));
        }
        Ok(())
    }

    fn lines(&mut self, index: usize, class: Class<'a>, data: &[u8]) -> Result<()> {
        let mut relocations = self.input.relocations(class.role, class.is_mercury)?.into_iter();
        // Names are counted from the section's start, as compute-sanitizer counts them.
        let strings = self.input.data(Role::Strings, class.is_mercury);
        let ptx: Vec<_> =
            self.input.data(Role::PtxText, class.is_mercury).split(|byte| *byte == 0).collect();
        let mut start = 0;
        while start < data.len() {
            let program = Program::read(&data[start..])?;
            let text = if class.role == Role::PtxLines { &ptx[..] } else { &[] };
            for rows in sequences(program.bytes, strings, text).map_err(|_| damaged())? {
                let (kernel, _) =
                    self.symbol(relocations.next().ok_or_else(damaged)?.symbol, class.is_mercury)?;
                for (number, row) in rows.into_iter().enumerate() {
                    self.add(kernel, index, format!("{number:06}: {row}"));
                }
            }
            start += program.bytes.len();
        }
        Ok(())
    }
}

/// The rows of each sequence of a line program. Files and inlined functions are given by name. A line of
/// `ptx` is given by its first word, since labels may have other names in two texts of one kernel.
fn sequences(bytes: &[u8], names: &[u8], ptx: &[&[u8]]) -> gimli::Result<Vec<Vec<String>>> {
    let mut program =
        DebugLine::new(bytes, LittleEndian).program(DebugLineOffset(0), 8, None, None)?;
    let header = program.header().clone();
    let (mut instructions, mut row) = (header.instructions(), gimli::LineRow::new(&header));
    let (mut all, mut rows) = (Vec::new(), Vec::new());
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    while let Some(instruction) = instructions.next_instruction(&header)? {
        if let LineInstruction::UnknownExtended(INLINED_CALL, mut operands) = instruction {
            let (caller, name) = (operands.read_uleb128()?, operands.read_uleb128()? as usize);
            let name = names.get(name..).and_then(|rest| rest.split(|byte| *byte == 0).next());
            rows.push(format!(
                "inlined at row {caller}: {:?}",
                if caller > 0 { name.map(text) } else { None }
            ));
        }
        if !row.execute(instruction, &mut program)? {
            continue;
        }
        let line = row.line().map_or(0, |line| line.get() as usize);
        let place =
            match (ptx.get(line.wrapping_sub(1)), row.file(&header).map(|file| file.path_name())) {
                (Some(statement), _) => text(statement)
                    .split_whitespace()
                    .next()
                    .unwrap_or_default()
                    .replace(|c: char| !c.is_ascii_lowercase(), ""),
                (None, Some(gimli::AttributeValue::String(file))) => {
                    format!("{}:{line}", text(file.slice()))
                }
                (None, _) => line.to_string(),
            };
        rows.push(format!("{:x} {place}", row.address()));
        if row.end_sequence() {
            all.push(std::mem::take(&mut rows));
        }
        row.reset(&header);
    }
    Ok(all)
}
