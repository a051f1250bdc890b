//! What the partition has to know of a module: which items refer to which, and how ptxas numbers them.

use std::num::NonZeroUsize;

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use warplink_formats::ptx::{Item, Kind, Layout, Linkage, Mention, Module, Role, Tokens};
use warplink_formats::types::Space;
use warplink_session::jobs;

use crate::model::reach;
use crate::resolve::is_from_driver;

/// An item is known by its index. A symbol that is declared more than once is known by its definition.
pub struct Program<'m, 'a> {
    pub module: &'m Module<'a>,
    pub mentions: Vec<Vec<Mention<'a>>>,
    pub by_name: HashMap<&'a str, usize>,
    /// For each symbol, the items that declare or define it.
    pub declarations: HashMap<usize, Vec<usize>>,
    references: Vec<Vec<usize>>,
    /// Whether an item must be in the base, because of itself or of something that it reaches.
    pub is_tied: Vec<bool>,
    /// The `.global` variables, in the order in which ptxas gives slots to their addresses.
    pub slots: Vec<usize>,
    pub slot_of: HashMap<usize, usize>,
    /// The functions of the driver get slots too. ptxas compiles the last kernel first, and gives them to the
    /// functions that each kernel is the first to call, in the order of their declarations. The variables
    /// come after the first kernel's. This has that kernel's list, and then each list that is not empty.
    pub from_driver: Vec<Vec<usize>>,
    pub constants: Vec<usize>,
    /// What every part has: pragmas, and dynamic shared memory, whose alignment counts for all kernels.
    pub everywhere: Vec<usize>,
    /// The operands of each `.file` after its number, and the bytes under each label of `.debug_str`.
    pub files: HashMap<u32, &'a str>,
    pub strings: HashMap<&'a str, &'a str>,
}

impl<'m, 'a> Program<'m, 'a> {
    pub fn read(module: &'m Module<'a>, limit: NonZeroUsize) -> Result<Self, String> {
        if module.debug {
            return Err(FULL_DEBUG_INFO.into());
        }
        if module.arch.number() / 10 == 12
            && module.items.iter().any(|item| item.text.contains("cp.async.bulk"))
        {
            return Err("ptxas turns its bulk copies into calls of the driver".into());
        }
        let (by_name, mut declarations) = (module.by_name(), HashMap::<_, Vec<_>>::default());
        for index in module.items.iter().positions(is_symbol) {
            declarations.entry(by_name[module.items[index].name]).or_default().push(index);
        }
        let mentions = jobs::map(limit, &module.items, |_| 0, Item::mentions);
        let references = |mentions: &Vec<Mention<'a>>| {
            let uses = mentions.iter().filter(|m| matches!(m.role, Role::Callee | Role::Address));
            uses.filter_map(|mention| by_name.get(mention.word).copied()).unique().collect()
        };
        let mut program = Program {
            module,
            references: mentions.iter().map(references).collect(),
            mentions,
            by_name,
            declarations,
            is_tied: vec![false; module.items.len()],
            slots: Vec::new(),
            slot_of: HashMap::default(),
            from_driver: Vec::new(),
            constants: Vec::new(),
            everywhere: Vec::new(),
            files: HashMap::default(),
            strings: HashMap::default(),
        };
        (0..module.items.len()).try_for_each(|index| program.sort_item(index))?;
        // ptxas numbers the variables that the host can see first.
        program.slots.sort_by_key(|item| module.items[*item].linkage == Linkage::Local);
        program.slot_of = program.slots.iter().copied().zip(0..).collect();
        program.find_driver_functions()?;
        program.find_tied()?;
        Ok(program)
    }

    fn sort_item(&mut self, index: usize) -> Result<(), String> {
        let item @ Item { name, .. } = &self.module.items[index];
        match item.kind {
            Kind::Kernel | Kind::Function => {}
            Kind::Variable if item.is_dynamic_shared() => self.everywhere.push(index),
            Kind::Variable => {
                let unreadable = "a variable has a name that Warplink cannot read";
                let definition = *self.by_name.get(name).ok_or(unreadable)?;
                let defined = &self.module.items[definition];
                let is_plain = defined.is_definition()
                    && Layout::of(defined.head()).is_some_and(|layout| layout.size > 0);
                match item.space() {
                    _ if self.declarations[&definition][0] != index => {}
                    Some(Space::Global) if is_plain => self.slots.push(definition),
                    Some(Space::Constant) if is_plain => self.constants.push(definition),
                    Some(Space::Shared) if is_plain => {}
                    _ => return Err(format!("`{name}` is not a plain variable of a known size")),
                }
            }
            Kind::File => self.files.extend([item.file().ok_or("a `.file` has no number")?]),
            Kind::Section => {
                let body = item.body.map_or("", |body| &item.text[body + 1..item.text.len() - 1]);
                let labels = &self.mentions[index];
                if item.head().ends_with(".debug_str")
                    && labels.iter().all(|label| label.role == Role::DebugLabel)
                {
                    let starts = labels.iter().skip(1).map(|label| label.range.start);
                    for (label, end) in labels.iter().zip(starts.chain([item.text.len() - 1])) {
                        self.strings.insert(label.word, &item.text[label.range.end..end]);
                    }
                } else if Tokens::new(body).next().is_some() {
                    return Err(FULL_DEBUG_INFO.into());
                }
            }
            Kind::Other if item.text.starts_with(".pragma") => self.everywhere.push(index),
            Kind::Other => {
                let directive = item.text.split_whitespace().next().unwrap_or_default();
                return Err(format!("it has the directive `{directive}`"));
            }
        }
        Ok(())
    }

    fn find_driver_functions(&mut self) -> Result<(), String> {
        let is_undefined = |item: &usize| {
            let item = &self.module.items[*item];
            item.kind != Kind::Variable && !item.is_definition()
        };
        let kernels: Vec<usize> = self.definitions(Kind::Kernel).collect();
        let mut seen = HashSet::default();
        for kernel in kernels.into_iter().rev() {
            let (mut pending, mut new) = (vec![kernel], Vec::new());
            while let Some(item) = pending.pop() {
                if is_undefined(&item) {
                    let name = self.module.items[item].name;
                    if !is_from_driver(name) {
                        return Err(format!("it does not define `{name}`"));
                    }
                    new.push(item);
                }
                pending.extend(self.references[item].iter().filter(|other| seen.insert(**other)));
            }
            if self.from_driver.is_empty() || !new.is_empty() {
                new.sort_unstable();
                self.from_driver.push(new);
            }
        }
        Ok(())
    }

    /// ptxas numbers the functions whose address is taken within a module, so a pointer means nothing in
    /// another. It also calls such a function in a costlier way from everywhere, which a part would not know
    /// to do. And a variable that a function declares has no place in the base's list.
    fn find_tied(&mut self) -> Result<(), String> {
        let (items, mut pending) = (&self.module.items, Vec::new());
        for index in items.iter().positions(is_symbol) {
            for mention in &self.mentions[index] {
                let named = || self.by_name.get(mention.word).map(|item| items[*item].kind);
                let ties = match mention.role {
                    Role::Pointer { .. } => true,
                    Role::Inner { declaration } => {
                        !declaration.starts_with(".local") && !declaration.starts_with(".shared")
                    }
                    Role::Address => match named() {
                        Some(Kind::Kernel) => {
                            let name = mention.word;
                            return Err(format!("it takes the address of the kernel `{name}`"));
                        }
                        Some(Kind::Function) => {
                            pending.push(self.by_name[mention.word]);
                            true
                        }
                        _ => false,
                    },
                    Role::File(number) if !self.files.contains_key(&number) => {
                        return Err(LINE_INFO.into());
                    }
                    Role::DebugLabel if !self.strings.contains_key(mention.word) => {
                        return Err(LINE_INFO.into());
                    }
                    _ => false,
                };
                pending.extend(ties.then_some(index));
            }
        }
        let mut users = vec![Vec::new(); self.references.len()];
        for (user, references) in self.references.iter().enumerate() {
            references.iter().for_each(|item| users[*item].push(user));
        }
        let tied = reach(pending, |item| users[item].iter().copied());
        tied.into_iter().for_each(|item| self.is_tied[item] = true);
        Ok(())
    }

    pub fn definitions(&self, kind: Kind) -> impl Iterator<Item = usize> {
        let is_wanted = move |item: &Item<'_>| item.kind == kind && item.is_definition();
        self.module.items.iter().positions(is_wanted)
    }

    /// The symbols that `roots` reach, themselves included. A part has no initializers to reach through.
    pub fn reach(&self, roots: &[usize], through_initializers: bool) -> Vec<usize> {
        reach(roots.iter().copied(), |item| {
            let goes_on = through_initializers || self.module.items[item].kind != Kind::Variable;
            if goes_on { &self.references[item][..] } else { &[] }.iter().copied()
        })
    }
}

const FULL_DEBUG_INFO: &str = "it has full debug info";
const LINE_INFO: &str =
    "its line info refers to a file or a name in a way that Warplink does not know";

fn is_symbol(item: &Item<'_>) -> bool {
    matches!(item.kind, Kind::Kernel | Kind::Function | Kind::Variable) && !item.name.is_empty()
}
