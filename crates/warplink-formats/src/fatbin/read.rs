//! Reading fatbins. Listing the images touches their headers only.

use std::borrow::Cow;
use std::io::Read;

use warplink_target::{Arch, ArchSuffix, Version};

use super::*;
use crate::{Error, Result};

/// No image is larger: the compressed size has 32 bits, and a host link stops at 2 GiB.
const LARGEST_IMAGE: u64 = 1 << 32;
/// The kind of an entry that holds several images.
const CONCATENATED: u64 = 0x100;

pub fn is_fatbin(bytes: &[u8]) -> bool {
    bytes.starts_with(&MAGIC)
}

#[derive(Clone, Debug)]
pub struct Fatbin<'a> {
    /// The whole fatbin, header included.
    pub bytes: &'a [u8],
    pub entries: Vec<Entry<'a>>,
}

/// One image of a fatbin.
#[derive(Clone, Debug)]
pub struct Entry<'a> {
    pub kind: Kind,
    pub arch: Arch,
    /// For PTX, the version of the language.
    pub version: Version,
    pub compression: Compression,
    /// The size once decompressed.
    pub size: u64,
    /// The source file's name, when the compiler recorded it.
    pub name: &'a [u8],
    /// For PTX and LTO-IR, the options that the code is to be compiled with.
    pub options: &'a [u8],
    /// The block that holds the image, and in rare cases its neighbours too.
    pub stored: &'a [u8],
    /// The size of `stored` once decompressed.
    pub block_size: u64,
    offset: u64,
}

fn damaged(what: impl std::fmt::Display) -> Error {
    Error::new(format!("the fatbin is truncated or damaged: {what}"))
}

/// A little-endian number of `N` bytes; 0 past the end.
fn number<const N: usize>(bytes: &[u8], at: usize) -> u64 {
    let field = bytes.get(at..).and_then(<[u8]>::first_chunk::<N>);
    field.map_or(0, |field| field.iter().rev().fold(0, |sum, byte| sum << 8 | u64::from(*byte)))
}

fn slice(bytes: &[u8], start: u64, size: u64) -> Option<&[u8]> {
    bytes.get(usize::try_from(start).ok()?..)?.get(..usize::try_from(size).ok()?)
}

impl<'a> Fatbin<'a> {
    /// Reads the fatbin that `bytes` start with.
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        if !is_fatbin(bytes) {
            return Err(Error::new("this is not a fatbin"));
        }
        let (header_size, size) = (number::<2>(bytes, 6), number::<8>(bytes, 8));
        if bytes.len() < HEADER_SIZE || header_size < HEADER_SIZE as u64 {
            return Err(damaged("its header is too short"));
        }
        if number::<2>(bytes, 4) != 1 {
            return Err(damaged(format_args!("its version is {}, not 1", number::<2>(bytes, 4))));
        }
        let mut rest = slice(bytes, header_size, size).ok_or_else(|| {
            damaged(format_args!(
                "it claims {size} bytes and {} are left",
                bytes.len() - HEADER_SIZE
            ))
        })?;
        let bytes = &bytes[..header_size as usize + rest.len()];
        let mut entries = Vec::new();
        while !rest.is_empty() {
            let start = rest;
            let entry;
            (entry, rest) = Entry::parse(rest).ok_or_else(|| {
                damaged(format_args!("image {} has impossible sizes", entries.len() + 1))
            })?;
            if entry.size > LARGEST_IMAGE {
                let Entry { arch, kind, size, .. } = entry;
                return Err(damaged(format_args!(
                    "its {arch} {kind} claims {size} bytes, and the limit is {} GiB",
                    LARGEST_IMAGE >> 30
                )));
            }
            let header = &start[..number::<4>(start, 4) as usize];
            let parts = (number::<2>(header, 0) == CONCATENATED).then(|| entry.parts(header));
            entries.extend(parts.flatten().unwrap_or_else(|| vec![entry]));
        }
        Ok(Fatbin { bytes, entries })
    }
}

/// Reads fatbins that follow one another with only zeros between, as in a `.nv_fatbin` section.
pub fn sequence(bytes: &[u8]) -> Result<Vec<Fatbin<'_>>> {
    let (mut fatbins, mut at) = (Vec::new(), 0);
    while let Some(padding) = bytes[at..].iter().position(|byte| *byte != 0) {
        at += padding;
        if !is_fatbin(&bytes[at..]) {
            return Err(damaged(format_args!("no fatbin starts at byte {at}")));
        }
        let fatbin = Fatbin::parse(&bytes[at..])?;
        at += fatbin.bytes.len();
        fatbins.push(fatbin);
    }
    Ok(fatbins)
}

/// Finds the well-formed fatbins among other data, where a program keeps those that it loads itself.
pub fn scan(bytes: &[u8]) -> Vec<Fatbin<'_>> {
    let start = memchr::memmem::Finder::new(b"\x50\xed\x55\xba\x01\x00\x10\x00");
    let (mut fatbins, mut at) = (Vec::new(), 0);
    while let Some(offset) = start.find(&bytes[at..]) {
        at += offset;
        match Fatbin::parse(&bytes[at..]) {
            Ok(fatbin) if !fatbin.entries.is_empty() => {
                at += fatbin.bytes.len();
                fatbins.push(fatbin);
            }
            _ => at += MAGIC.len(),
        }
    }
    fatbins
}

fn identity(header: &[u8]) -> (Kind, Arch, Version) {
    let flags = number::<8>(header, 40);
    let kind = match number::<2>(header, 0) {
        1 => Kind::Ptx,
        2 => Kind::Cubin,
        8 => Kind::LtoIr,
        _ => Kind::Other,
    };
    let suffix = match flags {
        _ if flags & FLAG_ARCH_SPECIFIC != 0 => ArchSuffix::Specific,
        _ if flags & FLAG_FAMILY != 0 => ArchSuffix::Family,
        _ => ArchSuffix::None,
    };
    let version = Version::new(number::<2>(header, 26) as u32, number::<2>(header, 24) as u32);
    (kind, Arch::new(number::<4>(header, 28) as u32, suffix), version)
}

impl<'a> Entry<'a> {
    /// The entry that `bytes` start with, and what follows it.
    fn parse(bytes: &'a [u8]) -> Option<(Self, &'a [u8])> {
        let header = slice(bytes, 0, number::<4>(bytes, 4))
            .filter(|header| header.len() >= ENTRY_HEADER_SIZE)?;
        let padded = slice(bytes, header.len() as u64, number::<8>(header, 8))?;
        let flags = number::<8>(header, 40);
        let compression = match flags {
            _ if flags & (FLAG_OPAQUE | FLAG_ZLIB) != 0 => Compression::Opaque,
            _ if flags & FLAG_ZSTD != 0 => Compression::Zstd,
            _ if flags & FLAG_LZ4 != 0 => Compression::Lz4,
            _ => Compression::None,
        };
        let (stored, size) = match compression {
            Compression::None => (padded, padded.len() as u64),
            Compression::Opaque => (padded, number::<8>(header, 56).max(padded.len() as u64)),
            _ => (slice(padded, 0, number::<4>(header, 16))?, number::<8>(header, 56)),
        };
        // An LZ4 block grows at most 255-fold.
        let is_possible = compression != Compression::Lz4 || size <= stored.len() as u64 * 255;
        let text = |at| slice(header, number::<4>(header, at), number::<4>(header, at + 4));
        let options =
            Some(number::<4>(header, 20) as usize).filter(|at| (1..header.len()).contains(at));
        let (kind, arch, version) = identity(header);
        let entry = Entry {
            kind,
            arch,
            version,
            compression,
            size,
            name: text(32).unwrap_or_default(),
            options: options.filter(|_| kind != Kind::Cubin).and_then(text).unwrap_or_default(),
            stored,
            block_size: size,
            offset: 0,
        };
        is_possible.then(|| (entry, &bytes[header.len() + padded.len()..]))
    }

    /// The images that `fatbinary --concat` compressed as one block. Their headers follow the
    /// block's own, each with the image's offset in place of a header size.
    fn parts(&self, header: &'a [u8]) -> Option<Vec<Self>> {
        let mut rest = header.get(ENTRY_HEADER_SIZE + 8..)?;
        let part = |_| {
            let header = rest.get(..ENTRY_HEADER_SIZE)?;
            let name_size = number::<4>(header, 36) as usize;
            let name_room = if name_size == 0 { 0 } else { (name_size + 1).next_multiple_of(8) };
            rest = rest.get(ENTRY_HEADER_SIZE + name_room..)?;
            let (offset, size) = (number::<4>(header, 4), number::<8>(header, 8));
            let whole = number::<2>(header, 2) == 0x101 && size <= self.size.checked_sub(offset)?;
            let (kind, arch, version) = identity(header);
            whole.then(|| Entry { kind, arch, version, size, offset, ..self.clone() })
        };
        (0..number::<4>(header, ENTRY_HEADER_SIZE)).map(part).collect()
    }

    /// Whether the image shares its block with others.
    pub fn is_concatenated(&self) -> bool {
        self.size != self.block_size
    }

    /// An image that is a file of its own.
    pub fn loose(kind: Kind, arch: Arch, version: Version, bytes: &'a [u8]) -> Self {
        let size = bytes.len() as u64;
        Entry {
            kind,
            arch,
            version,
            compression: Compression::None,
            size,
            name: b"",
            options: b"",
            stored: bytes,
            block_size: size,
            offset: 0,
        }
    }

    /// The image itself. PTX may end with NULs.
    pub fn contents(&self) -> Result<Cow<'a, [u8]>> {
        let mut block = Vec::new();
        match self.compression {
            Compression::None => return Ok(self.within(self.stored).into()),
            // Streamed, so that a false size in the header reserves nothing.
            Compression::Zstd => {
                let stream = zstd::Decoder::with_buffer(self.stored).map_err(|e| self.broken(e))?;
                let read = stream.take(self.block_size + 1).read_to_end(&mut block);
                self.expect_size(read.map_err(|e| self.broken(e))?)?;
            }
            Compression::Lz4 => {
                block.resize(self.block_size as usize, 0);
                self.decompress_into(&mut block)?;
            }
            Compression::Opaque => self.decompress_into(&mut [])?,
        }
        Ok(if self.is_concatenated() { self.within(&block).to_vec() } else { block }.into())
    }

    /// The image's part of its decompressed block.
    pub fn within<'b>(&self, block: &'b [u8]) -> &'b [u8] {
        slice(block, self.offset, self.size).unwrap_or_default()
    }

    /// Makes sure, as far as is cheap, that room for `block_size` bytes is worth reserving.
    pub fn check_size(&self) -> Result<()> {
        match (self.compression, zstd::zstd_safe::get_frame_content_size(self.stored)) {
            (Compression::Zstd, Ok(Some(size))) => self.expect_size(size as usize),
            (Compression::Zstd, Err(_)) => Err(self.broken("it is not zstd data")),
            _ => Ok(()),
        }
    }

    /// Fills `block`, which must have `block_size` bytes.
    pub fn decompress_into(&self, block: &mut [u8]) -> Result<()> {
        let written =
            match self.compression {
                Compression::None => (&*self.stored).read(block).map_err(|e| self.broken(e))?,
                Compression::Lz4 => lz4_flex::block::decompress_into(self.stored, block)
                    .map_err(|e| self.broken(e))?,
                Compression::Zstd => zstd::bulk::decompress_to_buffer(self.stored, block)
                    .map_err(|e| self.broken(e))?,
                Compression::Opaque => {
                    let Entry { arch, kind, .. } = self;
                    return Err(Error::new(format!(
                        "only NVIDIA's tools can decode the {arch} {kind}"
                    )));
                }
            };
        self.expect_size(written)
    }

    /// Decompresses a zstd image into `block` only until `enough` accepts what there is, and returns
    /// that much. `None` if it never does, or the data is damaged.
    pub fn decompress_start<'b>(
        &self,
        block: &'b mut [u8],
        mut enough: impl FnMut(&[u8]) -> bool,
    ) -> Option<&'b [u8]> {
        use zstd::zstd_safe::{DCtx, DParameter, InBuffer, OutBuffer};
        let mut decoder = DCtx::try_create()?;
        // Otherwise zstd allocates a window of its own, which can be as large as the image.
        decoder.set_parameter(DParameter::StableOutBuffer(true)).ok()?;
        let mut output = OutBuffer::around(&mut *block);
        for chunk in self.stored.chunks(2048) {
            let mut input = InBuffer::around(chunk);
            while input.pos() < chunk.len() {
                decoder
                    .decompress_stream(&mut output, &mut input)
                    .ok()
                    .filter(|hint| *hint != 0)?;
            }
            if enough(output.as_slice()) {
                let size = output.pos();
                return Some(&block[..size]);
            }
        }
        None
    }

    fn expect_size(&self, size: usize) -> Result<()> {
        if size as u64 == self.block_size {
            return Ok(());
        }
        Err(self.broken(format_args!("it does not have the stated {} bytes", self.block_size)))
    }

    fn broken(&self, cause: impl std::fmt::Display) -> Error {
        damaged(format_args!("its {} {} cannot be decompressed: {cause}", self.arch, self.kind))
    }
}
