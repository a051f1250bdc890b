//! Writing fatbins, uncompressed so that every driver can read them.

use warplink_target::{Arch, ArchSuffix};

use super::*;
use crate::cubin::Cubin;
use crate::{Error, Result, ptx};

/// An image to pack: a cubin, or PTX text.
#[derive(Clone, Copy, Debug)]
pub struct Image<'a> {
    pub kind: Kind,
    pub arch: Arch,
    pub bytes: &'a [u8],
}

/// Packs the images in the order given. The result depends on nothing else. A device link for
/// virtual architectures alone has none.
pub fn write(images: &[Image<'_>]) -> Result<Vec<u8>> {
    let mut entries = Vec::new();
    images.iter().try_for_each(|image| entry(image, &mut entries))?;
    Ok(with_header(entries))
}

/// A fatbin of entries that were read from one.
pub fn join<'a>(records: impl IntoIterator<Item = &'a Record<'a>>) -> Vec<u8> {
    let parts = records
        .into_iter()
        .flat_map(|record| [record.header.as_bytes(), record.extra, record.payload]);
    with_header(parts.collect::<Vec<_>>().concat())
}

fn with_header(entries: Vec<u8>) -> Vec<u8> {
    let (header_size, entries_size) = ((HEADER_SIZE as u16).into(), (entries.len() as u64).into());
    [Header { magic: MAGIC, version: 1.into(), header_size, entries_size }.as_bytes(), &entries]
        .concat()
}

fn entry(image: &Image<'_>, out: &mut Vec<u8>) -> Result<()> {
    let mut flags = FLAG_64_BIT | FLAG_LINUX;
    flags |= match image.arch.suffix() {
        ArchSuffix::None => 0,
        ArchSuffix::Family => FLAG_FAMILY,
        ArchSuffix::Specific => FLAG_ARCH_SPECIFIC,
    };
    let source;
    let (kind, (major, minor), record, payload, terminator) = match image.kind {
        Kind::Cubin => {
            let cubin = Cubin::parse(image.bytes)?;
            let specific = |arch: Arch| arch.suffix() == ArchSuffix::Specific;
            if cubin.arch.number() != image.arch.number()
                || (specific(cubin.arch) && !specific(image.arch))
            {
                return Err(mislabelled(image, cubin.arch));
            }
            let record = cubin.finalizer_record();
            flags |= record.map_or(0, |_| FLAG_FINALIZABLE);
            (2u16, (1, u32::from(cubin.abi_version)), record, image.bytes, 0)
        }
        Kind::Ptx => {
            source = ptx::decode(image.bytes)?;
            let module = ptx::Module::parse(&source)?;
            if module.arch.number() > image.arch.number()
                || (module.arch.suffix() == ArchSuffix::Specific && module.arch != image.arch)
            {
                return Err(mislabelled(image, module.arch));
            }
            let version = (module.version.major, module.version.minor);
            // The driver reads PTX as a C string. The record is its list of options, here empty.
            (1, version, Some(&[][..]), source.as_bytes(), 1)
        }
        other => return Err(Error::new(format!("a fatbin cannot be written with {other} in it"))),
    };
    let mut extra = Vec::new();
    if let Some(record) = record {
        let [offset, size] =
            [ENTRY_HEADER_SIZE + size_of::<Span>(), record.len()].map(|n| (n as u32).into());
        // fatbinary puts a NUL first, which the size does not count.
        extra = [Span { offset, size }.as_bytes(), b"\0", record].concat();
        extra.resize(extra.len().next_multiple_of(8), 0);
    }
    let padded_size = (payload.len() + terminator).next_multiple_of(8);
    let header = EntryHeader {
        kind: kind.into(),
        version: ENTRY_VERSION.into(),
        header_size: ((ENTRY_HEADER_SIZE + extra.len()) as u32).into(),
        padded_size: (padded_size as u64).into(),
        options: record.map_or(0, |_| ENTRY_HEADER_SIZE as u32).into(),
        minor: (minor as u16).into(),
        major: (major as u16).into(),
        arch: image.arch.number().into(),
        flags: flags.into(),
        ..EntryHeader::default()
    };
    out.extend([header.as_bytes(), &extra, payload].concat());
    out.resize(out.len() + padded_size - payload.len(), 0);
    Ok(())
}

fn mislabelled(image: &Image<'_>, actual: Arch) -> Error {
    Error::new(format!("{} for {actual} cannot be packed as {}", image.kind, image.arch))
}
