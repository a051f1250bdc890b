//! The functions of a bitcode library whose bodies a back end links by itself, as libNVVM does
//! libdevice's. Record codes are those of LLVM's `LLVMBitCodes.h`.

use super::stream::{Block, Entry};
use crate::summary::{
    Binding, BuiltFor, Header, Kind, Line, Reference, Shape, Site, Summary, Symbol, name_from_bytes,
};
use crate::types::{Float, Signature, Type};
use crate::{Error, Result};

const INFO_BLOCK: u64 = 0;
const NAMES_BLOCK: u64 = 14;
const TYPE_BLOCK: u64 = 17;
const VERSION_RECORD: u64 = 1;
const FUNCTION_RECORD: u64 = 8;
/// Variables, functions and both forms of alias, which are numbered together.
const SYMBOL_RECORDS: [u64; 4] = [7, FUNCTION_RECORD, 9, 14];

#[derive(Default)]
pub struct Library {
    header: Header,
    symbols: Vec<Symbol>,
    shapes: Vec<Shape>,
}

impl Library {
    pub fn read(bytes: &[u8]) -> Result<Library> {
        let super::Parts { mut module, strings, .. } = super::parts(bytes)?;
        let (mut types, mut info, mut has_string_table) = (Vec::new(), None, false);
        // The name of each symbol, and its type if it is an external function with a body.
        let mut all: Vec<(String, Option<u64>)> = Vec::new();
        while let Some(entry) = module.entry()? {
            match entry {
                Entry::Block(INFO_BLOCK, block) => info = Some(block),
                Entry::Block(TYPE_BLOCK, block) => types = read_types(block)?,
                Entry::Block(NAMES_BLOCK, mut block) if !has_string_table => {
                    info.iter().try_for_each(|info| block.inherit(info.clone(), NAMES_BLOCK))?;
                    read_names(block, &mut all)?;
                }
                Entry::Record { code: VERSION_RECORD, fields, .. } => {
                    has_string_table = fields == [2]
                }
                Entry::Record { code, fields, .. } if SYMBOL_RECORDS.contains(&code) => {
                    let (name, rest) = match &fields[..] {
                        [start, length, rest @ ..] if has_string_table => {
                            let name = strings.get(*start as usize..).unwrap_or_default();
                            (name.get(..*length as usize).unwrap_or_default(), rest)
                        }
                        rest => (&[][..], rest),
                    };
                    // Type, calling convention, "is a declaration", linkage.
                    let is_wanted = code == FUNCTION_RECORD && matches!(rest, [_, _, 0, 0, ..]);
                    all.push((name_from_bytes(name), is_wanted.then(|| rest[0])));
                }
                _ => {}
            }
        }
        let mut library = Library::default();
        for (name, ty) in all.into_iter().filter_map(|(name, ty)| Some((name, ty?))) {
            library.symbols.push(Symbol::new(name, Kind::Function, Binding::Strong));
            let signature = types.get(ty as usize).and_then(|ty| ty.1.clone());
            library.shapes.push(signature.map_or(Shape::Unknown, Shape::Function));
        }
        Ok(library)
    }
}

/// The names as LLVM before 5 wrote them; libdevice is that old.
fn read_names(mut block: Block<'_>, symbols: &mut [(String, Option<u64>)]) -> Result<()> {
    while let Some(entry) = block.entry()? {
        let Entry::Record { code, fields, .. } = entry else { continue };
        if let (1, [index, name @ ..]) | (3, [index, _, name @ ..]) = (code, &fields[..]) {
            let symbol = symbols.get_mut(*index as usize);
            symbol.ok_or_else(|| Error::new("the bitcode names a missing symbol"))?.0 =
                super::text(name);
        }
    }
    Ok(())
}

/// Each type, and its signature when it is a function of scalars.
fn read_types(mut block: Block<'_>) -> Result<Vec<(Type, Option<Signature>)>> {
    let mut types: Vec<(Type, Option<Signature>)> = Vec::new();
    while let Some(entry) = block.entry()? {
        let Entry::Record { code, fields, .. } = entry else { continue };
        let known = |index: &u64| {
            types.get(*index as usize).map(|ty| ty.0.clone()).filter(|ty| *ty != Type::Opaque)
        };
        types.push(match (code, &fields[..]) {
            // The count of types, and the name of the next structure.
            (1 | 19, _) => continue,
            (2, _) => (Type::Void, None),
            (3, _) => (Type::Float(Float::Single), None),
            (4, _) => (Type::Float(Float::Double), None),
            (7, [bits]) => (Type::Int(*bits as u32), None),
            (8, [_, space]) | (25, [space]) => {
                (Type::Pointer(crate::types::Space::from_number(*space as u32)), None)
            }
            (21, [0, result, parameters @ ..]) => {
                let parameters: Option<Vec<Type>> = parameters.iter().map(known).collect();
                (Type::Opaque, known(result).zip(parameters).map(|(r, p)| Signature::new(r, p)))
            }
            _ => (Type::Opaque, None),
        });
    }
    Ok(types)
}

impl Summary for Library {
    fn header(&self) -> &Header {
        &self.header
    }

    fn symbols(&self) -> &[Symbol] {
        &self.symbols
    }

    fn shape(&self, symbol: usize) -> Shape {
        self.shapes[symbol].clone()
    }

    fn references(&self, _: usize) -> Vec<Reference> {
        Vec::new()
    }

    fn line(&self, _: usize, _: Option<Site>) -> Option<Line> {
        None
    }

    fn built_for(&self, _: usize) -> BuiltFor {
        BuiltFor::default()
    }
}
