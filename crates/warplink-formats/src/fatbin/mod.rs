//! Fatbins: containers that hold the same kernels as images for several architectures.
//!
//! NVIDIA does not document the layout. The tests compare it with fatbinary and cuobjdump.
//!
//! ```text
//! fatbin  0 u32 magic    4 u16 version   6 u16 header size   8 u64 size of the entries
//! entry   0 u16 kind     2 u16 0x101     4 u32 header size   8 u64 padded size
//!        16 u32 compressed size         20 u32 offset of the options' (offset, size)
//!        24 u16 minor   26 u16 major    28 u32 architecture
//!        32 u32 name's offset           36 u32 name's size  40 u64 flags
//!        56 u64 uncompressed size
//! ```

mod read;
mod write;

use serde::Serialize;

pub use read::{Entry, Fatbin, is_fatbin, scan, sequence};
pub use write::{Image, write};

const MAGIC: [u8; 4] = 0xBA55_ED50_u32.to_le_bytes();
const HEADER_SIZE: usize = 16;
const ENTRY_HEADER_SIZE: usize = 64;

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
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Kind {
    /// Machine code.
    Cubin,
    Ptx,
    /// Input for link-time optimization, which only NVIDIA's linkers can read.
    LtoIr,
    /// A kind that is not known here.
    Other,
}

impl std::fmt::Display for Kind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Kind::Cubin => "cubin",
            Kind::Ptx => "PTX",
            Kind::LtoIr => "LTO-IR",
            Kind::Other => "other",
        })
    }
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
