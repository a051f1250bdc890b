//! Reading fatbins. Listing the images touches their headers only.

use std::borrow::Cow;
use std::io::{self, Read};

use warplink_target::{Arch, ArchSuffix, Version};

use super::*;
use crate::{Error, Result};

/// No image is larger: the compressed size has 32 bits, and a host link stops at 2 GiB.
const LARGEST_IMAGE: u64 = 1 << 32;
/// The kind of an entry that holds several images.
const CONCATENATED: u16 = 0x100;

pub fn is_fatbin(bytes: &[u8]) -> bool {
    bytes.starts_with(&MAGIC)
}

#[derive(Clone, Debug)]
pub struct Fatbin<'a> {
    /// The whole fatbin, header included.
    pub bytes: &'a [u8],
    pub records: Vec<Record<'a>>,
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

fn slice(bytes: &[u8], start: u64, size: u64) -> Option<&[u8]> {
    bytes.get(usize::try_from(start).ok()?..)?.get(..usize::try_from(size).ok()?)
}

impl<'a> Fatbin<'a> {
    /// Reads the fatbin that `bytes` start with.
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        if !is_fatbin(bytes) {
            return Err(Error::new("this is not a fatbin"));
        }
        let header = Header::read_from_prefix(bytes).ok().map(|(header, _)| header);
        let header = header.filter(|header| usize::from(header.header_size) >= HEADER_SIZE);
        let Header { version, header_size, entries_size, .. } =
            header.ok_or_else(|| damaged("its header is too short"))?;
        if version != 1 {
            return Err(damaged(format_args!("its version is {version}, not 1")));
        }
        let left = bytes.len() - HEADER_SIZE;
        let mut rest =
            slice(bytes, header_size.get().into(), entries_size.get()).ok_or_else(|| {
                damaged(format_args!("it claims {entries_size} bytes and {left} are left"))
            })?;
        let bytes = &bytes[..usize::from(header_size) + rest.len()];
        let (mut records, mut entries) = (Vec::new(), Vec::new());
        while !rest.is_empty() {
            let impossible =
                || damaged(format_args!("image {} has impossible sizes", entries.len() + 1));
            let record = Record::take(&mut rest).ok_or_else(impossible)?;
            let entry @ Entry { arch, kind, size, .. } = record.entry().ok_or_else(impossible)?;
            if size > LARGEST_IMAGE {
                let limit = LARGEST_IMAGE >> 30;
                return Err(damaged(format_args!(
                    "its {arch} {kind} claims {size} bytes, and the limit is {limit} GiB"
                )));
            }
            entries.extend(record.parts(&entry).unwrap_or_else(|| vec![entry]));
            records.push(record);
        }
        Ok(Fatbin { bytes, records, entries })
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

impl EntryHeader {
    fn identity(&self) -> (Kind, Arch, Version) {
        let kind = match self.kind.get() {
            1 => Kind::Ptx,
            2 => Kind::Cubin,
            8 => Kind::LtoIr,
            _ => Kind::Other,
        };
        let suffix = match self.flags.get() {
            flags if flags & FLAG_ARCH_SPECIFIC != 0 => ArchSuffix::Specific,
            flags if flags & FLAG_FAMILY != 0 => ArchSuffix::Family,
            _ => ArchSuffix::None,
        };
        let version = Version::new(self.major.into(), self.minor.into());
        (kind, Arch::new(self.arch.get(), suffix), version)
    }
}

impl<'a> Record<'a> {
    /// Takes the record that `bytes` start with.
    fn take(bytes: &mut &'a [u8]) -> Option<Self> {
        let (header, rest) = EntryHeader::read_from_prefix(bytes).ok()?;
        let extra =
            rest.get(..(header.header_size.get() as usize).checked_sub(ENTRY_HEADER_SIZE)?)?;
        let payload = slice(rest, extra.len() as u64, header.padded_size.get())?;
        *bytes = &rest[extra.len() + payload.len()..];
        Some(Record { header, extra, payload })
    }

    /// The header from an offset past its fixed part.
    fn header_from(&self, offset: U32) -> Option<&'a [u8]> {
        self.extra.get((offset.get() as usize).checked_sub(ENTRY_HEADER_SIZE)?..)
    }

    fn entry(&self) -> Option<Entry<'a>> {
        let Record { header, payload, .. } = *self;
        let compression = match header.flags.get() {
            flags if flags & (FLAG_OPAQUE | FLAG_ZLIB) != 0 => Compression::Opaque,
            flags if flags & FLAG_ZSTD != 0 => Compression::Zstd,
            flags if flags & FLAG_LZ4 != 0 => Compression::Lz4,
            _ => Compression::None,
        };
        let stated = header.uncompressed_size.get();
        let (stored, size) = match compression {
            Compression::None => (payload, payload.len() as u64),
            Compression::Opaque => (payload, stated.max(payload.len() as u64)),
            _ => (payload.get(..header.compressed_size.get() as usize)?, stated),
        };
        let (kind, arch, version) = header.identity();
        let text = |span: Span| self.header_from(span.offset)?.get(..span.size.get() as usize);
        let options = || text(Span::read_from_prefix(self.header_from(header.options)?).ok()?.0);
        let options = if kind == Kind::Cubin { None } else { options() };
        let [name, options] = [text(header.name), options].map(Option::unwrap_or_default);
        let loose = Entry::loose(kind, arch, version, stored);
        let entry = Entry { compression, size, name, options, block_size: size, ..loose };
        // An LZ4 block grows at most 255-fold.
        (compression != Compression::Lz4 || size <= stored.len() as u64 * 255).then_some(entry)
    }

    /// The images that `fatbinary --concat` compressed as one block. Their headers follow the
    /// block's own, after their count.
    fn parts(&self, block: &Entry<'a>) -> Option<Vec<Entry<'a>>> {
        if self.header.kind != CONCATENATED {
            return None;
        }
        let ([count, _], mut rest) = <[U32; 2]>::read_from_prefix(self.extra).ok()?;
        let part = |_| {
            let (header, after) = EntryHeader::read_from_prefix(rest).ok()?;
            let name_size = header.name.size.get() as usize;
            rest = after
                .get(if name_size == 0 { 0 } else { (name_size + 1).next_multiple_of(8) }..)?;
            let (offset, size) = (header.header_size.get().into(), header.padded_size.get());
            let is_whole =
                header.version == ENTRY_VERSION && size <= block.size.checked_sub(offset)?;
            let (kind, arch, version) = header.identity();
            is_whole.then(|| Entry { kind, arch, version, size, offset, ..block.clone() })
        };
        (0..count.get()).map(part).collect()
    }
}

impl<'a> Entry<'a> {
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
        let Entry { arch, kind, stored, .. } = *self;
        let written = match self.compression {
            Compression::None => (&*stored).read(block),
            Compression::Lz4 => {
                lz4_flex::block::decompress_into(stored, block).map_err(io::Error::other)
            }
            Compression::Zstd => zstd::bulk::decompress_to_buffer(stored, block),
            Compression::Opaque => {
                return Err(Error::new(format!(
                    "only NVIDIA's tools can decode the {arch} {kind}"
                )));
            }
        };
        self.expect_size(written.map_err(|error| self.broken(error))?)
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
