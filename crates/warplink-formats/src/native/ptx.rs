//! The symbols of PTX, and what each refers to.

use foldhash::{HashMap, HashSet};

use super::{Code, Facts, Mention, Module};
use crate::Result;
use crate::ptx::{self, Item, Layout, Linkage, Role};
use crate::summary::{Binding, DebugLevel, Kind, Shape, Symbol};
use crate::text::offset_in;

pub fn read<'a>(text: String) -> Result<Module<'a>> {
    let parsed = ptx::Module::parse(&text)?;
    let mut module = Module { arch: Some(parsed.arch), ..Module::default() };
    module.header.debug = if parsed.debug {
        DebugLevel::Full
    } else if parsed.items.iter().any(|item| item.kind == ptx::Kind::File) {
        DebugLevel::Lines
    } else {
        DebugLevel::None
    };
    let (mut items, mut numbers) = (Vec::<&Item<'_>>::new(), HashMap::default());
    for item in parsed.items.iter().filter(|item| is_symbol(item)) {
        let number = *numbers.entry(item.name).or_insert(items.len());
        match items.get_mut(number) {
            Some(known) if item.is_definition() => *known = item,
            Some(_) => {}
            None => items.push(item),
        }
    }
    let offset = |part: &str| offset_in(&text, part);
    (module.symbols, module.facts) =
        items.iter().map(|item| describe(item, offset(item.text))).unzip();
    for (number, item) in items.iter().enumerate() {
        for mention in item.mentions() {
            let address = offset(item.text) + mention.range.start;
            match (mention.role, numbers.get(mention.word)) {
                // A variable that one function uses is declared inside it.
                (Role::Inner { declaration }, _) if declaration.starts_with(".shared") => {
                    let Some(inner) = ptx::items(declaration)?.pop() else { continue };
                    let (symbol, facts) =
                        describe(&Item { name: mention.word, ..inner }, offset(declaration));
                    let own =
                        Mention { symbol: module.symbols.len(), is_call: false, address: None };
                    module.facts[number].uses.push(own);
                    module.symbols.push(Symbol { binding: Binding::Private, ..symbol });
                    module.facts.push(facts);
                }
                (role @ (Role::Callee | Role::Address), Some(&symbol)) => {
                    let (is_call, address) = (role == Role::Callee, Some(address));
                    module.facts[number].uses.push(Mention { symbol, is_call, address });
                }
                _ => {}
            }
        }
    }
    for (alias, target) in parsed.items.iter().filter_map(Item::alias) {
        let Some((&alias, &symbol)) = numbers.get(alias).zip(numbers.get(target)) else { continue };
        module.symbols[alias].binding = binding(items[alias].linkage, true);
        module.facts[alias].uses.push(Mention { symbol, is_call: false, address: None });
    }
    Ok(Module { code: Code::Ptx(text), ..module })
}

/// Of the module's variables, by name.
pub fn alignments(text: &str) -> Option<HashMap<String, u64>> {
    let items = ptx::Module::parse(text).ok()?.items;
    let variables = items.iter().filter(|item| item.kind == ptx::Kind::Variable);
    let alignment = |item: &Item<'_>| Some((item.name.into(), describe(item, 0).1.alignment?));
    Some(variables.filter_map(alignment).collect())
}

fn is_symbol(item: &Item<'_>) -> bool {
    matches!(item.kind, ptx::Kind::Kernel | ptx::Kind::Function | ptx::Kind::Variable)
}

fn binding(linkage: Linkage, is_definition: bool) -> Binding {
    match (linkage, is_definition) {
        (Linkage::Weak, false) => Binding::Optional,
        (Linkage::Extern, _) | (_, false) => Binding::Undefined,
        (Linkage::Local, _) => Binding::Local,
        (Linkage::Visible, _) => Binding::Strong,
        (Linkage::Weak, _) => Binding::Weak,
        (Linkage::Common, _) => Binding::Common,
    }
}

fn describe(item: &Item<'_>, address: usize) -> (Symbol, Facts) {
    let head = item.head();
    let (kind, shape, alignment) = match item.kind {
        ptx::Kind::Kernel => (Kind::Kernel, Shape::Unknown, None),
        ptx::Kind::Function => {
            let shape = ptx::signature(head).map_or(Shape::Unknown, Shape::Function);
            (Kind::Function, shape, None)
        }
        _ => {
            let space = item.space().unwrap_or_default();
            let layout = Layout::of(head);
            // `name[] = {...}` takes its size from the initializer.
            let size =
                layout.map(|layout| layout.size).filter(|size| *size > 0 || item.body.is_none());
            (Kind::Variable, Shape::Variable { size, space }, layout.map(|layout| layout.alignment))
        }
    };
    let binding = binding(item.linkage, item.is_definition());
    let symbol = Symbol::new(item.name.to_owned(), kind, binding);
    let content = address..address + item.text.len();
    let facts = Facts { shape, alignment, content, address, uses: Vec::new() };
    (Symbol { discardable: binding == Binding::Weak, ..symbol }, facts)
}

/// The text less line info, and with the names that are private to its module numbered afresh.
pub fn canonical(text: &str, public: &HashSet<String>) -> Vec<u8> {
    let lines = text.split_inclusive('\n');
    let code: String = lines.filter(|line| !line.trim_start().starts_with(".loc\t")).collect();
    ptx::renumbered(&code, |word| {
        (word.starts_with(['$', '_']) || word.starts_with("prototype_")) && !public.contains(word)
    })
}
