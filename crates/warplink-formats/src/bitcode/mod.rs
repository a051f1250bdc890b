//! What can be learnt from LLVM bitcode without LLVM: who wrote it, for which target, whether it is
//! whole, and which functions it defines.

mod library;
mod stream;

pub use library::Library;

use crate::{Error, Result};
use stream::{Block, Entry};

const MAGIC: &[u8] = b"BC\xc0\xde";
const WRAPPER_MAGIC: &[u8] = b"\xde\xc0\x17\x0b";
const MODULE_BLOCK: u64 = 8;
const IDENTIFICATION_BLOCK: u64 = 13;
const STRING_TABLE_BLOCK: u64 = 23;

pub fn is_bitcode(bytes: &[u8]) -> bool {
    bytes.starts_with(MAGIC) || bytes.starts_with(WRAPPER_MAGIC)
}

#[derive(Clone, Debug, Default)]
pub struct Identity {
    /// Such as `LLVM22.1.2-rust-1.95.0-stable`.
    pub producer: String,
    pub triple: String,
}

impl Identity {
    /// The major version of the LLVM that wrote the file.
    pub fn llvm_major(&self) -> Option<u32> {
        self.producer.strip_prefix("LLVM")?.split('.').next()?.parse().ok()
    }
}

/// The top-level parts of a file.
struct Parts<'a> {
    producer: String,
    module: Block<'a>,
    strings: &'a [u8],
}

fn text(fields: &[u64]) -> String {
    fields.iter().map(|field| char::from(*field as u8)).collect()
}

fn parts(bytes: &[u8]) -> Result<Parts<'_>> {
    let stream = unwrapped(bytes).and_then(|stream| stream.strip_prefix(MAGIC));
    let mut top = Block::top(stream.ok_or_else(|| Error::new("the bitcode is truncated"))?);
    let (mut producer, mut module, mut strings) = (String::new(), None, None);
    // Archivers pad their members with zeros or newlines.
    while !top.rest().iter().all(|byte| matches!(byte, 0 | b'\n')) {
        let Some(Entry::Block(id, mut block)) = top.entry()? else {
            return Err(Error::new("the bitcode is malformed"));
        };
        match id {
            MODULE_BLOCK if module.is_some() => {
                return Err(Error::new("the bitcode holds more than one module"));
            }
            MODULE_BLOCK => module = Some(block),
            IDENTIFICATION_BLOCK | STRING_TABLE_BLOCK => match block.entry()? {
                Some(Entry::Record { blob, .. }) if id == STRING_TABLE_BLOCK => {
                    strings = Some(blob)
                }
                Some(Entry::Record { fields, .. }) => producer = text(&fields),
                _ => {}
            },
            _ => {}
        }
    }
    let module = module.ok_or_else(|| Error::new("the bitcode is truncated: it has no module"))?;
    let identity = Identity { producer, ..Identity::default() };
    // Since LLVM 5 the names stand in a table at the very end.
    if strings.is_none() && identity.llvm_major().is_some_and(|major| major >= 5) {
        return Err(Error::new("the bitcode is truncated: it has no string table"));
    }
    Ok(Parts { producer: identity.producer, module, strings: strings.unwrap_or_default() })
}

fn unwrapped(bytes: &[u8]) -> Option<&[u8]> {
    if !bytes.starts_with(WRAPPER_MAGIC) {
        return Some(bytes);
    }
    let field = |at: usize| Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?) as usize);
    bytes.get(field(8)?..)?.get(..field(12)?)
}

/// Reads the header, and checks that no block is cut short.
pub fn identify(bytes: &[u8]) -> Result<Identity> {
    const TRIPLE: u64 = 2;
    const FIRST_SYMBOL: [u64; 2] = [7, 8];
    let Parts { producer, mut module, .. } = parts(bytes)?;
    let mut triple = String::new();
    while let Some(entry) = module.entry()? {
        match entry {
            Entry::Record { code: TRIPLE, fields, .. } => triple = text(&fields),
            Entry::Record { code, .. } if FIRST_SYMBOL.contains(&code) => break,
            _ => {}
        }
    }
    Ok(Identity { producer, triple })
}
