//! PTX text, read as far as its top-level items. Instructions are not interpreted.

mod declaration;
mod mentions;

use std::borrow::Cow;
use std::ops::Range;

use warplink_target::{Arch, Version};

pub use declaration::{Layout, signature};
pub use mentions::{Mention, Role, mentions_in};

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

    /// A variable's address space, by LLVM's number for it.
    pub fn space(&self) -> Option<u32> {
        let keyword = &self.text[Tokens::new(self.text).next()?];
        (self.kind == Kind::Variable).then_some(match keyword {
            ".shared" => 3,
            ".const" => 4,
            ".local" => 5,
            _ => 1,
        })
    }

    /// Whether this declares the shared memory whose size the launch gives.
    pub fn is_dynamic_shared(&self) -> bool {
        self.linkage == Linkage::Extern
            && self.text.starts_with(".shared")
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

/// Whether a word of a function's body is an instruction, though a symbol may have its name.
pub fn is_opcode(previous: &str, word: &str) -> bool {
    (matches!(previous, ";" | "{" | "}" | ":") || previous.starts_with('%'))
        && matches!(word, "trap" | "exit" | "ret" | "bra" | "call" | "brkpt")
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

    /// Moves on to the next brace, comment or string, without looking at each instruction.
    fn skip_to_brace(&mut self) {
        let rest = &self.bytes[self.at..];
        let stop = memchr::memchr3(b'{', b'}', b'/', rest).unwrap_or(rest.len());
        self.at += memchr::memchr(b'"', &rest[..stop]).unwrap_or(stop);
    }
}

fn in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | b'%' | b'.' | 0x80..)
}

impl Iterator for Tokens<'_> {
    type Item = Range<usize>;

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
        let mut tokens = Tokens::new(text);
        let (mut version, mut arch, mut debug, mut items) = (None, None, false, Vec::new());
        while let Some(first) = tokens.next() {
            let word = &text[first.clone()];
            if !matches!(word, ".version" | ".target" | ".address_size" | ".file") {
                items.push(item(text, first, &mut tokens)?);
                continue;
            }
            // These directives end with their line.
            tokens.skip_past(b"\n");
            let line = text[first.start..tokens.at].trim_end();
            let mut operands = Tokens::new(line).skip(1).map(|token| &line[token]);
            match word {
                ".version" => version = operands.next().and_then(|word| word.parse().ok()),
                ".target" => {
                    for operand in operands {
                        debug |= operand == "debug";
                        arch = arch.or_else(|| operand.parse().ok());
                    }
                }
                ".file" => items.push(Item {
                    kind: Kind::File,
                    linkage: Linkage::Local,
                    name: "",
                    text: line,
                    body: None,
                }),
                _ => {}
            }
        }
        let missing = |directive| Error::new(format!("the PTX has no valid `{directive}`"));
        Ok(Module {
            version: version.ok_or_else(|| missing(".version"))?,
            arch: arch.ok_or_else(|| missing(".target"))?,
            debug,
            items,
        })
    }

    /// The kernels that the module defines.
    pub fn kernels(&self) -> impl Iterator<Item = &Item<'a>> {
        self.items.iter().filter(|item| item.kind == Kind::Kernel && item.is_definition())
    }
}

/// The items of PTX that has no header, such as module-level inline assembly.
pub fn items(text: &str) -> Result<Vec<Item<'_>>> {
    let (mut tokens, mut items) = (Tokens::new(text), Vec::new());
    while let Some(first) = tokens.next() {
        items.push(item(text, first, &mut tokens)?);
    }
    Ok(items)
}

fn item<'a>(text: &'a str, first: Range<usize>, tokens: &mut Tokens<'a>) -> Result<Item<'a>> {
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
        _ => Kind::Other,
    };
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
            return Ok(Item { kind, linkage, name, text: &text[keyword.start..token.end], body });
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
