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
    let mut out = MAGIC.to_vec();
    out.extend(1u16.to_le_bytes());
    out.extend((HEADER_SIZE as u16).to_le_bytes());
    out.resize(HEADER_SIZE, 0);
    for image in images {
        entry(image, &mut out)?;
    }
    let size = (out.len() - HEADER_SIZE) as u64;
    out[8..HEADER_SIZE].copy_from_slice(&size.to_le_bytes());
    Ok(out)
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
    let record_start = ENTRY_HEADER_SIZE + 8;
    let header_size =
        record.map_or(ENTRY_HEADER_SIZE, |r| (record_start + r.len() + 1).next_multiple_of(8));
    let padded_size = (payload.len() + terminator).next_multiple_of(8);

    let start = out.len();
    out.extend(kind.to_le_bytes());
    out.extend(0x101u16.to_le_bytes());
    out.extend((header_size as u32).to_le_bytes());
    out.extend((padded_size as u64).to_le_bytes());
    out.extend(0u32.to_le_bytes());
    out.extend(record.map_or(0, |_| ENTRY_HEADER_SIZE as u32).to_le_bytes());
    out.extend((minor as u16).to_le_bytes());
    out.extend((major as u16).to_le_bytes());
    out.extend(image.arch.number().to_le_bytes());
    out.extend(0u64.to_le_bytes());
    out.extend(flags.to_le_bytes());
    out.resize(start + ENTRY_HEADER_SIZE, 0);
    if let Some(record) = record {
        out.extend((record_start as u32).to_le_bytes());
        out.extend((record.len() as u32).to_le_bytes());
        // fatbinary puts a NUL first, which the size does not count.
        out.push(0);
        out.extend(record);
    }
    out.resize(start + header_size, 0);
    out.extend(payload);
    out.resize(start + header_size + padded_size, 0);
    Ok(())
}

fn mislabelled(image: &Image<'_>, actual: Arch) -> Error {
    Error::new(format!("{} for {actual} cannot be packed as {}", image.kind, image.arch))
}
