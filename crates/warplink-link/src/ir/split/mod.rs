//! Split: cuts the program into units that are compiled, and cached, each by itself.
//!
//! A unit is a kernel, or a group of small ones, with private copies of all that it reaches, so it is
//! optimized as it would be in the whole program. What has an identity (a writable variable, anything whose address counts,
//! a symbol that the host looks up) is defined in one unit and imported by the others.

mod cost;
mod extract;
mod graph;

use std::collections::HashSet;

use itertools::Itertools;
use warplink_formats::ir::{Item, ItemKind, Module};
use warplink_formats::summary::{Binding, Kind};

pub use extract::Dialect;

use crate::model::Options;
use crate::resolve::Program;
use extract::Role;
use graph::Graph;

/// A constant with more text than this is not copied into every unit that reads it.
const LARGE_CONSTANT: usize = 32 << 10;

#[derive(Clone, Debug)]
pub struct Unit {
    /// The items that the unit defines for others.
    roots: Vec<usize>,
    scope: Scope,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Scope {
    /// Everything is private to the one unit.
    Whole,
    /// One of several, by its number.
    Part(usize),
    /// The roots alone; all else is declared.
    Isolated,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Owner {
    Nobody,
    Unit(usize),
    Several,
}

pub struct Split<'s, 'a> {
    graph: Graph<'s, 'a>,
    program: &'s Program,
    relocatable: bool,
    /// The program is one unit, whose PTX needs no join.
    pub is_whole: bool,
    owners: Vec<Owner>,
    /// The units that are certainly needed.
    pub units: Vec<Unit>,
}

impl<'s, 'a> Split<'s, 'a> {
    pub fn new(
        module: &'s Module<'a>,
        program: &'s Program,
        whole: bool,
        options: &Options,
    ) -> Self {
        let graph = Graph::new(module);
        let roots = program.definitions.iter().filter(|definition| definition.root.is_some());
        let roots = roots.filter_map(|definition| module.symbol(&definition.name));
        let roots: Vec<usize> = roots.sorted_by_key(|item| &module.items[*item].name).collect();
        let (relocatable, owners, units) = (options.relocatable, Vec::new(), Vec::new());
        let mut split = Split { graph, program, relocatable, is_whole: whole, owners, units };
        if whole {
            split.units.push(Unit { roots, scope: Scope::Whole });
            return split;
        }
        let (variables, functions): (Vec<usize>, Vec<usize>) =
            roots.into_iter().partition(|item| split.is_variable(*item));
        let mut groups = if options.splits_finely {
            functions.into_iter().map(|function| vec![function]).collect()
        } else {
            cost::group_kernels(&split.graph, &functions)
        };
        groups.push(variables);
        split.find_owners(groups.iter());
        let shared = (0..module.items.len()).filter(|item| {
            split.owners[*item] == Owner::Several
                && split.is_variable(*item)
                && split.has_identity(*item)
                && !split.is_root(*item)
        });
        let shared: Vec<usize> = shared.sorted_by_key(|item| split.graph.name(*item)).collect();
        groups.last_mut().into_iter().for_each(|variables| variables.extend(&shared));
        let units =
            groups.into_iter().zip(0..).map(|(roots, n)| Unit { roots, scope: Scope::Part(n) });
        split.units = units.filter(|unit| !unit.roots.is_empty()).collect();
        split
    }

    /// The unit for a definition that other units turned out to need by name.
    pub fn unit_for(&self, name: &str) -> Option<Unit> {
        let item = self.graph.module.symbol(name).filter(|item| self.graph.is_definition(*item))?;
        Some(Unit { roots: vec![item], scope: Scope::Part(usize::MAX) })
    }

    /// These definitions and no others, to find the one that a back end dies on.
    pub fn isolate(&self, names: &[String]) -> Unit {
        Unit {
            roots: names.iter().filter_map(|name| self.graph.module.symbol(name)).collect(),
            scope: Scope::Isolated,
        }
    }

    pub fn root_names(&self, unit: &Unit) -> Vec<String> {
        unit.roots.iter().map(|item| self.graph.name(*item).to_owned()).collect()
    }

    /// A guess at how long a unit takes to compile.
    pub fn weight(&self, unit: &Unit) -> usize {
        self.items(unit).map(|item| item.text.len()).sum()
    }

    fn items(&self, unit: &Unit) -> impl Iterator<Item = &Item<'a>> {
        self.graph.reach(&unit.roots).into_iter().map(|item| &self.graph.module.items[item])
    }

    /// The names of the definitions that a unit reaches.
    pub fn definition_names(&self, unit: &Unit) -> Vec<String> {
        let defined = self.items(unit).filter(|item| self.program.definition(&item.name).is_some());
        defined.map(|item| item.name.to_string()).collect()
    }

    /// The unit as a module of its own, with `also` kept through optimization. It holds nothing of
    /// the rest of the program, so its hash changes only when the unit does.
    pub fn text(&self, unit: &Unit, also: &[String], dialect: &Dialect) -> String {
        let also = also.iter().filter_map(|name| self.graph.module.symbol(name));
        let roots: Vec<usize> = unit.roots.iter().copied().chain(also).collect();
        let is_root: HashSet<usize> = roots.iter().copied().collect();
        let is_looked_up = |item: &usize| {
            self.definition(*item).is_some_and(|definition| definition.kind != Kind::Function)
        };
        let listed = if dialect.lists_roots { &roots[..] } else { &[] };
        let used: Vec<usize> = listed.iter().copied().filter(is_looked_up).collect();
        extract::extract(&self.graph, &roots, &used, dialect, |item| match unit.scope {
            _ if is_root.contains(&item) => Role::Defined(self.linkage(item)),
            Scope::Isolated => Role::Declared,
            Scope::Part(number)
                if self.has_identity(item) && self.owners[item] != Owner::Unit(number) =>
            {
                let is_kernel =
                    self.definition(item).is_some_and(|definition| definition.kind == Kind::Kernel);
                let is_worth_seeing = !self.is_variable(item)
                    || (self.graph.is_constant(item) && !self.is_large(item));
                if is_worth_seeing && !is_kernel {
                    Role::Defined(" available_externally")
                } else {
                    Role::Declared
                }
            }
            _ => Role::Defined(" internal"),
        })
    }

    fn linkage(&self, item: usize) -> &'static str {
        match self.definition(item).map(|definition| definition.binding) {
            Some(Binding::Weak | Binding::Common) if self.relocatable => " weak",
            // Not `linkonce_odr`, which a back end drops when its own module does not use it.
            Some(Binding::Mergeable) if self.relocatable => " weak_odr",
            _ => "",
        }
    }

    fn definition(&self, item: usize) -> Option<&crate::resolve::Definition> {
        self.program.definition(&self.graph.module.items[item].name)
    }

    fn is_root(&self, item: usize) -> bool {
        self.definition(item).is_some_and(|definition| definition.root.is_some())
    }

    fn is_variable(&self, item: usize) -> bool {
        self.graph.module.items[item].kind == ItemKind::Variable
    }

    fn is_large(&self, item: usize) -> bool {
        self.graph.module.items[item].text.len() > LARGE_CONSTANT
    }

    fn has_identity(&self, item: usize) -> bool {
        self.graph.is_definition(item)
            && (self.is_root(item)
                || self.graph.address_matters(item)
                || (self.is_variable(item) && self.is_large(item)))
    }

    fn find_owners<'g>(&mut self, groups: impl Iterator<Item = &'g Vec<usize>>) {
        self.owners = vec![Owner::Nobody; self.graph.module.items.len()];
        for (number, roots) in groups.enumerate() {
            for item in self.graph.reach(roots) {
                let is_first = self.owners[item] == Owner::Nobody;
                self.owners[item] = if is_first { Owner::Unit(number) } else { Owner::Several };
            }
        }
    }
}
