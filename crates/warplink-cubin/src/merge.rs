//! The merge: takes each kernel's sections as they are, joins the module's, and renumbers what refers to
//! a section or a symbol.

use std::ops::Range;

use foldhash::HashMap;
use object::LittleEndian as Le;
use object::elf;
use warplink_formats::Result;
use warplink_formats::cubin::{Attribute, File, Section, attributes};

use crate::agree::Base;
use crate::input::Input;
use crate::known::{self, Class, Role};
use crate::lines::Table;
use crate::symbols::{Strings, Symbols};
use crate::{damaged, frames, layout, refuse};

/// The bits of a code section's `sh_info` that are its kernel's symbol. Old cubins count registers above.
const SYMBOL_BITS: u32 = 0x00ff_ffff;

/// The content of a merged section.
#[derive(Default)]
pub struct Joined {
    pub bytes: Vec<u8>,
    /// The ranges that were copied from the input that is being added, each with its new start.
    moves: Vec<(Range<usize>, usize)>,
    /// How many NUL bytes there are, which is how many lines a text of PTX has.
    lines: usize,
}

impl Joined {
    pub fn copy(&mut self, section: &[u8], range: Range<usize>) {
        self.moves.push((range.clone(), self.bytes.len()));
        self.bytes.extend_from_slice(&section[range]);
    }

    /// Where a byte of the input's section has gone, unless it was left out.
    pub fn moved(&self, place: usize) -> Option<usize> {
        let (range, start) =
            self.moves.get(self.moves.partition_point(|(range, _)| range.end <= place))?;
        Some(start + place.checked_sub(range.start)?)
    }
}

struct Merge<'m, 'a> {
    inputs: &'m [Input<'a>],
    symbols: Symbols,
    /// The first input that has each merged section, and its number there.
    origins: Vec<(usize, usize)>,
    numbers: HashMap<&'a str, usize>,
    contents: Vec<Joined>,
    /// The calls of the driver's functions, as pairs of symbols.
    calls: Vec<u8>,
}

/// Makes one cubin of a base and its parts. The error says why that would not be safe.
pub fn merge(base: &[u8], parts: &[&[u8]]) -> Result<Vec<u8>> {
    let inputs: Vec<Input<'_>> =
        [base].iter().chain(parts).map(|bytes| Input::read(bytes)).collect::<Result<_>>()?;
    let base = Base::new(&inputs[0])?;
    inputs[1..].iter().try_for_each(|part| base.check(part))?;
    inputs.iter().try_for_each(layout::check_segments)?;
    let mut merge = Merge::new(&inputs)?;
    (0..inputs.len()).try_for_each(|input| merge.add(input))?;
    Ok(merge.finish()?.write())
}

impl<'m, 'a> Merge<'m, 'a> {
    fn new(inputs: &'m [Input<'a>]) -> Result<Self> {
        let (mut origins, mut seen) = (Vec::new(), HashMap::default());
        for (input, own) in inputs.iter().enumerate() {
            for (index, class, _) in
                own.sections().filter(|(index, ..)| is_taken(inputs, input, *index))
            {
                match (seen.insert(own.names[index], ()), class.kernel) {
                    (None, _) => origins.push((input, index)),
                    (Some(()), Some(kernel)) => refuse!("two parts have the code of `{kernel}`"),
                    (Some(()), None) => {}
                }
            }
        }
        if origins.len() >= elf::SHN_LORESERVE.into() {
            refuse!("the module has more sections than an ELF header can count");
        }
        let has_parameters_last = layout::has_parameters_last(&inputs[0]);
        origins.sort_by_key(|(input, index)| {
            layout::rank(inputs[*input].classes[*index], has_parameters_last)
        });
        let names = origins.iter().map(|(input, index)| inputs[*input].names[*index]);
        let (numbers, contents) =
            (names.zip(0..).collect(), origins.iter().map(|_| Joined::default()).collect());
        Ok(Merge {
            inputs,
            symbols: Symbols::merge(inputs)?,
            origins,
            numbers,
            contents,
            calls: Vec::new(),
        })
    }

    /// The new number of an input's section.
    fn section(&self, input: usize, index: usize) -> Result<u32> {
        let number = self.inputs[input].names.get(index).and_then(|name| self.numbers.get(name));
        number.map(|number| *number as u32).ok_or_else(damaged)
    }

    /// What has been joined so far of a section that a line table counts from.
    fn so_far(&self, name: &str, is_mercury: bool) -> Option<&Joined> {
        let number =
            self.numbers.get(&*format!("{}{name}", if is_mercury { ".nv.merc" } else { "" }));
        number.map(|number| &self.contents[*number])
    }

    /// Adds an input's sections in the order of their roles, so that each line table comes before the
    /// text that it counts from, and each section before its relocations.
    fn add(&mut self, input: usize) -> Result<()> {
        let own = &self.inputs[input];
        let mut sections: Vec<_> =
            own.sections().filter(|(index, ..)| is_taken(self.inputs, input, *index)).collect();
        sections.sort_by_key(|(_, class, _)| (class.role == Role::Relocations, class.role));
        for (index, class, section) in sections {
            let number = self.section(input, index)? as usize;
            let mut joined = std::mem::take(&mut self.contents[number]);
            joined.moves.clear();
            if self.origins[number].0 != input
                && matches!(class.role, Role::Note | Role::Actions | Role::Reserved)
            {
                let (first, its_index) = self.origins[number];
                let first = &self.inputs[first].file.sections[its_index];
                if first.data != section.data || first.header.sh_size != section.header.sh_size {
                    refuse!("the parts disagree on the section `{}`", own.names[index]);
                }
            } else {
                self.append(&mut joined, input, class, section)?;
            }
            self.contents[number] = joined;
        }
        Ok(())
    }

    fn append(
        &mut self,
        joined: &mut Joined,
        input: usize,
        class: Class<'_>,
        section: &Section<'_>,
    ) -> Result<()> {
        let data = &*section.data;
        match class.role {
            Role::SectionNames | Role::SymbolNames | Role::Symbols => {}
            Role::ToolNote if input > 0 => {}
            Role::Frames | Role::Lines | Role::PtxLines => {
                self.append_debug_info(joined, input, class, data)?
            }
            Role::Attributes => self.append_attributes(&mut joined.bytes, input, class, data)?,
            Role::Compatibility => joined.bytes = compatibility(&joined.bytes, data)?,
            Role::Calls => joined.bytes = self.add_calls(input, data)?,
            Role::Relocations => {
                self.append_relocations(&mut joined.bytes, input, class, section)?
            }
            Role::Code if class.is_mercury => {
                // It starts with the number of the section that has the ordinary form of the code.
                let (ordinary, rest) = data.split_first_chunk().ok_or_else(damaged)?;
                let number = self.section(input, u32::from_le_bytes(*ordinary) as usize)?;
                joined.copy(data, 0..data.len());
                joined.bytes[..data.len() - rest.len()].copy_from_slice(&number.to_le_bytes());
            }
            Role::PtxText => {
                joined.lines += data.iter().filter(|byte| **byte == 0).count();
                joined.copy(data, 0..data.len());
            }
            _ => joined.copy(data, 0..data.len()),
        }
        Ok(())
    }

    fn append_debug_info(
        &self,
        joined: &mut Joined,
        input: usize,
        class: Class<'_>,
        section: &[u8],
    ) -> Result<()> {
        let (own, mut places, mut dropped) = (&self.inputs[input], Vec::new(), Vec::new());
        for relocation in own.relocations(class.role, class.is_mercury)? {
            let symbol = own.symbol(relocation.symbol, class.is_mercury)?;
            if own.classes[symbol.section()].role != Role::Code {
                refuse!("a part's debug info refers to `{}`, which is not code", symbol.name);
            }
            places.push(relocation.offset as usize);
            dropped.extend(own.is_placeholder(symbol).then_some(relocation.offset as usize));
        }
        let table = Table { section, places: &places, dropped: &dropped };
        match class.role {
            Role::Lines => {
                let strings = self.so_far(".debug_str", class.is_mercury);
                table.append_program(joined, strings.map_or(0, |strings| strings.bytes.len()))
            }
            Role::PtxLines => {
                let text = self.so_far(".nv_debug_ptx_txt", class.is_mercury);
                table.append_sequences(joined, text.map_or(0, |text| text.lines))
            }
            _ => frames::append(joined, section, &dropped),
        }
    }

    fn append_attributes(
        &self,
        bytes: &mut Vec<u8>,
        input: usize,
        class: Class<'_>,
        data: &[u8],
    ) -> Result<()> {
        let (own, mut length) = (&self.inputs[input], 0);
        for attribute in attributes(data) {
            let Some(count) = known::symbols_in_attribute(attribute.name) else {
                refuse!("the merge does not know the attribute {:#04x}", attribute.name);
            };
            length += attribute.size();
            let symbols = &attribute.words()[..count.min(attribute.words().len())];
            let is_left_out = match symbols.first() {
                _ if class.kernel.is_some() => false,
                Some(symbol) => {
                    own.is_placeholder(own.symbol(symbol.get() as usize, class.is_mercury)?)
                }
                // What is said of the whole module is said once.
                None => match attributes(bytes).find(|known| known.name == attribute.name) {
                    Some(known) if known != attribute => {
                        refuse!("the parts disagree on the attribute {:#04x}", known.name)
                    }
                    known => known.is_some(),
                },
            };
            if !is_left_out {
                let mut value = attribute.value.to_vec();
                for (symbol, place) in symbols.iter().zip(value.chunks_exact_mut(size_of::<u32>()))
                {
                    place.copy_from_slice(
                        &self.symbols.require(input, symbol.get() as usize)?.to_le_bytes(),
                    );
                }
                Attribute { value: &value, ..attribute }.write(bytes);
            }
        }
        if length == data.len() { Ok(()) } else { Err(damaged()) }
    }

    /// The section is four lists of pairs, each led by a zero and its own negative number. The last three
    /// are about function pointers in relocatable code, and must be empty.
    fn add_calls(&mut self, input: usize, data: &[u8]) -> Result<Vec<u8>> {
        let lead = |number: i32| [0i32, -number].map(i32::to_le_bytes).concat();
        let (first, others) = (lead(1), [lead(2), lead(3), lead(4)].concat());
        let Some(pairs) = data.strip_prefix(&*first).and_then(|rest| rest.strip_suffix(&*others))
        else {
            refuse!("the merge does not know the form of a part's call graph");
        };
        let own = &self.inputs[input];
        for pair in pairs.as_chunks::<4>().0.as_chunks::<2>().0 {
            let pair = pair.map(|symbol| u32::from_le_bytes(symbol) as usize);
            if !own.is_placeholder(own.symbol(pair[0], false)?) {
                for symbol in pair {
                    self.calls.extend(self.symbols.require(input, symbol)?.to_le_bytes());
                }
            }
        }
        Ok([first, others].concat())
    }

    fn append_relocations(
        &self,
        bytes: &mut Vec<u8>,
        input: usize,
        class: Class<'_>,
        section: &Section<'_>,
    ) -> Result<()> {
        let is_joined = class.kernel.is_none() && !class.is_of_base();
        let subject = self.section(input, section.header.sh_info.get(Le) as usize)?;
        for mut relocation in section.relocations()? {
            if !known::knows_relocation(relocation.kind) {
                refuse!("the merge does not know relocations of type {:#x}", relocation.kind);
            }
            let own = &self.inputs[input];
            if own.is_placeholder_section(own.symbol(relocation.symbol, false)?.section()) {
                continue;
            }
            if is_joined {
                let moved = self.contents[subject as usize].moved(relocation.offset as usize);
                relocation.offset = moved.ok_or_else(damaged)? as u64;
            }
            relocation.symbol = self.symbols.require(input, relocation.symbol)? as usize;
            relocation.write(&section.header, bytes);
        }
        Ok(())
    }

    fn finish(mut self) -> Result<File<'a>> {
        let (mut section_names, mut symbol_names) = (Strings::new(), Strings::new());
        let (mut sections, mut classes, mut twins) = (Vec::new(), Vec::new(), Vec::new());
        let contents = std::mem::take(&mut self.contents);
        for (&(input, index), Joined { mut bytes, .. }) in self.origins.iter().zip(contents) {
            let own = &self.inputs[input];
            let (class, Section { name, mut header, .. }) =
                (own.classes[index], own.file.sections[index].clone());
            let info = header.sh_info.get(Le);
            let info = match class.role {
                Role::Code => {
                    info & !SYMBOL_BITS
                        | self.symbols.require(input, (info & SYMBOL_BITS) as usize)?
                }
                // CUDA 13 gives the count of all the symbols, where ELF has the first global one.
                Role::Symbols if !class.is_mercury && counts_all_symbols(self.inputs) => {
                    self.symbols.count()
                }
                Role::Symbols => self.symbols.first_global,
                _ => self.section(input, info as usize)?,
            };
            header.sh_info.set(Le, info);
            header.sh_link.set(Le, self.section(input, header.sh_link.get(Le) as usize)?);
            header.sh_name.set(Le, section_names.add(own.names[index].into()));
            if class.role == Role::Symbols {
                let section = |input, index| self.section(input, index);
                bytes = self.symbols.write(
                    self.inputs,
                    class.is_mercury,
                    &mut symbol_names,
                    section,
                )?;
            } else if class.role == Role::Calls {
                bytes.splice(size_of::<u64>()..size_of::<u64>(), self.calls.iter().copied());
            }
            let is_twin = |(_, other, section): &(usize, Class<'_>, &Section<'_>)| {
                !other.is_mercury
                    && !section.data.is_empty()
                    && section.header.sh_offset == header.sh_offset
            };
            let twin = if class.is_mercury && class.kernel.is_none() {
                own.sections().find(is_twin)
            } else {
                None
            };
            twins
                .push(twin.and_then(|(index, ..)| Some(self.section(input, index).ok()? as usize)));
            sections.push(Section { name, header, data: bytes.into() });
            classes.push(class);
        }
        for (name, strings) in [(".shstrtab", section_names), (".strtab", symbol_names)] {
            sections[*self.numbers.get(name).ok_or_else(damaged)?].data = strings.bytes.into();
        }

        let base = &self.inputs[0];
        let mut file = File { header: base.file.header, sections, segments: Vec::new() };
        file.header
            .e_shstrndx
            .set(Le, self.section(0, file.header.e_shstrndx.get(Le).into())? as u16);
        if let (flags, Some(note)) = base.flags() {
            file.header.e_flags.set(Le, flags | self.section(0, note)? << 24);
        }
        layout::place(&mut file, &base.file, &classes, &twins);
        Ok(file)
    }
}

fn is_taken(inputs: &[Input<'_>], input: usize, index: usize) -> bool {
    let own = &inputs[input];
    !own.is_placeholder_section(index) && (input == 0 || !own.classes[index].is_of_base())
}

fn counts_all_symbols(inputs: &[Input<'_>]) -> bool {
    let table = inputs[0].find(Role::Symbols, false);
    table.is_some_and(|table| table.header.sh_info.get(Le) as usize == inputs[0].symbols[0].len())
}

/// The records of compatibility of a module that has the kernels of both.
fn compatibility(known: &[u8], more: &[u8]) -> Result<Vec<u8>> {
    if known.is_empty() || known == more {
        return Ok(more.into());
    }
    let mut bytes = Vec::new();
    for (one, other) in attributes(known).zip(attributes(more)) {
        let is_alike =
            (one.name, one.format, one.size()) == (other.name, other.format, other.size());
        let value: Vec<u8> = match known::joins_compatibility(one.name) {
            Some(join) if is_alike => {
                one.value.iter().zip(other.value).map(|(one, other)| join(*one, *other)).collect()
            }
            _ if one == other => one.value.into(),
            _ => refuse!("the parts disagree on the record of compatibility {:#04x}", one.name),
        };
        Attribute { value: &value, ..one }.write(&mut bytes);
    }
    if bytes.len() != known.len().max(more.len()) {
        refuse!("the parts have other records of compatibility");
    }
    Ok(bytes)
}
