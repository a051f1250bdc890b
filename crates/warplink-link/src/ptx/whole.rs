//! Finishes the PTX of a program that was compiled whole, leaving its order and debug sections be.

use std::collections::{HashMap, HashSet};

use warplink_formats::ptx::{self, Item, Kind, Linkage};

use super::BANNER;
use crate::resolve::Program;

pub fn finish_whole(text: &str, program: &Program) -> warplink_formats::Result<String> {
    let module = ptx::Module::parse(text)?;
    let definitions = module.items.iter().filter(|item| item.is_definition());
    let defined: HashMap<&str, &Item<'_>> = definitions.map(|item| (item.name, item)).collect();
    // A private symbol that had to be kept was external while it was optimized.
    let is_hidden =
        |name: &str| program.definition(name).is_some_and(|definition| !definition.is_visible());
    // The back end declares a function ahead of its uses in IR, but not of those in assembly.
    let named = program.named_in_assembly.iter().map(|index| &*program.definitions[*index].name);
    let mut prototypes = String::new();
    for item in named.filter_map(|name| defined.get(name)).filter(|i| i.kind == Kind::Function) {
        let directive = if is_hidden(item.name) { "" } else { item.directive };
        prototypes.extend([directive, item.prototype(), ";\n"]);
    }
    let mut declared = HashSet::new();
    let text = module.write(|item| {
        let definition = defined.get(item.name);
        let is_ahead = item.kind == Kind::Variable
            && definition.is_none_or(|own| own.text.as_ptr() > item.text.as_ptr());
        let new = match item.linkage {
            // A variable in a cycle is declared ahead of its definition, which has to stay visible.
            // ptxas wants the very same type in both, and libNVVM declares it as bytes.
            Linkage::Extern if is_ahead && declared.insert(item.name) => {
                let own = definition.map(|own| format!("{};", own.prototype()));
                [item.directive, own.as_deref().unwrap_or(item.text)].concat()
            }
            // Module-level assembly defines or declares what the IR could only declare.
            Linkage::Extern if definition.is_some() || item.kind == Kind::Variable => String::new(),
            Linkage::Visible if is_hidden(item.name) && !declared.contains(item.name) => {
                item.text.into()
            }
            _ => [item.directive, item.text].concat(),
        };
        Some(std::mem::take(&mut prototypes) + &new)
    });
    Ok(format!("{BANNER}{text}"))
}
