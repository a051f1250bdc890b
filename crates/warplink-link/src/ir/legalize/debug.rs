//! Debug info. Whatever mix the inputs had, the program leaves here with one compile unit: ptxas
//! rejects several.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use warplink_formats::ir::{
    Function, Item, ItemKind, Lexer, Module, Node, Opcode, Patch, Variable, instructions, quote,
};
use warplink_formats::summary::DebugLevel;
use warplink_formats::text::offset_in;

use crate::model::{Abilities, reach};
use crate::resolve::legal_spelling;

/// The lists that a compile unit holds.
const LISTS: [&str; 4] = ["enums", "retainedTypes", "globals", "imports"];

/// Hands out new metadata nodes.
struct Nodes<'p, 'a> {
    patch: &'p mut Patch<'a>,
    next: u32,
}

impl Nodes<'_, '_> {
    fn add(&mut self, value: &str) -> String {
        let name = format!("!{}", self.next);
        self.next += 1;
        self.patch.append(&format!("{name} = {value}"));
        name
    }
}

fn functions<'m, 'a>(module: &'m Module<'a>) -> impl Iterator<Item = (&'m Item<'a>, Function<'a>)> {
    module.of_kind(ItemKind::Define).filter_map(|item| Some((item, Function::parse(item.text)?)))
}

pub fn strip_function<'a>(function: &Function<'a>, patch: &mut Patch<'a>) {
    let mut tokens = Lexer::new(function.after_parameters).skip_while(|token| token.text != "!dbg");
    tokens.by_ref().take(2).for_each(|token| patch.replace(token.text, ""));
    for instruction in instructions(function.body.unwrap_or("")) {
        if instruction.is_debug_record() {
            patch.replace(instruction.text, "");
        } else if instruction.attachment("!dbg").is_some() {
            // A loop's node names source lines too.
            let attachments = ["!dbg", "!llvm.loop"].map(|name| instruction.attachment(name));
            attachments.into_iter().flatten().for_each(|(_, whole)| patch.replace(whole, ""));
        }
    }
}

fn strip_variables<'a>(module: &Module<'a>, patch: &mut Patch<'a>) {
    for item in module.of_kind(ItemKind::Variable) {
        if let Some(clause) =
            Variable::parse(item.text).and_then(|variable| variable.clause("!dbg"))
        {
            let before = &item.text[..offset_in(item.text, clause)];
            patch.replace(&item.text[before.rfind(',').unwrap_or(before.len())..], "");
        }
    }
}

/// Removes all debug info; the nodes themselves go when nothing refers to them.
pub fn strip<'a>(module: &Module<'a>, patch: &mut Patch<'a>) {
    functions(module).for_each(|(_, function)| strip_function(&function, patch));
    strip_variables(module, patch);
}

pub fn unify<'a>(
    module: &Module<'a>,
    patch: &mut Patch<'a>,
    level: DebugLevel,
    backend: Abilities,
    renamed: &[String],
) {
    let nodes =
        module.of_kind(ItemKind::Node).filter_map(|item| Some((item, Node::parse(item.value())?)));
    let (units, others): (Vec<_>, Vec<_>) =
        nodes.partition(|(_, node)| node.class == "DICompileUnit");
    let Some((_, model)) =
        units.iter().min_by_key(|(item, _)| std::cmp::Reverse(DebugLevel::of_unit(item.text)))
    else {
        return;
    };
    let mut new = Nodes { patch, next: module.unused_number() };
    let unit = one_unit(module, &mut new, model, &units, level, backend);
    let no_type = new.add("!DISubroutineType(types: !{})");
    let old_units: HashSet<String> =
        units.iter().map(|(item, _)| format!("!{}", item.name)).collect();
    let symbols = linkage_names(module, renamed);
    for (item, node) in &others {
        if level == DebugLevel::Lines && node.class == "DISubprogram" {
            let name = symbols.get(&*item.name).copied();
            new.patch.replace(item.value(), subprogram_for_lines(node, name, &unit, &no_type));
            continue;
        }
        for (key, value) in node.fields() {
            if old_units.contains(value) {
                new.patch.replace(value, &unit);
            } else if key == "linkageName" {
                new.patch.replace(value, linkage_name(node, symbols.get(&*item.name).copied()));
            }
        }
        // PTX has no use for a file's checksum, which changes with every edit.
        if let ("DIFile", Some(file), Some(folder)) =
            (node.class, node.field("filename"), node.field("directory"))
        {
            new.patch
                .replace(item.value(), format!("!DIFile(filename: {file}, directory: {folder})"));
        }
    }
    if level == DebugLevel::Lines {
        strip_variables(module, new.patch);
    }
    locate_calls(module, &mut new, level, backend, &unit, &no_type);
}

fn fields_among(node: &Node<'_>, keys: &[&str]) -> Vec<String> {
    let fields = node.fields().filter(|(key, _)| keys.contains(key));
    fields.map(|(key, value)| format!("{key}: {value}")).collect()
}

fn one_unit<'a>(
    module: &Module<'a>,
    new: &mut Nodes<'_, 'a>,
    model: &Node<'a>,
    units: &[(&Item<'a>, Node<'a>)],
    level: DebugLevel,
    backend: Abilities,
) -> String {
    let kept =
        ["language", "sourceLanguageName", "file", "producer", "isOptimized", "runtimeVersion"];
    let mut fields = fields_among(model, &kept);
    if level == DebugLevel::Full {
        fields.push("emissionKind: FullDebug".into());
        // LLVM's name tables would need PTX 7.5, and no CUDA tool reads them.
        fields.extend(backend.is_llvm.then(|| "nameTableKind: None".into()));
        for list in LISTS {
            let lists = units.iter().filter_map(|(_, unit)| module.node(unit.field(list)?));
            let elements = lists.flat_map(|list| list.elements).unique().join(", ");
            if !elements.is_empty() {
                fields.push(format!("{list}: {}", new.add(&format!("!{{{elements}}}"))));
            }
        }
    } else {
        // Any other kind puts `debug` in `.target`, which stops ptxas from optimizing.
        fields.push("emissionKind: DebugDirectivesOnly".into());
    }
    new.add(&format!("distinct !DICompileUnit({})", fields.join(", ")))
}

/// The final names of renamed symbols, by the number of the node that describes each.
fn linkage_names<'r>(module: &Module<'_>, renamed: &'r [String]) -> HashMap<String, &'r str> {
    let node_of = |name: &str| {
        let item = &module.items[module.symbol(name)?];
        let node = match item.kind {
            ItemKind::Variable => {
                let expression =
                    Lexer::new(Variable::parse(item.text)?.clause("!dbg")?).nth(1)?.text;
                module.node(expression)?.field("var")?
            }
            _ => Function::parse(item.text)?.subprogram()?,
        };
        Some(node.strip_prefix('!')?.to_owned())
    };
    renamed.iter().filter_map(|name| Some((node_of(name)?, name.as_str()))).collect()
}

fn linkage_name(node: &Node<'_>, symbol: Option<&str>) -> String {
    match (symbol, node.string("linkageName").unwrap_or_default()) {
        (Some(name), _) => quote(name),
        (None, name) if name.is_empty() => quote(""),
        (None, name) => quote(&legal_spelling(&name)),
    }
}

/// A subprogram that refers to no types, so that a unit's text holds little beyond its own code.
fn subprogram_for_lines(
    node: &Node<'_>,
    symbol: Option<&str>,
    unit: &str,
    no_type: &str,
) -> String {
    let kept =
        ["name", "file", "line", "scopeLine", "isLocal", "isDefinition", "isOptimized", "spFlags"];
    let mut fields = fields_among(node, &kept);
    fields.extend(
        node.field("linkageName").map(|_| format!("linkageName: {}", linkage_name(node, symbol))),
    );
    fields.push(format!("scope: {}, type: {no_type}", node.field("file").unwrap_or("null")));
    match node.field("unit") {
        Some(_) => format!("distinct !DISubprogram({}, unit: {unit})", fields.join(", ")),
        None => format!("!DISubprogram({})", fields.join(", ")),
    }
}

/// Code keeps its lines through inlining only if the call has a location. So every call that lacks
/// one gets line 0, and a caller with no debug info gets a subprogram to hang that on.
///
/// libNVVM breaks a call at line 0 apart with `.loc`s, which cannot be mended in LTO-IR. So there
/// such a call gets its function's first line.
fn locate_calls<'a>(
    module: &Module<'a>,
    new: &mut Nodes<'_, 'a>,
    level: DebugLevel,
    backend: Abilities,
    unit: &str,
    no_type: &str,
) {
    let all: Vec<_> =
        functions(module).map(|(item, f)| (item, instructions(f.body.unwrap_or("")), f)).collect();
    let mut callers: HashMap<String, Vec<&str>> = HashMap::new();
    for (item, body, _) in all.iter().filter(|(.., function)| function.subprogram().is_none()) {
        for callee in body.iter().filter_map(|instruction| instruction.call()?.callee) {
            callers.entry(callee.name().into_owned()).or_default().push(&item.name);
        }
    }
    let described = all.iter().filter(|(.., function)| function.subprogram().is_some());
    let callers_of = |name: &str| callers.get(name).into_iter().flatten().copied();
    let reaches_lines = reach(described.map(|(item, ..)| &*item.name), callers_of);
    let reaches_lines: HashSet<&str> = reaches_lines.into_iter().collect();
    let mut no_file = None;
    for (item, body, function) in &all {
        let scope = match function.subprogram() {
            Some(subprogram) => subprogram.to_owned(),
            None if reaches_lines.contains(&*item.name) => {
                let file = no_file.get_or_insert_with(|| {
                    new.add("!DIFile(filename: \"<no debug info>\", directory: \"\")")
                });
                let (name, line) = (quote(&item.name), u8::from(backend.needs_lines_of_calls));
                let subprogram = new.add(&format!(
                    "distinct !DISubprogram(name: {name}, linkageName: {name}, scope: {file}, file: {file}, \
                     line: {line}, scopeLine: {line}, type: {no_type}, isDefinition: true, flags: DIFlagArtificial, unit: {unit})"
                ));
                new.patch.insert_after(function.after_parameters, format!(" !dbg {subprogram}"));
                subprogram
            }
            None => continue,
        };
        let line_of = |node| module.node(node)?.field("line").filter(|line| *line != "0");
        let first_line = function.subprogram().and_then(line_of).unwrap_or("1");
        let line = if backend.needs_lines_of_calls { first_line } else { "0" };
        let mut nowhere = None;
        for instruction in body {
            // With line info alone these describe nothing, and one of them can make libNVVM fail
            // with "Symbol name with unsupported characters".
            if instruction.is_debug_record() {
                if level == DebugLevel::Lines {
                    new.patch.replace(instruction.text, "");
                }
            } else if instruction.opcode == Opcode::Call {
                let own = instruction.attachment("!dbg");
                if own.is_some_and(|(node, _)| {
                    !backend.needs_lines_of_calls || line_of(node).is_some()
                }) {
                    continue;
                }
                let location = nowhere.get_or_insert_with(|| {
                    new.add(&format!("!DILocation(line: {line}, scope: {scope})"))
                });
                match own {
                    Some((node, _)) => new.patch.replace(node, &*location),
                    None => new.patch.insert_after(instruction.text, format!(", !dbg {location}")),
                }
            }
        }
    }
}
