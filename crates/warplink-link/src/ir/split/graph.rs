//! Which symbols of the merged text refer to which.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use warplink_cache::Key;
use warplink_formats::ir::{ItemKind, Lexer, Module, TokenKind, Variable};

use crate::model::{ANONYMOUS, reach};

#[derive(Clone, Default)]
struct Facts {
    refers_to: Vec<usize>,
    is_definition: bool,
    is_constant: bool,
    address_matters: bool,
}

pub struct Graph<'m, 'a> {
    pub module: &'m Module<'a>,
    /// The entries of `nvvm.annotations`, by the item that each is about.
    pub annotations: HashMap<usize, Vec<&'a str>>,
    /// The items that every unit starts with.
    pub preamble: Vec<usize>,
    pub module_flags: Vec<&'a str>,
    pub nvvm_version: Option<&'a str>,
    facts: Vec<Facts>,
    /// Anonymous constants are named for their content, and equal ones are one.
    anonymous: HashMap<usize, (String, usize)>,
}

impl<'m, 'a> Graph<'m, 'a> {
    pub fn new(module: &'m Module<'a>) -> Self {
        let mut facts = vec![Facts::default(); module.items.len()];
        for (index, item) in module.items.iter().enumerate().filter(|(_, item)| item.is_symbol()) {
            let variable =
                (item.kind == ItemKind::Variable).then(|| Variable::parse(item.text)).flatten();
            facts[index].is_definition = item.kind == ItemKind::Define
                || variable.as_ref().is_some_and(|v| v.value.is_some());
            if let Some(variable) = variable {
                facts[index].is_constant = variable.keyword == "constant"
                    && !variable.has_qualifier("externally_initialized");
                facts[index].address_matters =
                    !(facts[index].is_constant && variable.has_qualifier("unnamed_addr"));
            }
            for (token, is_called) in Lexer::globals(item.text).skip(1) {
                let (Some(other), false) = (module.lookup(&token), is_dead(&token.name())) else {
                    continue;
                };
                facts[index].refers_to.push(other);
                facts[other].address_matters |=
                    !is_called && module.items[other].kind == ItemKind::Define;
            }
        }

        let is_preamble = |item: &usize| {
            matches!(module.items[*item].kind, ItemKind::Target | ItemKind::Assembly)
        };
        // Modules that were merged as text each brought their own flags.
        let mut keys = HashSet::new();
        let mut module_flags = module.named("llvm.module.flags");
        module_flags.retain(|flag| {
            module.node(flag).is_some_and(|node| keys.insert(node.elements.get(1).copied()))
        });
        let versions = module.named("nvvmir.version").into_iter();
        let mut graph = Graph {
            module,
            annotations: module.annotations().into_iter().into_group_map(),
            preamble: (0..module.items.len()).filter(is_preamble).collect(),
            module_flags,
            nvvm_version: versions
                .max_by_key(|version| module.node(version).map(|node| node.elements.len())),
            facts,
            anonymous: HashMap::new(),
        };
        graph.name_anonymous_constants();
        graph
    }

    fn name_anonymous_constants(&mut self) {
        let is_anonymous = |item: &usize| {
            self.facts[*item].is_constant && self.module.items[*item].name.starts_with(ANONYMOUS)
        };
        let mut pending: Vec<usize> = (0..self.facts.len()).rev().filter(is_anonymous).collect();
        let mut first_with_name = HashMap::new();
        // The resolver has ruled out cycles among variables.
        while let Some(&item) = pending.last() {
            let unnamed =
                |other: &&usize| is_anonymous(other) && !self.anonymous.contains_key(other);
            let before = pending.len();
            pending.extend(self.facts[item].refers_to.iter().filter(unnamed));
            if pending.len() > before {
                continue;
            }
            let text = self.module.items[item].text;
            let (mut key, mut done) = (Key::builder("constant"), text.find('=').unwrap_or(0));
            for (token, _) in Lexer::globals(text).skip(1) {
                let name = self.module.lookup(&token).map_or(token.text, |other| self.name(other));
                key = key.part(&text[done..token.start]).part(name);
                done = token.end();
            }
            let name =
                format!("{ANONYMOUS}{}", &key.part(&text[done..]).finish().to_string()[..24]);
            let first = *first_with_name.entry(name.clone()).or_insert(item);
            self.anonymous.insert(item, (name, first));
            pending.pop();
        }
    }

    pub fn name(&self, item: usize) -> &str {
        self.anonymous.get(&item).map_or(&self.module.items[item].name, |(name, _)| name)
    }

    /// The item that stands for this one, and for all that equal it.
    pub fn canonical(&self, item: usize) -> usize {
        self.anonymous.get(&item).map_or(item, |(_, first)| *first)
    }

    pub fn is_definition(&self, item: usize) -> bool {
        self.facts[item].is_definition
    }

    pub fn is_constant(&self, item: usize) -> bool {
        self.facts[item].is_constant
    }

    /// Whether two copies of it could be told apart.
    pub fn address_matters(&self, item: usize) -> bool {
        self.facts[item].address_matters
    }

    /// The symbols that an item names, each as often as it does.
    pub fn references(&self, item: usize) -> impl Iterator<Item = usize> {
        self.facts[item].refers_to.iter().map(|other| self.canonical(*other))
    }

    /// The symbols that `roots` reach. Each comes after those that it names, unless they form a cycle.
    pub fn callees_first(&self, roots: &[usize]) -> Vec<usize> {
        let (mut order, mut seen) = (Vec::new(), vec![false; self.facts.len()]);
        let mut pending: Vec<(usize, bool)> = roots.iter().map(|root| (*root, false)).collect();
        while let Some((item, is_finished)) = pending.pop() {
            if is_finished {
                order.push(item);
            } else if !std::mem::replace(&mut seen[item], true) {
                pending.push((item, true));
                pending.extend(self.references(item).map(|other| (other, false)));
            }
        }
        order
    }

    /// The symbols that `roots` reach, themselves included.
    pub fn reach(&self, roots: &[usize]) -> Vec<usize> {
        reach(roots.iter().copied(), |item| self.references(item))
    }
}

/// Dead symbols lost their names in the merge. Only debug info can still refer to one.
pub fn is_dead(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_digit())
}

/// Whether a token names something at the top level of a module.
pub fn is_reference(kind: TokenKind) -> bool {
    matches!(kind, TokenKind::Global | TokenKind::Local | TokenKind::Node | TokenKind::Attributes)
}
