//! One table of symbols for all the parts.

use std::borrow::Cow;

use foldhash::HashMap;
use object::LittleEndian as Le;
use object::elf::{self, Sym64};
use warplink_formats::Result;

use crate::input::{Input, Symbol};
use crate::known::Role;
use crate::{damaged, refuse};

/// ptxas numbers its own routines, such as the division of 64-bit integers, through the whole module.
const NUMBERED: &str = "$__internal_";

pub struct Symbols {
    /// The input of each symbol, and its number there.
    origins: Vec<(usize, usize)>,
    /// For each input, the new number of each of its symbols. Placeholders have none.
    numbers: Vec<Vec<Option<u32>>>,
    pub first_global: u32,
}

/// A table of strings, which starts as both of ptxas's do.
pub struct Strings<'a> {
    pub bytes: Vec<u8>,
    offsets: HashMap<Cow<'a, str>, u32>,
}

impl<'a> Strings<'a> {
    pub fn new() -> Self {
        let mut strings = Strings { bytes: Vec::new(), offsets: HashMap::default() };
        for name in ["", ".shstrtab", ".strtab"] {
            strings.add(name.into());
        }
        strings
    }

    pub fn add(&mut self, name: Cow<'a, str>) -> u32 {
        *self.offsets.entry(name).or_insert_with_key(|name| {
            let offset = self.bytes.len() as u32;
            self.bytes.extend(name.bytes().chain([0]));
            offset
        })
    }
}

/// The stretches of ptxas's table.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stretch {
    /// Weak symbols are among these.
    Local,
    Global,
    /// The sections that ptxas adds last, which Mercury's table lacks.
    Late,
}

impl Symbols {
    pub fn merge(inputs: &[Input<'_>]) -> Result<Self> {
        let numbers = inputs.iter().map(|input| vec![None; input.symbols[0].len()]).collect();
        let mut merged = Symbols { origins: Vec::new(), numbers, first_global: 0 };
        let mut shared: HashMap<(&str, bool, u8), u32> = HashMap::default();
        for stretch in [Stretch::Local, Stretch::Global, Stretch::Late] {
            if stretch == Stretch::Global {
                merged.first_global = merged.origins.len() as u32;
            }
            for (index, input) in inputs.iter().enumerate() {
                let parameters_are_late = crate::layout::has_parameters_last(input);
                for (number, symbol) in input.symbols[0].iter().enumerate() {
                    let class = input.classes[symbol.section()];
                    let own_stretch = if class.role == Role::Parameters && parameters_are_late {
                        Stretch::Late
                    } else if symbol.entry.st_bind() == elf::STB_GLOBAL {
                        Stretch::Global
                    } else {
                        Stretch::Local
                    };
                    if own_stretch != stretch
                        || input.is_placeholder(symbol)
                        || (index > 0 && class.is_of_base())
                    {
                        continue;
                    }
                    let next = merged.origins.len() as u32;
                    let new = if class.kernel.is_some() {
                        next
                    } else {
                        *shared.entry(identity(symbol)).or_insert(next)
                    };
                    merged.numbers[index][number] = Some(new);
                    if new == next {
                        merged.origins.push((index, number));
                    } else {
                        let (first, its_number) = merged.origins[new as usize];
                        let facts = |input: &Input<'_>, number: usize| {
                            input
                                .symbols
                                .each_ref()
                                .map(|table| table.get(number).map(Symbol::facts))
                        };
                        if facts(&inputs[first], its_number) != facts(input, number) {
                            refuse!("the parts disagree on the symbol `{}`", symbol.name);
                        }
                    }
                }
            }
        }
        merged.bind_variables(inputs);
        Ok(merged)
    }

    /// A part's variable stands for the base's of the same name, and so does a bank. Its sections of
    /// global memory are laid out in their own way, so their symbols stand for nothing.
    fn bind_variables(&mut self, inputs: &[Input<'_>]) {
        let base = inputs[0].symbols[0].iter().zip(&self.numbers[0]);
        let by_name: HashMap<&str, Option<u32>> =
            base.map(|(symbol, new)| (symbol.name, *new)).collect();
        for (input, numbers) in inputs.iter().zip(&mut self.numbers).skip(1) {
            for (symbol, new) in input.symbols[0].iter().zip(numbers) {
                let class = input.classes[symbol.section()];
                if class.is_of_base()
                    && !(symbol.is_section() && matches!(class.role, Role::Data | Role::Zeroed))
                {
                    *new = by_name.get(symbol.name).copied().flatten();
                }
            }
        }
    }

    /// The new number of an input's symbol, unless that is left out.
    pub fn number(&self, input: usize, old: usize) -> Option<u32> {
        self.numbers[input].get(old).copied().flatten()
    }

    pub fn require(&self, input: usize, old: usize) -> Result<u32> {
        match self.number(input, old) {
            Some(number) => Ok(number),
            None => refuse!("a part refers to a symbol that the merge leaves out"),
        }
    }

    pub fn count(&self) -> u32 {
        self.origins.len() as u32
    }

    /// The entries of one of the two tables. `section` gives the new number of an input's section.
    pub fn write<'a>(
        &self,
        inputs: &[Input<'a>],
        is_mercury: bool,
        strings: &mut Strings<'a>,
        section: impl Fn(usize, usize) -> Result<u32>,
    ) -> Result<Vec<u8>> {
        let (mut entries, mut routines) = (Vec::<Sym64<Le>>::new(), 0..);
        for (position, &(input, number)) in self.origins.iter().enumerate() {
            let Ok(symbol) = inputs[input].symbol(number, is_mercury) else { continue };
            if entries.len() != position {
                return Err(damaged());
            }
            let name = match routine(symbol.name) {
                Some(rest) => format!("{NUMBERED}{}{rest}", routines.next().unwrap_or(0)).into(),
                None => Cow::from(symbol.name),
            };
            let mut entry = symbol.entry;
            entry.st_name.set(Le, strings.add(name));
            entry.st_shndx.set(Le, section(input, symbol.section())? as u16);
            entries.push(entry);
        }
        Ok(object::bytes_of_slice(&entries).into())
    }
}

/// What follows the number, in the name of a routine of ptxas's own.
pub fn routine(name: &str) -> Option<&str> {
    Some(name.strip_prefix(NUMBERED)?.trim_start_matches(|c: char| c.is_ascii_digit()))
}

/// Symbols of the module itself that agree in this are one. Some have no name.
fn identity<'a>(symbol: &Symbol<'a>) -> (&'a str, bool, u8) {
    (
        symbol.name,
        symbol.is_section(),
        if symbol.name.is_empty() { symbol.entry.st_other } else { 0 },
    )
}
