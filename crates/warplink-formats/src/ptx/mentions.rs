//! The one scanner for what a piece of PTX refers to.

use std::ops::Range;

use super::{Item, Kind, Tokens, is_identifier};
use crate::text::offset_in;

/// A word that refers to something outside its own function or variable.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mention<'a> {
    pub word: &'a str,
    /// Where the word is in the scanned text.
    pub range: Range<usize>,
    pub role: Role<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role<'a> {
    /// The item's own name, where it is declared.
    Own,
    /// A function that is called by name.
    Callee,
    /// A symbol whose address or content is used.
    Address,
    /// The register of a call through a pointer, with the `.callprototype` that the call names.
    Pointer { prototype: Option<&'a str> },
    /// The number of a `.file`, in a `.loc`.
    File(u32),
    /// A label in a debug section: where it is defined, or in a `.loc`.
    DebugLabel,
    /// A variable that is declared inside a function, with its whole declaration.
    Inner { declaration: &'a str },
}

impl Role<'_> {
    /// Whether the word is the name of a symbol of the module.
    pub fn is_symbol(self) -> bool {
        matches!(self, Role::Own | Role::Callee | Role::Address)
    }
}

impl<'a> Item<'a> {
    /// What the item refers to, in the order of its text.
    pub fn mentions(&self) -> Vec<Mention<'a>> {
        let mut scanner = Scanner::new(self.text);
        match self.kind {
            Kind::Kernel | Kind::Function => {
                scanner.head(self);
                scanner.statements();
            }
            Kind::Variable => {
                scanner.head(self);
                scanner.operands();
            }
            Kind::Section => scanner.section(),
            Kind::File | Kind::Other => {}
        }
        scanner.found
    }
}

/// What a run of statements refers to, such as the text of inline assembly.
pub fn mentions_in(statements: &str) -> Vec<Mention<'_>> {
    let mut scanner = Scanner::new(statements);
    scanner.statements();
    scanner.found
}

struct Scanner<'a> {
    text: &'a str,
    tokens: Tokens<'a>,
    /// The names that hide a symbol here, each with the depth of the block that declares it.
    locals: Vec<(&'a str, usize)>,
    prototypes: Vec<(&'a str, &'a str)>,
    depth: usize,
    found: Vec<Mention<'a>>,
}

impl<'a> Scanner<'a> {
    fn new(text: &'a str) -> Self {
        let (locals, prototypes, found) = Default::default();
        Scanner { text, tokens: Tokens::new(text), locals, prototypes, depth: 0, found }
    }

    fn next(&mut self) -> Option<(&'a str, Range<usize>)> {
        self.tokens.next().map(|range| (&self.text[range.clone()], range))
    }

    /// The next token of this statement.
    fn operand(&mut self) -> Option<(&'a str, Range<usize>)> {
        self.next().filter(|(word, _)| *word != ";")
    }

    fn add(&mut self, range: Range<usize>, role: Role<'a>) {
        self.found.push(Mention { word: &self.text[range.clone()], range, role });
    }

    /// Whether a word can only be a symbol. `shared::cta` is one qualifier, not a name after colons.
    fn is_symbol(&self, word: &str, at: usize) -> bool {
        is_identifier(word)
            && !self.text[..at].ends_with("::")
            && !self.locals.iter().any(|(local, _)| *local == word)
    }

    /// Reads up to an item's body or initializer.
    fn head(&mut self, item: &Item<'a>) {
        let end = item.body.unwrap_or(item.text.len());
        let own = offset_in(item.text, item.name);
        for range in Tokens::new(&item.text[..end]) {
            let word = &self.text[range.clone()];
            if range.start == own {
                self.add(range, Role::Own);
            } else if item.kind != Kind::Variable && is_identifier(word) {
                self.locals.push((word, 0));
            }
        }
        self.tokens.at = end;
    }

    fn statements(&mut self) {
        let mut label = "";
        while let Some((word, range)) = self.next() {
            match word {
                ";" => {}
                "{" => self.depth += 1,
                "}" => {
                    self.depth = self.depth.saturating_sub(1);
                    self.locals.retain(|(_, depth)| *depth <= self.depth);
                }
                // A guard is `@p` or `@!p`.
                "@" if self.next().is_some_and(|(word, _)| word == "!") => drop(self.next()),
                "@" => {}
                ".loc" => self.location(range.end),
                ".callprototype" => {
                    let end = self.skip_statement();
                    self.prototypes.push((label, &self.text[range.start..end]));
                }
                ".calltargets" => self.operands(),
                ".branchtargets" | ".pragma" | "bra" | "bra.uni" | "brx.idx" | "brx.idx.uni" => {
                    self.skip_statement();
                }
                "call" | "call.uni" => self.call(),
                _ if word.starts_with('.') => self.declaration(word, range.start),
                _ if self.is_label(word, range.end) => {
                    label = word;
                    self.next();
                }
                _ => self.operands(),
            }
        }
    }

    fn is_label(&self, word: &str, end: usize) -> bool {
        let rest = self.text[end..].trim_ascii_start();
        rest.starts_with(':') && !rest.starts_with("::") && !word.contains('.')
    }

    fn skip_statement(&mut self) -> usize {
        while self.operand().is_some() {}
        self.tokens.at
    }

    fn operands(&mut self) {
        while let Some((word, range)) = self.operand() {
            let is_operator = word == "generic" && self.text[range.end..].starts_with('(');
            if self.is_symbol(word, range.start) && !is_operator {
                self.add(range, Role::Address);
            }
        }
    }

    /// `call (result), callee, (arguments), prototype;`
    fn call(&mut self) {
        let (mut in_list, mut outside) = (false, Vec::new());
        while let Some((word, range)) = self.operand() {
            match word {
                "(" | ")" => in_list = word == "(",
                _ if in_list || word == "," => {}
                _ => outside.push((word, range)),
            }
        }
        match &outside[..] {
            [(callee, range)] if self.is_symbol(callee, range.start) => {
                self.add(range.clone(), Role::Callee);
            }
            [(_, range), (targets, at)] => {
                let known = self.prototypes.iter().rfind(|(label, _)| label == targets);
                let prototype = known.map(|(_, text)| *text);
                self.add(range.clone(), Role::Pointer { prototype });
                // The list of possible callees may also be a table in global memory.
                if prototype.is_none() && self.is_symbol(targets, at.start) {
                    self.add(at.clone(), Role::Address);
                }
            }
            _ => {}
        }
    }

    fn declaration(&mut self, space: &str, start: usize) {
        let (mut names, mut has_initializer) = (Vec::new(), false);
        while !has_initializer && let Some((word, range)) = self.operand() {
            has_initializer = word == "=";
            if is_identifier(word) {
                self.locals.push((word, self.depth));
                names.push(range);
            }
        }
        let before = self.found.len();
        if has_initializer {
            self.operands();
        }
        if !matches!(space, ".reg" | ".param") {
            let role = Role::Inner { declaration: &self.text[start..self.tokens.at] };
            let inner = names.into_iter().map(|range| Mention {
                word: &self.text[range.clone()],
                range,
                role,
            });
            self.found.splice(before..before, inner);
        }
    }

    /// `.loc 1 20 5, function_name $L__info_string0, inlined_at 2 7 1` ends with its line.
    fn location(&mut self, start: usize) {
        let rest = &self.text[start..];
        let line = &rest[..memchr::memchr(b'\n', rest.as_bytes()).unwrap_or(rest.len())];
        let mut previous = ".loc";
        for range in Tokens::new(line) {
            let word = &line[range.clone()];
            let role = match previous {
                ".loc" | "inlined_at" => word.parse().ok().map(Role::File),
                "function_name" => Some(Role::DebugLabel),
                _ => None,
            };
            if let Some(role) = role {
                self.add(start + range.start..start + range.end, role);
            }
            previous = word;
        }
        self.tokens.at = start + line.len();
    }

    fn section(&mut self) {
        while let Some((word, range)) = self.next() {
            if self.is_label(word, range.end) {
                self.add(range, Role::DebugLabel);
            } else if is_identifier(word) {
                self.add(range, Role::Address);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ptx::items;

    fn scan(text: &str) -> Vec<(&str, Role<'_>)> {
        let mentions = items(text).unwrap()[0].mentions();
        assert!(mentions.iter().all(|m| items(text).unwrap()[0].text[m.range.clone()] == *m.word));
        mentions.into_iter().map(|mention| (mention.word, mention.role)).collect()
    }

    #[test]
    fn local_names_opcodes_and_labels_hide_symbols() {
        let text = ".func (.param .b32 r) f(.param .b32 a) {
            { .reg .pred p, q; @!p bra done; mov.u64 %rd1, q; }
            ld.shared::cta.u32 %r1, [q+4]; fence.proxy.async.shared::cta;
            done: trap; st.param.b32 [r], a; call.uni (r), trap, (a); }";
        assert_eq!(scan(text), [("f", Role::Own), ("q", Role::Address), ("trap", Role::Callee)]);
    }

    #[test]
    fn pointers_lines_and_inner_variables_are_told_apart() {
        let text = ".entry k() { .shared .b8 tile[4];
            .loc 2 1 1, function_name $L__s0, inlined_at 3 1 1
            p0 : .callprototype () _ (); call %rd1, (), p0; mov.u64 %rd1, tile; }";
        let expected = [
            ("k", Role::Own),
            ("tile", Role::Inner { declaration: ".shared .b8 tile[4];" }),
            ("2", Role::File(2)),
            ("$L__s0", Role::DebugLabel),
            ("3", Role::File(3)),
            ("%rd1", Role::Pointer { prototype: Some(".callprototype () _ ();") }),
        ];
        assert_eq!(scan(text), expected);
        let table = scan(".global .u64 t[2] = {generic(t), exit};");
        assert_eq!(table, [("t", Role::Own), ("t", Role::Address), ("exit", Role::Address)]);
    }
}
