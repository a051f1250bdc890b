//! Writes a unit as a module. Metadata and attribute groups are numbered in order of use, so the
//! text does not depend on what else was in the program.

use std::collections::HashMap;
use std::fmt::Write;

use warplink_formats::ir::{Function, ItemKind, Lexer, TokenKind, Variable};
use warplink_formats::types::Space;

use super::graph::{Graph, is_dead, is_reference};

pub enum Role {
    /// With this linkage, which is empty or starts with a space.
    Defined(&'static str),
    Declared,
}

/// What a back end wants in every module.
#[derive(Default)]
pub struct Dialect {
    /// Given to every function that is defined.
    pub function_attributes: &'static str,
    /// Whether `llvm.used` is to list the kernels and variables among the roots.
    pub lists_roots: bool,
    /// For libNVVM: the `nvvmir.version` to state, and the data layout.
    pub nvvm: Option<(String, &'static str)>,
}

struct Writer<'w, 'm, 'a> {
    graph: &'w Graph<'m, 'a>,
    /// The items to write, in order of first use.
    queue: Vec<usize>,
    /// For each of them, its new number if it has one.
    numbers: HashMap<usize, u32>,
    nodes: u32,
    groups: u32,
    out: String,
}

pub fn extract(
    graph: &Graph<'_, '_>,
    roots: &[usize],
    used: &[usize],
    dialect: &Dialect,
    role: impl Fn(usize) -> Role,
) -> String {
    let (queue, numbers, out) = Default::default();
    let mut writer = Writer { graph, queue, numbers, nodes: 0, groups: 0, out };
    for root in roots {
        writer.need(*root);
    }
    let (mut types, mut units, mut annotations) = (String::new(), Vec::new(), Vec::new());
    let (mut next, mut lists_written) = (0, false);
    loop {
        while let Some(&index) = writer.queue.get(next) {
            let (item, start) = (&graph.module.items[index], writer.out.len());
            next += 1;
            match (graph.is_definition(index), item.kind) {
                (true, kind) => {
                    let role = role(index);
                    annotations.extend(graph.annotations.get(&index).into_iter().flatten());
                    match kind {
                        ItemKind::Define => writer.function(item.text, &role, dialect),
                        _ => writer.variable(item.text, &role),
                    };
                }
                _ => writer.copy(item.text),
            }
            writer.out.push('\n');
            match item.kind {
                // A type has to be complete before an instruction needs its size.
                ItemKind::Type => types.extend(writer.out.drain(start..)),
                ItemKind::Node if item.value().starts_with("distinct !DICompileUnit") => {
                    units.push(item.text)
                }
                _ => {}
            }
        }
        if lists_written && annotations.is_empty() {
            break;
        }
        writer.list("nvvm.annotations", &std::mem::take(&mut annotations));
        if !std::mem::replace(&mut lists_written, true) {
            let elements = |flag| graph.module.node(flag).into_iter().flat_map(|n| n.elements);
            let is_debug_flag = |flag| elements(flag).any(|one| one.contains("Version\""));
            let flags = graph.module_flags.iter().copied();
            let flags = flags.filter(|flag| !(units.is_empty() && is_debug_flag(*flag)));
            writer.list("llvm.module.flags", &flags.collect::<Vec<_>>());
            if dialect.nvvm.is_none() {
                writer.list("nvvmir.version", graph.nvvm_version.as_slice());
            }
        }
    }
    let units: Vec<&str> =
        units.iter().map(|text| text.split(' ').next().unwrap_or_default()).collect();
    writer.list("llvm.dbg.cu", &units);
    writer.list_used(used);

    let mut text = String::with_capacity(types.len() + writer.out.len() + 500);
    for item in graph.preamble.iter().map(|item| &graph.module.items[*item]) {
        if dialect.nvvm.is_none() || item.kind != ItemKind::Target {
            let _ = writeln!(text, "{}", item.text);
        }
    }
    if let Some((version, layout)) = &dialect.nvvm {
        let _ = writeln!(
            text,
            "target triple = \"nvptx64-nvidia-cuda\"\ntarget datalayout = \"{layout}\""
        );
        let _ = writeln!(
            writer.out,
            "!nvvmir.version = !{{!{0}}}\n!{0} = !{{{version}}}",
            writer.nodes
        );
    }
    text + &types + &writer.out
}

impl Writer<'_, '_, '_> {
    fn need(&mut self, item: usize) -> u32 {
        *self.numbers.entry(item).or_insert_with(|| {
            self.queue.push(item);
            let counter = match self.graph.module.items[item].kind {
                ItemKind::Node => &mut self.nodes,
                ItemKind::Attributes => &mut self.groups,
                _ => return 0,
            };
            *counter += 1;
            *counter - 1
        })
    }

    /// Copies text, with references renumbered and their targets queued.
    fn copy(&mut self, text: &str) {
        let (mut lexer, mut done, mut comma) = (Lexer::new(text), 0, 0);
        while let Some(token) = lexer.next() {
            if !is_reference(token.kind) {
                match token.text {
                    "," => comma = token.start,
                    // A source offset for messages about inline assembly, which moves with any edit.
                    "!srcloc" if lexer.next().is_some_and(|node| node.kind == TokenKind::Node) => {
                        self.out.push_str(&text[done..comma]);
                        done = lexer.offset();
                    }
                    _ => {}
                }
                continue;
            }
            let Some(item) = self.graph.module.lookup(&token) else { continue };
            self.out.push_str(&text[done..token.start]);
            done = token.end();
            match token.kind {
                TokenKind::Global if is_dead(&token.name()) => self.out.push_str("undef"),
                TokenKind::Global => {
                    self.need(self.graph.canonical(item));
                    self.out.push('@');
                    self.out.push_str(self.graph.name(item));
                }
                TokenKind::Local => {
                    self.need(item);
                    self.out.push_str(token.text);
                }
                _ => {
                    let number = self.need(item);
                    let _ = write!(self.out, "{}{number}", &token.text[..1]);
                }
            }
        }
        self.out.push_str(&text[done..]);
    }

    fn list(&mut self, name: &str, entries: &[&str]) {
        if !entries.is_empty() {
            self.copy(&format!("!{name} = !{{{}}}\n", entries.join(", ")));
        }
    }

    fn list_used(&mut self, items: &[usize]) {
        let entry = |item: &usize| {
            let item = &self.graph.module.items[*item];
            let (ty, space) = match item.kind {
                ItemKind::Variable => Variable::parse(item.text)
                    .map(|variable| (variable.ty.to_owned(), variable.space))?,
                _ => (Function::parse(item.text)?.type_text(), Space::Generic),
            };
            let pointer =
                if ty == "ptr" { format!("ptr {space}") } else { format!("{ty} {space}*") };
            let cast = if space == Space::Generic { "bitcast" } else { "addrspacecast" };
            Some(format!("i8* {cast} ({pointer} @{} to i8*)", item.name))
        };
        let entries: Vec<String> = items.iter().filter_map(entry).collect();
        if !entries.is_empty() {
            let (count, entries) = (entries.len(), entries.join(", "));
            let _ = writeln!(
                self.out,
                "@llvm.used = appending global [{count} x i8*] [{entries}], section \"llvm.metadata\""
            );
        }
    }

    fn function(&mut self, text: &str, role: &Role, dialect: &Dialect) -> Option<()> {
        let function = Function::parse(text)?;
        let head =
            format!("{}{}({})", function.before_name, function.name.text, function.parameters);
        let tail = function.after_parameters;
        let is_past_attributes = |text: &str| {
            matches!(
                text,
                "section" | "partition" | "align" | "gc" | "prefix" | "prologue" | "personality"
            )
        };
        let end = Lexer::new(tail)
            .find(|token| token.kind == TokenKind::MetadataName || is_past_attributes(token.text));
        let (attributes, rest) = tail.split_at(end.map_or(tail.len(), |token| token.start));
        match role {
            Role::Declared => self.copy(&format!("declare{head}{attributes}")),
            Role::Defined(linkage) => {
                self.copy(&format!(
                    "define{linkage}{head}{attributes} {} {rest} {{",
                    dialect.function_attributes
                ));
                self.copy(function.body?);
                self.out.push('}');
            }
        }
        Some(())
    }

    fn variable(&mut self, text: &str, role: &Role) -> Option<()> {
        let variable = Variable::parse(text)?;
        self.copy(variable.name.text);
        match role {
            Role::Declared => {
                self.copy(&format!(" = external{} {}", variable.qualifiers, variable.ty));
                self.out.extend(variable.clause("align").into_iter().flat_map(|own| [", ", own]));
            }
            Role::Defined(linkage) => {
                let _ = write!(self.out, " ={linkage}");
                self.copy(variable.after_link_words(text));
            }
        }
        Some(())
    }
}
