//! Fatbins: containers that hold the same kernels as images for several architectures.
//!
//! NVIDIA does not document the layout. The tests compare it with fatbinary and cuobjdump.

mod edit;
mod read;
mod write;

use serde::Serialize;
use zerocopy::little_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

pub use edit::compress;
pub use read::{Entry, Fatbin, is_fatbin, scan, sequence};
pub use write::{Image, join, write};

const MAGIC: [u8; 4] = 0xBA55_ED50_u32.to_le_bytes();
const HEADER_SIZE: usize = size_of::<Header>();
const ENTRY_HEADER_SIZE: usize = size_of::<EntryHeader>();
/// Every entry has this version.
const ENTRY_VERSION: u16 = 0x101;

/// What a fatbin starts with. Its entries follow.
#[derive(Clone, Copy, Debug, FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned)]
#[repr(C)]
struct Header {
    magic: [u8; 4],
    version: U16,
    header_size: U16,
    entries_size: U64,
}

#[derive(Clone, Copy, Debug, Default, FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned)]
#[repr(C)]
pub struct EntryHeader {
    kind: U16,
    version: U16,
    /// With the name and the options. For an image in a shared block, its offset there.
    header_size: U32,
    padded_size: U64,
    compressed_size: U32,
    /// Where the [`Span`] of the options is; zero if there is none.
    options: U32,
    minor: U16,
    major: U16,
    arch: U32,
    name: Span,
    flags: U64,
    reserved: U64,
    uncompressed_size: U64,
}

/// Bytes of an entry's header, counted from its start.
#[derive(Clone, Copy, Debug, Default, FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned)]
#[repr(C)]
struct Span {
    offset: U32,
    size: U32,
}

/// An entry as it is stored. It holds one image, or in rare cases a block of several.
#[derive(Clone, Copy, Debug)]
pub struct Record<'a> {
    header: EntryHeader,
    /// The rest of the header, which has the name and the options.
    extra: &'a [u8],
    /// With its padding.
    payload: &'a [u8],
}

const FLAG_64_BIT: u64 = 0x1;
const FLAG_LINUX: u64 = 0x10;
const FLAG_ZLIB: u64 = 0x1000;
const FLAG_LZ4: u64 = 0x2000;
const FLAG_ZSTD: u64 = 0x8000;
const FLAG_OPAQUE: u64 = 0x1_0000;
const FLAG_ARCH_SPECIFIC: u64 = 0x10_0000;
const FLAG_FAMILY: u64 = 0x20_0000;
const FLAG_FINALIZABLE: u64 = 0x100_0000;

/// What an image holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum Kind {
    /// Machine code.
    Cubin,
    #[strum(to_string = "PTX")]
    Ptx,
    /// Input for link-time optimization, which only NVIDIA's linkers can read.
    #[strum(to_string = "LTO-IR")]
    LtoIr,
    /// A kind that is not known here.
    Other,
}

/// How an image is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Compression {
    None,
    Lz4,
    Zstd,
    /// An encoding that cannot be undone here.
    Opaque,
}
