//! Summaries of code that has left the compiler's IR: relocatable cubins, and PTX.

mod cubin;
mod lines;
mod ptx;

use std::borrow::Cow;
use std::cell::OnceCell;
use std::ops::Range;

use foldhash::{HashMap, HashSet};
use warplink_target::{Arch, Version};

use crate::Result;
use crate::fatbin::{Entry, Kind};
use crate::summary::{BuiltFor, Header, Line, Reference, Shape, Site, Summary, Symbol, Use};

/// How libNVVM and nvcc start a file of LTO-IR.
pub fn is_lto_ir(bytes: &[u8]) -> bool {
    bytes.starts_with(&[0xed, 0x43, 0x4e, 0x7f])
}

/// One image. The default has no symbols, and stands for code that cannot be read.
#[derive(Default)]
pub struct Module<'a> {
    /// The CUDA release that wrote a cubin.
    pub toolkit: Option<Version>,
    code: Code<'a>,
    arch: Option<Arch>,
    /// What the code was compiled with, as far as it records that.
    options: String,
    header: Header,
    symbols: Vec<Symbol>,
    facts: Vec<Facts>,
    lines: OnceCell<lines::Lines>,
    /// The PTX beside a cubin, which alone has the alignment of a declaration.
    source: Option<(Entry<'a>, OnceCell<HashMap<String, u64>>)>,
    public_names: OnceCell<HashSet<String>>,
}

#[derive(Default)]
enum Code<'a> {
    #[default]
    None,
    Cubin(Cow<'a, [u8]>),
    Ptx(String),
}

struct Facts {
    shape: Shape,
    alignment: Option<u64>,
    /// A function's code, or a variable's initial value.
    content: Range<usize>,
    /// Where the line table has the definition.
    address: usize,
    uses: Vec<Mention>,
}

struct Mention {
    symbol: usize,
    is_call: bool,
    address: Option<usize>,
}

impl<'a> Module<'a> {
    /// Reads a cubin or PTX. `source` is the PTX that a cubin was made from, where that was kept.
    pub fn read(image: &Entry<'a>, source: Option<&Entry<'a>>) -> Result<Self> {
        let mut module = match image.kind {
            Kind::Cubin => cubin::read(image.contents()?)?,
            Kind::Ptx => ptx::read(crate::ptx::decode(&image.contents()?)?.into_owned())?,
            _ => Module::default(),
        };
        module.options += &String::from_utf8_lossy(image.options);
        let source = if image.kind == Kind::Cubin { source } else { None };
        Ok(Module { source: source.map(|entry| (entry.clone(), OnceCell::new())), ..module })
    }

    /// The text, if this is PTX.
    pub fn ptx(&self) -> Option<&str> {
        if let Code::Ptx(text) = &self.code { Some(text) } else { None }
    }

    /// For each function of a cubin that has any, the bytes of constants that the compiler made for it.
    pub fn compiler_constants(&self) -> HashMap<String, u64> {
        match &self.code {
            Code::Cubin(bytes) => cubin::compiler_constants(bytes).unwrap_or_default(),
            _ => HashMap::default(),
        }
    }

    /// Whether equal source gives equal code in both modules.
    pub fn is_compiled_like(&self, other: &Module<'_>) -> bool {
        let key = |module: &Module<'_>| (module.ptx().is_some(), module.arch, module.toolkit);
        key(self) == key(other) && self.options == other.options
    }

    /// A definition's code or initial value, less what depends on its position in the module.
    pub fn content(&self, symbol: usize) -> Cow<'_, [u8]> {
        let range = self.facts[symbol].content.clone();
        match &self.code {
            Code::None => Cow::Borrowed(&[]),
            Code::Cubin(bytes) => bytes.get(range).unwrap_or_default().into(),
            Code::Ptx(text) => {
                let public = self.symbols.iter().filter(|symbol| !symbol.binding.is_local());
                let public =
                    self.public_names.get_or_init(|| public.map(|s| s.name.clone()).collect());
                ptx::canonical(&text[range], public).into()
            }
        }
    }
}

impl Summary for Module<'_> {
    fn header(&self) -> &Header {
        &self.header
    }

    fn symbols(&self) -> &[Symbol] {
        &self.symbols
    }

    fn shape(&self, symbol: usize) -> Shape {
        self.facts[symbol].shape.clone()
    }

    fn references(&self, symbol: usize) -> Vec<Reference> {
        let reference = |&Mention { symbol, is_call, address }: &Mention| Reference {
            to: match &self.facts[symbol].shape {
                Shape::Function(signature) if is_call => {
                    Use::Call { symbol, signature: signature.clone() }
                }
                _ => Use::Address { symbol },
            },
            site: address.map(Site),
        };
        self.facts[symbol].uses.iter().map(reference).collect()
    }

    fn line(&self, symbol: usize, site: Option<Site>) -> Option<Line> {
        let facts = &self.facts[symbol];
        let table = self.lines.get_or_init(|| match &self.code {
            Code::None => lines::Lines::default(),
            Code::Cubin(bytes) => lines::of_cubin(bytes).unwrap_or_default(),
            Code::Ptx(text) => lines::of_ptx(text),
        });
        let is_code = self.symbols[symbol].kind != crate::summary::Kind::Variable;
        let function = facts.address..facts.address + facts.content.len();
        if is_code { table.find(function, site.map(|site| site.0)) } else { None }
    }

    fn built_for(&self, _: usize) -> BuiltFor {
        BuiltFor { arch: self.arch, ptx: None }
    }

    fn alignment(&self, symbol: usize) -> Option<u64> {
        let declared = self.source.as_ref().and_then(|(source, alignments)| {
            let read = || ptx::alignments(&crate::text::decode(&source.contents().ok()?).ok()?);
            let alignments = alignments.get_or_init(|| read().unwrap_or_default());
            alignments.get(&self.symbols[symbol].name).copied()
        });
        declared.or(self.facts[symbol].alignment)
    }
}
