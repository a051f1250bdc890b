//! PTX text, read as far as its top-level items. Instructions are not interpreted.

mod declaration;
mod mentions;

use std::borrow::Cow;
use std::ops::Range;

use warplink_target::{Arch, Version};

pub use declaration::{Layout, signature};
pub use mentions::{Mention, Role, mentions_in};

use crate::types::Space;
use crate::{Error, Result, text};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Kernel,
    Function,
    Variable,
    /// `.file`
    File,
    /// `.section`, which holds debug info.
    Section,
    /// `.pragma`, `.alias` and anything else.
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Linkage {
    Local,
    Visible,
    Weak,
    Common,
    Extern,
}

#[derive(Clone, Debug)]
pub struct Item<'a> {
    pub kind: Kind,
    pub linkage: Linkage,
    /// Empty for an item that declares no symbol.
    pub name: &'a str,
    /// What stands between the item before and this one: comments, space and the module's header.
    pub before: &'a str,
    /// The linkage directive with the space after it, or nothing.
    pub directive: &'a str,
    /// The whole item, less its linkage directive.
    pub text: &'a str,
    /// Where in `text` a function's body or a variable's initializer starts.
    pub body: Option<usize>,
}

impl<'a> Item<'a> {
    pub fn is_definition(&self) -> bool {
        match self.kind {
            Kind::Kernel | Kind::Function => self.body.is_some(),
            Kind::Variable => self.linkage != Linkage::Extern,
            _ => false,
        }
    }

    /// The text before the body or initializer, with no final `;`.
    pub fn head(&self) -> &'a str {
        self.text[..self.body.unwrap_or(self.text.len())].trim_end().trim_end_matches(';')
    }

    /// The memory that a variable is in.
    pub fn space(&self) -> Option<Space> {
        let keyword = &self.text[Tokens::new(self.text).next()?];
        (self.kind == Kind::Variable).then_some(match keyword {
            ".shared" => Space::Shared,
            ".const" => Space::Constant,
            ".local" => Space::Local,
            _ => Space::Global,
        })
    }

    /// Whether this declares the shared memory whose size the launch gives.
    pub fn is_dynamic_shared(&self) -> bool {
        self.linkage == Linkage::Extern
            && self.space() == Some(Space::Shared)
            && Layout::of(self.head()).is_some_and(|layout| layout.size == 0)
    }

    /// The head as it may stand ahead of the definition. A kernel's may not repeat its launch bounds.
    pub fn prototype(&self) -> &'a str {
        let head = self.head();
        match head.find(')') {
            Some(end) if self.kind == Kind::Kernel => &head[..=end],
            _ => head,
        }
    }

    /// The number of a `.file`, and what follows that.
    pub fn file(&self) -> Option<(u32, &'a str)> {
        let number = if self.kind == Kind::File { Tokens::new(self.text).nth(1) } else { None }?;
        Some((self.text[number.clone()].parse().ok()?, &self.text[number.end..]))
    }

    /// The new name and the old one, if this is an `.alias`.
    pub fn alias(&self) -> Option<(&'a str, &'a str)> {
        let (alias, target) = self.text.strip_prefix(".alias")?.split_once(',')?;
        Some((alias.trim(), target.trim_end_matches(';').trim()))
    }
}

#[derive(Clone, Debug)]
pub struct Module<'a> {
    pub version: Version,
    pub arch: Arch,
    /// Whether `.target` has the `debug` option.
    pub debug: bool,
    pub items: Vec<Item<'a>>,
    /// What follows the last item.
    after: &'a str,
}

/// The text of a PTX file. ptxas and the driver refuse any character that is not ASCII, even in a
/// comment, so there each becomes a `?`.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>> {
    let text = text::decode(bytes)?;
    if text.is_ascii() {
        return Ok(text);
    }
    let (mut plain, mut end) = (String::new(), 0);
    for comment in text::comments(&text, text::Language::Ptx)? {
        plain += &text[end..comment.start];
        end = comment.end;
        plain += &text[comment].replace(|c: char| !c.is_ascii(), "?");
    }
    Ok((plain + &text[end..]).into())
}

/// Whether the text starts as PTX must.
pub fn is_ptx(text: &str) -> bool {
    Tokens::new(text).next().is_some_and(|token| &text[token] == ".version")
}

/// Whether PTX allows `name` for a symbol ("Identifiers" in the PTX ISA manual). A leading `%` is
/// left out: it is how registers are spelled.
pub fn is_identifier(name: &str) -> bool {
    let follows = |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$');
    match name.as_bytes() {
        _ if name == "WARP_SZ" => false,
        [] | [b'_' | b'$'] | [b'0'..=b'9', ..] => false,
        bytes => bytes.iter().all(follows),
    }
}

/// The tokens of `text`, with each word that `is_private` picks replaced by the order of its first use.
/// Two texts that differ only in such names give the same result.
pub fn renumbered(text: &str, is_private: impl Fn(&str) -> bool) -> Vec<u8> {
    let (mut out, mut numbers) = (Vec::new(), foldhash::HashMap::default());
    for word in Tokens::new(text).map(|range| &text[range]) {
        let count = numbers.len();
        if is_private(word) {
            out.extend(numbers.entry(word).or_insert(count).to_le_bytes());
        } else {
            out.extend(word.bytes().chain([b' ']));
        }
    }
    out
}

/// The byte ranges of words, strings and punctuation, without comments. A word runs through dots,
/// so `ld.global.u32` and `%tid.x` are one each.
pub struct Tokens<'a> {
    bytes: &'a [u8],
    at: usize,
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a str) -> Self {
        Tokens { bytes: text.as_bytes(), at: 0 }
    }

    fn skip_past(&mut self, end: &[u8]) {
        let found = memchr::memmem::find(&self.bytes[self.at..], end);
        self.at = found.map_or(self.bytes.len(), |offset| self.at + offset + end.len());
    }

    /// Reads a directive that ends with its line.
    fn line<'t>(&mut self, text: &'t str, start: usize) -> &'t str {
        self.skip_past(b"\n");
        text[start..self.at].trim_end()
    }

    /// Moves on to the next brace, comment or string, without looking at each instruction.
    fn skip_to_brace(&mut self) {
        let rest = &self.bytes[self.at..];
        let stop = memchr::memchr3(b'{', b'}', b'/', rest).unwrap_or(rest.len());
        self.at += memchr::memchr(b'"', &rest[..stop]).unwrap_or(stop);
    }
}

/// A table, since most of the time of reading PTX goes to this question.
fn in_word(byte: u8) -> bool {
    const TABLE: [bool; 256] = {
        let (mut table, mut byte) = ([true; 256], 0u8);
        while byte.is_ascii() {
            table[byte as usize] =
                byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | b'%' | b'.');
            byte += 1;
        }
        table
    };
    TABLE[usize::from(byte)]
}

impl Iterator for Tokens<'_> {
    type Item = Range<usize>;

    #[inline]
    fn next(&mut self) -> Option<Range<usize>> {
        loop {
            let start = self.at;
            let byte = *self.bytes.get(start)?;
            self.at += 1;
            match (byte, self.bytes.get(self.at)) {
                (0..=b' ', _) => continue,
                (b'/', Some(b'/')) => self.skip_past(b"\n"),
                (b'/', Some(b'*')) => self.skip_past(b"*/"),
                (b'"', _) => {
                    while let Some(&byte) = self.bytes.get(self.at) {
                        self.at = self.bytes.len().min(self.at + 1 + usize::from(byte == b'\\'));
                        if byte == b'"' {
                            break;
                        }
                    }
                    return Some(start..self.at);
                }
                _ => {
                    if in_word(byte) {
                        self.at +=
                            self.bytes[self.at..].iter().take_while(|b| in_word(**b)).count();
                    }
                    return Some(start..self.at);
                }
            }
        }
    }
}

impl<'a> Module<'a> {
    pub fn parse(text: &'a str) -> Result<Self> {
        let (mut tokens, mut done) = (Tokens::new(text), 0);
        let (mut version, mut arch, mut debug, mut items) = (None, None, false, Vec::new());
        while let Some(first) = tokens.next() {
            let word = &text[first.clone()];
            if !matches!(word, ".version" | ".target" | ".address_size") {
                items.push(item(text, &mut done, first, &mut tokens)?);
                continue;
            }
            let line = tokens.line(text, first.start);
            for operand in Tokens::new(line).skip(1).map(|token| &line[token]) {
                match word {
                    ".version" => version = version.or(operand.parse().ok()),
                    ".target" if operand == "debug" => debug = true,
                    ".target" => arch = arch.or(operand.parse().ok()),
                    _ => {}
                }
            }
        }
        let missing = |directive| Error::new(format!("the PTX has no valid `{directive}`"));
        Ok(Module {
            version: version.ok_or_else(|| missing(".version"))?,
            arch: arch.ok_or_else(|| missing(".target"))?,
            debug,
            items,
            after: &text[done..],
        })
    }

    /// The module's text, with what `new` gives in place of an item and its linkage directive.
    pub fn write(&self, mut new: impl FnMut(&Item<'a>) -> Option<String>) -> String {
        let mut text = String::new();
        for item in &self.items {
            match new(item) {
                Some(new) => text.extend([item.before, &new]),
                None => text.extend([item.before, item.directive, item.text]),
            }
        }
        text + self.after
    }

    /// The index of each symbol's definition, or else of its first declaration.
    pub fn by_name(&self) -> foldhash::HashMap<&'a str, usize> {
        let mut by_name = foldhash::HashMap::default();
        for (index, item) in self.items.iter().enumerate() {
            let is_symbol = !item.name.is_empty() && item.kind != Kind::Section;
            if is_symbol && (item.is_definition() || !by_name.contains_key(item.name)) {
                by_name.insert(item.name, index);
            }
        }
        by_name
    }

    /// The kernels that the module defines.
    pub fn kernels(&self) -> impl Iterator<Item = &Item<'a>> {
        self.items.iter().filter(|item| item.kind == Kind::Kernel && item.is_definition())
    }
}

/// The items of PTX that has no header, such as module-level inline assembly.
pub fn items(text: &str) -> Result<Vec<Item<'_>>> {
    let (mut tokens, mut items, mut done) = (Tokens::new(text), Vec::new(), 0);
    while let Some(first) = tokens.next() {
        items.push(item(text, &mut done, first, &mut tokens)?);
    }
    Ok(items)
}

/// Reads the item that starts with the token `first`. `done` is where the item before it ended.
fn item<'a>(
    text: &'a str,
    done: &mut usize,
    first: Range<usize>,
    tokens: &mut Tokens<'a>,
) -> Result<Item<'a>> {
    let unfinished = || Error::in_text(text, first.start, "the PTX ends inside this item");
    let linkage = match &text[first.clone()] {
        ".visible" => Linkage::Visible,
        ".weak" => Linkage::Weak,
        ".common" => Linkage::Common,
        ".extern" => Linkage::Extern,
        _ => Linkage::Local,
    };
    let keyword = if linkage == Linkage::Local {
        first.clone()
    } else {
        tokens.next().ok_or_else(unfinished)?
    };
    let kind = match &text[keyword.clone()] {
        ".entry" => Kind::Kernel,
        ".func" => Kind::Function,
        ".global" | ".const" | ".shared" | ".local" | ".tex" => Kind::Variable,
        ".section" => Kind::Section,
        ".file" => Kind::File,
        _ => Kind::Other,
    };
    let (before, directive) = (&text[*done..first.start], &text[first.start..keyword.start]);
    let mut finish = |name, text: &'a str, body| {
        *done = keyword.start + text.len();
        Ok(Item { kind, linkage, name, before, directive, text, body })
    };
    if kind == Kind::File {
        return finish("", tokens.line(text, keyword.start), None);
    }
    let ends_with_block = matches!(kind, Kind::Kernel | Kind::Function | Kind::Section);
    let (mut name, mut body, mut depth, mut in_pragma) = ("", None, 0usize, false);
    while let Some(token) = tokens.next() {
        let word = &text[token.clone()];
        let mut ended = false;
        match word {
            "{" | "=" if depth == 0 && body.is_none() => {
                body = Some(token.start - keyword.start);
                depth += usize::from(word == "{");
            }
            // Inside a block only braces are seen.
            "(" | "[" | ")" | "]" if body.is_some() => {}
            "{" | "(" | "[" => depth += 1,
            "}" | ")" | "]" => {
                depth = depth.saturating_sub(1);
                ended = depth == 0 && word == "}" && ends_with_block;
            }
            // A `.pragma` may stand, with its own `;`, between a kernel's parameters and its body.
            ".pragma" if depth == 0 => in_pragma = true,
            ";" if depth == 0 => ended = !std::mem::take(&mut in_pragma),
            _ if depth == 0 && name.is_empty() && is_identifier(word) => name = word,
            _ => {}
        }
        if depth > 0 && body.is_some() {
            tokens.skip_to_brace();
        }
        if ended {
            let name = if kind == Kind::Other { "" } else { name };
            return finish(name, &text[keyword.start..token.end], body);
        }
    }
    Err(unfinished())
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &str = r#"// { a comment
.version 8.0
.target sm_90a, debug
.address_size 64
.extern .func (.param .b32 r) vprintf (.param .b64 a, .param .b64 b);
.visible .global .align 4 .b8 table[2] = {1, 2};
.file 1 "a;b{.cu"
.visible .entry k(.param .u64 p) .maxntid 1, 1, 1 .pragma "nounroll"; { { ret; } }
.section .debug_info { .b8 1 }
"#;

    #[test]
    fn reads_top_level_items() {
        let module = Module::parse(SAMPLE).unwrap();
        assert_eq!((module.version, module.debug), (Version::new(8, 0), true));
        assert_eq!(module.write(|_| None), SAMPLE);
        let items: Vec<_> =
            module.items.iter().map(|i| (i.kind, i.name, i.is_definition())).collect();
        assert_eq!(
            items,
            [
                (Kind::Function, "vprintf", false),
                (Kind::Variable, "table", true),
                (Kind::File, "", false),
                (Kind::Kernel, "k", true),
                (Kind::Section, "", false),
            ]
        );
    }

    #[test]
    fn a_cut_inside_a_kernel_is_an_error() {
        let cut = &SAMPLE[..SAMPLE.find("ret").unwrap()];
        assert_eq!(Module::parse(cut).unwrap_err().line, Some(8));
    }
}
