//! The resolver's view of textual IR.

use std::collections::{HashMap, HashSet};

use super::{Function, Item, ItemKind, Lexer, Module, TokenKind, Variable, instructions};
use crate::summary::{
    Binding, BuiltFor, DebugLevel, Frontend, Header, Kind, Line, Reference, Shape, Site, Summary,
    Symbol, Use,
};
use crate::text::offset_in;
use crate::{Error, Result};

pub struct TextSummary<'a> {
    module: Module<'a>,
    header: Header,
    symbols: Vec<Symbol>,
    /// The item of each symbol.
    items: Vec<usize>,
    /// The symbol of each item.
    symbol_of: HashMap<usize, usize>,
}

fn first_string(text: &str) -> String {
    let string = Lexer::new(text).find(|token| token.kind == TokenKind::String);
    string.map(|token| token.name().into_owned()).unwrap_or_default()
}

impl<'a> TextSummary<'a> {
    pub fn read(text: &'a str) -> Result<Self> {
        let module = Module::parse(text)?;
        let (symbols, items, symbol_of) = Default::default();
        let mut summary =
            TextSummary { header: header(&module), module, symbols, items, symbol_of };
        let comdats = summary.module.of_kind(ItemKind::Comdat);
        let comdats: HashMap<&str, &str> =
            comdats.map(|item| (&*item.name, item.value())).collect();
        for (index, item) in summary.module.items.iter().enumerate() {
            if item.is_symbol() {
                let offset = offset_in(text, item.text);
                let malformed = || format!("`@{}` is incomplete or malformed", item.name);
                let symbol = symbol(item, &comdats)
                    .ok_or_else(|| Error::in_text(text, offset, malformed()))?;
                summary.symbol_of.insert(index, summary.symbols.len());
                summary.symbols.push(symbol);
                summary.items.push(index);
            }
        }
        summary.check_names()?;
        summary.mark();
        Ok(summary)
    }

    pub fn module(&self) -> &Module<'a> {
        &self.module
    }

    pub fn symbol_count(&self) -> usize {
        self.symbols.len()
    }

    pub fn item(&self, symbol: usize) -> &Item<'a> {
        &self.module.items[self.items[symbol]]
    }

    /// The symbol that the item at this index declares or defines.
    pub fn symbol_of(&self, item: usize) -> Option<usize> {
        self.symbol_of.get(&item).copied()
    }

    /// A name that nothing in the module declares is what a cut at the end of a line leaves.
    fn check_names(&self) -> Result<()> {
        for token in Lexer::new(self.module.text) {
            let must_exist = matches!(token.kind, TokenKind::Global | TokenKind::Node);
            if must_exist && self.module.lookup(&token).is_none() {
                let message = format!("`{}` is used but never declared", token.text);
                return Err(Error::in_text(self.module.text, token.start, message));
            }
        }
        Ok(())
    }

    /// Applies what is said of a symbol away from its definition.
    fn mark(&mut self) {
        for (item, entry) in self.module.annotations() {
            let elements = self.module.node(entry).map(|node| node.elements).unwrap_or_default();
            let is_kernel = |pair: &[&str]| pair[0] == "!\"kernel\"" && !pair[1].ends_with(" 0");
            if elements.windows(2).any(is_kernel) {
                self.symbols[self.symbol_of[&item]].kind = Kind::Kernel;
            }
        }
        for index in 0..self.symbols.len() {
            if Symbol::lists_used(&self.symbols[index].name) {
                for used in self.named_in(self.item(index).value()) {
                    self.symbols[used].used = true;
                }
            }
            self.symbols[index].kind = self.symbols[self.aliasee(index)].kind;
        }
    }

    fn named_in(&self, text: &str) -> Vec<usize> {
        let globals = Lexer::new(text).filter(|token| token.kind == TokenKind::Global);
        globals.filter_map(|token| self.symbol_of(self.module.lookup(&token)?)).collect()
    }

    /// The end of a chain of aliases.
    fn aliasee(&self, mut symbol: usize) -> usize {
        let mut seen = HashSet::new();
        while self.symbols[symbol].alias && seen.insert(symbol) {
            symbol = self.named_in(self.item(symbol).value()).first().copied().unwrap_or(symbol);
        }
        symbol
    }

    fn function(&self, symbol: usize) -> Option<Function<'a>> {
        let item = self.item(symbol);
        (item.kind != ItemKind::Variable).then(|| Function::parse(item.text)).flatten()
    }

    fn debug_line(&self, node: &'a str) -> Option<Line> {
        let mut node = self.module.node(node)?;
        if let Some(variable) = node.field("var") {
            node = self.module.node(variable)?;
        }
        let line = node.field("line")?.parse().ok().filter(|line| *line > 0)?;
        let file =
            node.field("file").or_else(|| self.module.node(node.field("scope")?)?.field("file"));
        Some(Line { file: self.module.node(file?)?.string("filename")?.into_owned(), line })
    }
}

fn header(module: &Module<'_>) -> Header {
    let triple = module.of_kind(ItemKind::Target).find(|item| item.name == "triple");
    let units = module.named("llvm.dbg.cu").into_iter();
    let units = units.filter_map(|unit| module.lookup(&Lexer::new(unit).next()?));
    let lines = module.of_kind(ItemKind::Assembly).map(|item| first_string(item.text) + "\n");
    let idents = module.named("llvm.ident").into_iter();
    let idents =
        idents.filter_map(|ident| Some(first_string(module.node(ident)?.elements.first()?)));
    let levels = units.map(|unit| DebugLevel::of_unit(module.items[unit].text));
    Header {
        triple: triple.map(|item| first_string(item.text)).unwrap_or_default(),
        debug: levels.max().unwrap_or_default(),
        assembly: lines.collect(),
        frontend: Frontend::of(idents, !module.named("nvvmir.version").is_empty()),
    }
}

fn symbol(item: &Item<'_>, comdats: &HashMap<&str, &str>) -> Option<Symbol> {
    let mut symbol = Symbol::new(item.name.to_string(), Kind::Function, Binding::Strong);
    let (words, comdat, is_defined) = if item.kind == ItemKind::Variable {
        let variable = Variable::parse(item.text)?;
        let section = variable.clause("section").map(first_string).unwrap_or_default();
        symbol.kind = Kind::Variable;
        symbol.alias = variable.is_alias();
        symbol.constant = variable.keyword == "constant";
        symbol.any_address = variable.has_qualifier("unnamed_addr");
        symbol.thread_local = variable.has_qualifier("thread_local");
        symbol.constructors = Symbol::lists_constructors(&item.name, &section);
        let is_defined = variable.value.is_some() && variable.keyword != "ifunc";
        (variable.link_words, variable.clause("comdat"), is_defined)
    } else {
        let function = Function::parse(item.text)?;
        if Lexer::new(function.before_name).any(|token| matches!(token.text, "ptx_kernel" | "cc71"))
        {
            symbol.kind = Kind::Kernel;
        }
        (function.link_words, function.comdat(), function.body.is_some())
    };
    for word in words.split_whitespace() {
        symbol.hidden |= word == "hidden";
        symbol.discardable |= word.starts_with("linkonce");
        symbol.binding = match word {
            "private" => Binding::Private,
            "internal" | "appending" => Binding::Local,
            "available_externally" => Binding::Copy,
            "linkonce" | "weak" => Binding::Weak,
            "linkonce_odr" | "weak_odr" => Binding::Mergeable,
            "common" => Binding::Common,
            "extern_weak" => Binding::Optional,
            _ => symbol.binding,
        };
    }
    if !is_defined && symbol.binding != Binding::Optional {
        symbol.binding = Binding::Undefined;
    } else if let Some(clause) = comdat
        && !symbol.binding.is_local()
    {
        let group = Lexer::new(clause).nth(2).map_or(item.name.clone(), |token| token.name());
        match comdats.get(&*group).and_then(|value| value.split_whitespace().last()) {
            Some("nodeduplicate" | "noduplicates") => {}
            Some("largest") => symbol.binding = Binding::Common,
            _ => symbol.binding = Binding::Mergeable,
        }
    }
    Some(symbol)
}

impl Summary for TextSummary<'_> {
    fn header(&self) -> &Header {
        &self.header
    }

    fn symbols(&self) -> &[Symbol] {
        &self.symbols
    }

    fn shape(&self, symbol: usize) -> Shape {
        let target = self.aliasee(symbol);
        let shape = || match self.function(target) {
            Some(f) => self.module.signature(f.result, f.parameters).map(Shape::Function),
            None => Some(Shape::Variable {
                size: self.module.ty(Variable::parse(self.item(symbol).text)?.ty)?.size(),
                space: Variable::parse(self.item(target).text)?.space,
            }),
        };
        shape().unwrap_or(Shape::Unknown)
    }

    fn references(&self, symbol: usize) -> Vec<Reference> {
        let address = |symbol, site| Reference { to: Use::Address { symbol }, site };
        let Some(function) = self.function(symbol) else {
            let named = self.named_in(self.item(symbol).value());
            return named.into_iter().map(|symbol| address(symbol, None)).collect();
        };
        let personality = self.named_in(function.after_parameters).into_iter();
        let mut found: Vec<_> = personality.map(|symbol| address(symbol, None)).collect();
        for (index, instruction) in instructions(function.body.unwrap_or("")).iter().enumerate() {
            let site = Some(Site(index));
            let mut add = |to| found.push(Reference { to, site });
            if instruction.is_debug_record() {
                continue;
            }
            instruction.operation(&self.module).into_iter().for_each(|op| add(Use::Operation(op)));
            let mut rest = instruction.operands;
            if let Some(call) = instruction.call() {
                call.assembly.iter().for_each(|text| add(Use::Assembly(text.name().into_owned())));
                let callee = call.callee.filter(|callee| !callee.name().starts_with("llvm."));
                if let Some(symbol) = callee.and_then(|c| self.symbol_of(self.module.lookup(&c)?)) {
                    let signature = call.signature(&self.module);
                    let call = signature.map(|signature| Use::Call { symbol, signature });
                    add(call.unwrap_or(Use::Address { symbol }));
                }
                rest = call.arguments;
            }
            found.extend(self.named_in(rest).into_iter().map(|symbol| address(symbol, site)));
        }
        found
    }

    fn line(&self, symbol: usize, site: Option<Site>) -> Option<Line> {
        let Some(function) = self.function(symbol) else {
            let clause = Variable::parse(self.item(symbol).text)?.clause("!dbg")?;
            return self.debug_line(Lexer::new(clause).nth(1)?.text);
        };
        let at_site = || {
            let (location, _) = instructions(function.body?).get(site?.0)?.attachment("!dbg")?;
            self.debug_line(location)
        };
        at_site().or_else(|| self.debug_line(function.subprogram()?))
    }

    fn discards_result(&self, symbol: usize, site: Site) -> bool {
        let body = self.function(symbol).and_then(|function| function.body).unwrap_or("");
        let locals = |text| Lexer::new(text).filter(|token| token.kind == TokenKind::Local);
        let Some(first) =
            instructions(body).get(site.0).and_then(|call| Lexer::new(call.text).next())
        else {
            return false;
        };
        // A result with no name has a number, which only counting would tell.
        first.kind == TokenKind::Local
            && locals(body).filter(|local| local.name() == first.name()).count() == 1
    }

    fn built_for(&self, symbol: usize) -> BuiltFor {
        let inline = self.function(symbol).map_or("", |function| function.after_parameters);
        let groups = Lexer::new(inline).filter(|token| token.kind == TokenKind::Attributes);
        let groups =
            groups.filter_map(|token| Some(self.module.items[self.module.lookup(&token)?].text));
        let texts: Vec<&str> = groups.chain([inline]).collect();
        let value = |key: &str| {
            let found = texts.iter().find_map(|text| text.split_once(key));
            found.map(|(_, rest)| first_string(rest)).unwrap_or_default()
        };
        BuiltFor::from_attributes(&value("\"target-cpu\""), &value("\"target-features\""))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &str = r#"
%node = type { i32, %node* }
$f = comdat any
@"a\2Eb" = addrspace(1) global %node zeroinitializer, align 8 ; @not_a_name
@llvm.used = appending global [1 x i8*] [i8* bitcast (i32 (%node*)* @f to i8*)]
declare {i32, i1} @"g"(i8 addrspace(3)* %".1", ...)
define i32 @f(%node* byval %n) comdat { ret i32 0 }
define void @k(fp128 %x, i128* %p) {
"entry":
  %r = tail call noundef i32 @f(%node* byval null) %c = fcmp nnan olt fp128 %x, %x
  %old = atomicrmw xchg i128* %p, i128 1 seq_cst
  store i8* bitcast (%node addrspace(1)* @"a.b" to i8*), i8** null
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{void (fp128, i128*)* @k, !"maxntidx", i32 64, !"kernel", i32 1}
"#;

    #[test]
    fn summarizes_the_typed_pointer_dialect() {
        let summary = TextSummary::read(SAMPLE).unwrap();
        let symbols = summary.symbols();
        assert_eq!(
            summary.shape(0),
            Shape::Variable { size: Some(16), space: crate::types::Space::Global }
        );
        let Shape::Function(g) = summary.shape(2) else { panic!() };
        assert_eq!(g.to_string(), "(ptr addrspace(3), ...) -> { i32, i1 }");
        assert!(symbols[3].used && symbols[3].binding == Binding::Mergeable);
        assert_eq!(symbols[4].kind, Kind::Kernel);
        let uses = summary.references(4).into_iter().map(|reference| match reference.to {
            Use::Call { symbol, signature } => format!("{}{signature}", symbols[symbol].name),
            Use::Address { symbol } => format!("&{}", symbols[symbol].name),
            Use::Operation(op) => format!("{} {}", op.name(), op.signature),
            other => format!("{other:?}"),
        });
        let expected = [
            "f(byval([16 x i8])) -> i32",
            "fcmp olt (fp128, fp128) -> i1",
            "atomicrmw seq_cst () -> i128",
            "&a.b",
        ];
        assert_eq!(uses.collect::<Vec<_>>(), expected);
    }

    #[test]
    fn no_cut_makes_the_reader_panic() {
        let readable = (0..SAMPLE.len()).filter_map(|end| TextSummary::read(&SAMPLE[..end]).ok());
        for summary in readable {
            for symbol in 0..summary.symbols().len() {
                let _ =
                    (summary.shape(symbol), summary.references(symbol), summary.line(symbol, None));
            }
        }
        let cut = &SAMPLE[..SAMPLE.find("ret void").unwrap()];
        assert_eq!(TextSummary::read(cut).err().unwrap().line, Some(8));
    }
}
