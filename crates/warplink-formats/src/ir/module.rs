//! A module as a list of top-level items.

use std::borrow::Cow;
use std::collections::HashMap;

use super::lexer::{Lexer, Token, TokenKind, split_commas};
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ItemKind {
    Define,
    Declare,
    /// A variable, an alias or an ifunc.
    Variable,
    Type,
    Comdat,
    Attributes,
    Node,
    NamedMetadata,
    /// `target triple` or `target datalayout`
    Target,
    /// `module asm`
    Assembly,
    /// What has no effect on code: the source file's name, summaries, use-list orders.
    Ignored,
}

#[derive(Clone, Debug)]
pub struct Item<'a> {
    pub kind: ItemKind,
    /// Without its sigil. For a `Target`, the word after `target`.
    pub name: Cow<'a, str>,
    pub text: &'a str,
}

impl<'a> Item<'a> {
    pub fn is_symbol(&self) -> bool {
        matches!(self.kind, ItemKind::Define | ItemKind::Declare | ItemKind::Variable)
    }

    /// What follows the item's first `=`.
    pub fn value(&self) -> &'a str {
        let mut lexer = Lexer::new(self.text);
        lexer.find(|token| token.text == "=");
        lexer.rest().trim_start()
    }
}

/// A metadata node: `!{a, b}` or `!DIKind(key: value)`.
pub struct Node<'a> {
    /// Empty for a tuple.
    pub class: &'a str,
    pub elements: Vec<&'a str>,
}

impl<'a> Node<'a> {
    pub fn parse(text: &'a str) -> Option<Node<'a>> {
        let mut lexer = Lexer::new(text);
        lexer.eat("distinct");
        let class = lexer.next()?.text.strip_prefix('!')?;
        Some(Node { class, elements: split_commas(lexer.group()?) })
    }

    pub fn fields(&self) -> impl Iterator<Item = (&'a str, &'a str)> {
        let pairs = self.elements.iter().filter_map(|element| element.split_once(':'));
        pairs.map(|(key, value)| (key.trim(), value.trim()))
    }

    pub fn field(&self, key: &str) -> Option<&'a str> {
        self.fields().find(|field| field.0 == key).map(|field| field.1)
    }

    pub fn string(&self, key: &str) -> Option<Cow<'a, str>> {
        Some(Lexer::new(self.field(key)?).next()?.name())
    }
}

#[derive(Default)]
pub struct Module<'a> {
    pub text: &'a str,
    pub items: Vec<Item<'a>>,
    symbols: HashMap<Cow<'a, str>, usize>,
    types: HashMap<Cow<'a, str>, usize>,
    nodes: HashMap<u32, usize>,
    attributes: HashMap<u32, usize>,
}

pub(super) fn item_started_by(token: Token<'_>, after: &Lexer<'_>) -> Option<ItemKind> {
    let kind = match (token.kind, token.text) {
        (TokenKind::Word, "define") => return Some(ItemKind::Define),
        (TokenKind::Word, "declare") => return Some(ItemKind::Declare),
        (TokenKind::Word, "attributes") => return Some(ItemKind::Attributes),
        (TokenKind::Word, "module") => return Some(ItemKind::Assembly),
        (TokenKind::Word, "target") if after.peek_text() != "(" => return Some(ItemKind::Target),
        (TokenKind::Word, "source_filename" | "uselistorder" | "uselistorder_bb" | "deplibs") => {
            return Some(ItemKind::Ignored);
        }
        (TokenKind::Word, summary) if summary.starts_with('^') => ItemKind::Ignored,
        (TokenKind::Global, _) => ItemKind::Variable,
        (TokenKind::Local, _) => ItemKind::Type,
        (TokenKind::Comdat, _) => ItemKind::Comdat,
        (TokenKind::Node, _) => ItemKind::Node,
        (TokenKind::MetadataName, _) => ItemKind::NamedMetadata,
        _ => return None,
    };
    (after.peek_text() == "=").then_some(kind)
}

impl<'a> Module<'a> {
    pub fn parse(text: &'a str) -> Result<Module<'a>> {
        let mut module = Module { text, ..Module::default() };
        let mut lexer = Lexer::new(text);
        let (mut open, mut end, mut depth) = (None, 0, 0);
        while let Some(token) = lexer.next() {
            if depth == 0 {
                match item_started_by(token, &lexer) {
                    Some(kind) => {
                        if let Some((kind, start)) = open.replace((kind, token.start)) {
                            module.add(kind, start, end)?;
                        }
                    }
                    None if open.is_none() || token.kind == TokenKind::Close => {
                        let message = format!("`{}` cannot stand here", token.text);
                        return Err(Error::in_text(text, token.start, message));
                    }
                    None => {}
                }
            }
            depth += token.depth();
            end = token.end();
        }
        match open {
            Some((_, start)) if depth > 0 => Err(Error {
                is_truncated: true,
                ..Error::in_text(text, start, "the text ends inside this definition")
            }),
            Some((kind, start)) => module.add(kind, start, end).map(|()| module),
            None => Ok(module),
        }
    }

    fn add(&mut self, kind: ItemKind, start: usize, end: usize) -> Result<()> {
        let (text, index) = (&self.text[start..end], self.items.len());
        let mut tokens = Lexer::new(text);
        let name = match kind {
            ItemKind::Define | ItemKind::Declare => tokens.find(|t| t.kind == TokenKind::Global),
            ItemKind::Attributes | ItemKind::Target | ItemKind::Assembly => tokens.nth(1),
            _ => tokens.next(),
        };
        let fault = |message: String| Error::in_text(self.text, start, message);
        let name = name.ok_or_else(|| fault("this definition is incomplete".into()))?;
        let earlier = match (kind, name.number()) {
            (ItemKind::Define | ItemKind::Declare | ItemKind::Variable, _) => {
                self.symbols.insert(name.name(), index)
            }
            (ItemKind::Type, _) => self.types.insert(name.name(), index),
            (ItemKind::Node, Some(number)) => self.nodes.insert(number, index),
            (ItemKind::Attributes, Some(number)) => self.attributes.insert(number, index),
            _ => None,
        };
        if earlier.is_some() {
            return Err(fault(format!("`{}` is defined twice", name.text)));
        }
        self.items.push(Item { kind, name: name.name(), text });
        Ok(())
    }

    /// The index of the item that declares or defines `name`.
    pub fn symbol(&self, name: &str) -> Option<usize> {
        self.symbols.get(name).copied()
    }

    /// The index of the item that a token names. A local value that is spelled like a type is
    /// taken for that type.
    pub fn lookup(&self, token: &Token<'_>) -> Option<usize> {
        match token.kind {
            TokenKind::Global => self.symbol(&token.name()),
            TokenKind::Local if !self.types.is_empty() => self.types.get(&*token.name()).copied(),
            TokenKind::Node => self.nodes.get(&token.number()?).copied(),
            TokenKind::Attributes => self.attributes.get(&token.number()?).copied(),
            _ => None,
        }
    }

    /// The node that `text` refers to or spells out.
    pub fn node(&self, text: &'a str) -> Option<Node<'a>> {
        match Lexer::new(text).next()? {
            token if token.kind == TokenKind::Node => {
                Node::parse(self.items[self.lookup(&token)?].value())
            }
            _ => Node::parse(text),
        }
    }

    /// The elements of a named list such as `llvm.dbg.cu`.
    pub fn named(&self, name: &str) -> Vec<&'a str> {
        let lists = self.of_kind(ItemKind::NamedMetadata).filter(|item| item.name == name);
        lists.filter_map(|item| Node::parse(item.value())).flat_map(|node| node.elements).collect()
    }

    pub fn of_kind(&self, kind: ItemKind) -> impl Iterator<Item = &Item<'a>> {
        self.items.iter().filter(move |item| item.kind == kind)
    }

    /// A number above that of every metadata node and attribute group.
    pub fn unused_number(&self) -> u32 {
        let numbers = self.nodes.keys().chain(self.attributes.keys());
        numbers.max().map_or(0, |most| most.saturating_add(1))
    }

    /// The entries of `nvvm.annotations`: the item of the symbol that each is about, and its node.
    pub fn annotations(&self) -> Vec<(usize, &'a str)> {
        let subject = |entry: &'a str| {
            let first = *self.node(entry)?.elements.first()?;
            self.lookup(&Lexer::new(first).find(|token| token.kind == TokenKind::Global)?)
        };
        let entries = self.named("nvvm.annotations").into_iter();
        entries.filter_map(|entry| Some((subject(entry)?, entry))).collect()
    }
}
