//! Proves that a part means by each number in its code what the base means by it.

use foldhash::HashMap;
use object::LittleEndian as Le;
use warplink_formats::Result;

use crate::input::{Input, Symbol};
use crate::known::Role;
use crate::refuse;

pub struct Base<'b, 'a> {
    input: &'b Input<'a>,
    variables: HashMap<&'a str, &'b Symbol<'a>>,
    /// What each slot holds the address of, in either form of the code.
    slots: [Vec<Slot<'a>>; 2],
}

#[derive(PartialEq)]
struct Slot<'a> {
    offset: u64,
    kind: u32,
    addend: i64,
    /// `None` for a placeholder.
    name: Option<&'a str>,
}

fn slots<'a>(input: &Input<'a>, is_mercury: bool) -> Result<Vec<Slot<'a>>> {
    let mut slots = Vec::new();
    for entry in input.relocations(Role::Slots, is_mercury)? {
        let symbol = input.symbol(entry.symbol, is_mercury)?;
        // Such a symbol would not say which variable is meant.
        if symbol.is_section() {
            refuse!("a slot refers to the section `{}`", symbol.name);
        }
        let name = (!input.is_placeholder(symbol)).then_some(symbol.name);
        slots.push(Slot { offset: entry.offset, kind: entry.kind, addend: entry.addend, name });
    }
    Ok(slots)
}

fn variables<'b, 'a>(input: &'b Input<'a>) -> impl Iterator<Item = &'b Symbol<'a>> {
    input.symbols[0].iter().filter(|symbol| {
        input.classes[symbol.section()].is_of_base()
            && !symbol.is_section()
            && !input.is_placeholder(symbol)
    })
}

impl<'b, 'a> Base<'b, 'a> {
    pub fn new(input: &'b Input<'a>) -> Result<Self> {
        let variables = variables(input).map(|symbol| (symbol.name, symbol)).collect();
        Ok(Base { input, variables, slots: [slots(input, false)?, slots(input, true)?] })
    }

    pub fn check(&self, part: &Input<'_>) -> Result<()> {
        let kind = |input: &Input<'_>| {
            let header = input.file.header;
            (
                header.e_ident.os_abi,
                header.e_ident.abi_version,
                header.e_version.get(Le),
                input.flags().0,
            )
        };
        if kind(part) != kind(self.input) {
            refuse!("the parts' ELF headers differ");
        }
        for is_mercury in [false, true] {
            self.check_slots(part, is_mercury)?;
            // A part declares either no `.const` variable or all of them, and initializes none.
            let [own, base] =
                [part, self.input].map(|input| input.data(Role::Constants, is_mercury));
            if !own.is_empty() && (own.len() != base.len() || own.iter().any(|byte| *byte != 0)) {
                refuse!("the parts disagree on the bank of `.const` variables");
            }
        }
        for variable in variables(part) {
            let place = |input: &Input<'_>, symbol: &Symbol<'_>| {
                let is_constant = input.classes[symbol.section()].role == Role::Constants;
                (is_constant.then_some(symbol.entry.st_value.get(Le)), symbol.entry.st_size.get(Le))
            };
            let in_base = self.variables.get(variable.name).map(|base| place(self.input, base));
            if in_base != Some(place(part, variable)) {
                refuse!("the parts disagree on the variable `{}`", variable.name);
            }
        }
        Ok(())
    }

    fn check_slots(&self, part: &Input<'_>, is_mercury: bool) -> Result<()> {
        let (own, base) = (slots(part, is_mercury)?, &self.slots[usize::from(is_mercury)]);
        for (index, slot) in own.iter().enumerate() {
            if let Some(name) = slot.name
                && base.get(index) != Some(slot)
            {
                refuse!("the parts disagree on the slot of `{name}`");
            }
        }
        let bank = part.data(Role::Slots, is_mercury);
        if bank.len() != own.len() * size_of::<u64>() || bank.iter().any(|byte| *byte != 0) {
            refuse!("a part has more than addresses in its bank of slots");
        }
        Ok(())
    }
}

/// The variables and the functions of the driver whose addresses a cubin has slots for, in their order.
pub fn slot_names(cubin: &[u8]) -> Result<Vec<&str>> {
    Ok(slots(&Input::read(cubin)?, false)?.into_iter().filter_map(|slot| slot.name).collect())
}
