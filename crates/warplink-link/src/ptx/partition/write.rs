//! The text of a part. What a compiler numbers through its whole module is numbered anew, and comments are
//! left out, so that the text does not depend on the rest of the module.

use std::collections::BTreeSet;
use std::fmt::Write;

use foldhash::HashMap;
use itertools::Itertools;
use warplink_cubin::PLACEHOLDER;
use warplink_formats::ptx::{Item, Kind, Mention, Role, Tokens, is_identifier};
use warplink_formats::types::Space;

use super::program::Program;

/// How the names start that are private to a function, and that have its position in them.
const NUMBERED: [&str; 3] = ["$L__", "__local_depot", "prototype_"];

struct Writer<'w, 'm, 'a> {
    program: &'w Program<'m, 'a>,
    out: String,
    /// The new number of each file and of each label in `.debug_str`, by order of first use.
    files: HashMap<u32, usize>,
    strings: HashMap<&'a str, usize>,
}

/// All the variables, and the functions and kernels among `symbols`.
pub fn base(program: &Program<'_, '_>, symbols: &[usize]) -> String {
    let mut writer = Writer::new(program);
    writer.symbols(symbols.iter().chain(program.from_driver.iter().flatten()).copied());
    writer.placeholder_kernels(&program.from_driver);
    writer.finish()
}

/// `from_driver` are the driver's functions whose slots come before the variables', and those after.
pub fn part(program: &Program<'_, '_>, symbols: &[usize], from_driver: &[Vec<usize>; 2]) -> String {
    let (items, mut writer) = (&program.module.items, Writer::new(program));
    let mut symbols: BTreeSet<usize> = symbols.iter().copied().collect();
    let [calls_early, calls_late] =
        from_driver.each_ref().map(|list| list.iter().any(|function| symbols.contains(function)));
    let last_slot = symbols.iter().filter_map(|symbol| program.slot_of.get(symbol)).max();
    let slots = if calls_late { program.slots.len() } else { last_slot.map_or(0, |last| last + 1) };
    for (slot, variable) in program.slots[..slots].iter().enumerate() {
        let _ = if symbols.contains(variable) {
            writeln!(writer.out, "{};", items[*variable].head())
        } else {
            writeln!(writer.out, ".global .b8 {PLACEHOLDER}{slot};")
        };
    }
    // Their bank is laid out by linkage, size and alignment.
    if symbols.iter().any(|symbol| items[*symbol].space() == Some(Space::Constant)) {
        for variable in program.constants.iter().map(|variable| &items[*variable]) {
            let _ = writeln!(writer.out, "{}{};", variable.directive, variable.head());
        }
    }
    symbols.retain(|symbol| matches!(items[*symbol].space(), None | Some(Space::Shared)));
    let orders_driver = calls_early || calls_late || (slots > 0 && !from_driver[0].is_empty());
    for function in if orders_driver { from_driver.concat() } else { Vec::new() } {
        symbols.remove(&function);
        writer.out.extend([items[function].directive, items[function].text, "\n"]);
    }
    writer.symbols(symbols.into_iter());
    if orders_driver {
        writer.placeholder_kernels(from_driver);
    }
    writer.finish()
}

impl<'w, 'm, 'a> Writer<'w, 'm, 'a> {
    fn new(program: &'w Program<'m, 'a>) -> Self {
        let header = program.module.items.first().map_or("", |item| item.before);
        let words = Tokens::new(header).map(|range| &header[range]);
        let spaced = words.flat_map(|word| [if word.starts_with('.') { "\n" } else { " " }, word]);
        let out = format!("{}\n", String::from_iter(spaced).trim_start());
        Writer { program, out, files: HashMap::default(), strings: HashMap::default() }
    }

    /// Every declaration of these symbols, in the module's order.
    fn symbols(&mut self, symbols: impl Iterator<Item = usize>) {
        let program = self.program;
        let declarations =
            symbols.flat_map(|symbol| &program.declarations[&symbol]).chain(&program.everywhere);
        for index in declarations.collect::<BTreeSet<_>>() {
            let item = &program.module.items[*index];
            self.out.push_str(item.directive);
            match item.kind {
                Kind::Kernel | Kind::Function => {
                    self.function(item.text, &program.mentions[*index])
                }
                _ => self.out.push_str(item.text),
            }
            self.out.push('\n');
        }
    }

    fn function(&mut self, text: &'a str, mentions: &[Mention<'a>]) {
        let is_of_lines = |m: &&Mention<'_>| matches!(m.role, Role::File(_) | Role::DebugLabel);
        let mut of_lines = mentions.iter().filter(is_of_lines).peekable();
        let (mut private, mut done, mut end) = (HashMap::default(), 0, 0);
        for range in Tokens::new(text) {
            let (gap, word) = (&text.as_bytes()[end..range.start], &text[range.clone()]);
            if gap.contains(&b'/') {
                self.out.extend([&text[done..end], if gap.contains(&b'\n') { "\n" } else { " " }]);
                done = range.start;
            }
            end = range.end;
            let role = of_lines.next_if(|mention| mention.range == range).map(|found| found.role);
            let (start, number) = match role {
                Some(Role::File(file)) => ("", number_of(&mut self.files, file)),
                Some(_) => (STRING, number_of(&mut self.strings, word)),
                None => match NUMBERED.iter().find(|start| word.starts_with(*start)) {
                    Some(start)
                        if is_identifier(word) && !self.program.by_name.contains_key(word) =>
                    {
                        (*start, number_of(&mut private, word))
                    }
                    _ => continue,
                },
            };
            let _ = write!(self.out, "{}{start}{number}", &text[done..range.start]);
            done = range.end;
        }
        self.out.push_str(&text[done..]);
    }

    /// Kernels that ptxas compiles before all others, one for each list of the driver's functions, so that
    /// those get their slots in this order. Each call has a guard: one that never returns would hide the rest.
    fn placeholder_kernels(&mut self, lists: &[Vec<usize>]) {
        for (kernel, functions) in lists.iter().enumerate().rev() {
            let _ = writeln!(
                self.out,
                ".visible .entry {PLACEHOLDER}kernel{kernel}() {{\n.reg .b32 %thread; .reg .pred %chosen;\nmov.u32 %thread, %tid.x;"
            );
            for (number, function) in functions.iter().enumerate() {
                let call = call_of(&self.program.module.items[*function]);
                let _ = writeln!(self.out, "setp.eq.u32 %chosen, %thread, {number};\n{call}");
            }
            self.out.push_str("ret;\n}\n");
        }
    }

    fn finish(mut self) -> String {
        for (file, number) in by_number(self.files) {
            let _ = writeln!(self.out, ".file {number}{}", self.program.files[&file]);
        }
        if !self.strings.is_empty() {
            self.out.push_str(".section .debug_str\n{\n");
            for (label, number) in by_number(self.strings) {
                let bytes = self.program.strings[label].trim_end();
                let _ = writeln!(self.out, "{STRING}{number}{bytes}");
            }
            self.out.push_str("}\n");
        }
        self.out
    }
}

const STRING: &str = "$L__info_string";

fn number_of<K: std::hash::Hash + Eq>(numbers: &mut HashMap<K, usize>, key: K) -> usize {
    let next = numbers.len() + 1;
    *numbers.entry(key).or_insert(next)
}

fn by_number<K>(numbers: HashMap<K, usize>) -> impl Iterator<Item = (K, usize)> {
    numbers.into_iter().sorted_by_key(|(_, number)| *number)
}

/// A block that declares a function's own parameters and calls it with them, if `%chosen` holds.
fn call_of(function: &Item<'_>) -> String {
    let head = function.head();
    let words: Vec<&str> = Tokens::new(head).map(|range| &head[range]).collect();
    let (result, parameters) =
        words.split_at(words.iter().position(|word| *word == function.name).unwrap_or(0));
    let mut declarations = String::new();
    let [result, parameters] = [result, parameters].map(|words| {
        let list = words.split(|word| matches!(*word, "(" | ")")).nth(1).unwrap_or_default();
        let each = list.split(|word| *word == ",").filter(|words| !words.is_empty());
        let names = each.filter_map(|words| {
            declarations += &format!("{}; ", words.join(" "));
            words.iter().copied().find(|word| is_identifier(word))
        });
        names.format(", ").to_string()
    });
    let result = if result.is_empty() { result } else { format!("({result}), ") };
    format!("{{ {declarations}@%chosen call {result}{}, ({parameters}); }}", function.name)
}
