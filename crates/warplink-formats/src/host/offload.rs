//! The `.llvm.offloading` section, in which clang's offloading driver keeps relocatable device code.
//!
//! ```text
//! binary  0 u32 magic    4 u32 version    8 u64 size      16 u64 offset of the entry
//! entry   8 u64 offset of the strings    16 u64 how many  24 u64 image's offset  32 u64 its size
//! string  0 u64 key's offset              8 u64 value's offset
//! ```

use std::ffi::CStr;

use warplink_target::{Arch, Version};

use super::Host;
use crate::cubin::{self, Cubin};
use crate::fatbin::{self, Entry, Fatbin, Kind};
use crate::{Error, Result, ptx};

const MAGIC: [u8; 4] = [0x10, 0xff, 0x10, 0xad];

struct Binary<'a> {
    size: usize,
    is_for_nvidia: bool,
    arch: Option<Arch>,
    image: &'a [u8],
}

impl<'a> Binary<'a> {
    fn parse(bytes: &'a [u8]) -> Option<Self> {
        let field = |at: usize, offset: usize| {
            let bytes = bytes.get(at.checked_add(offset)?..)?;
            usize::try_from(u64::from_le_bytes(*bytes.first_chunk()?)).ok()
        };
        let whole = bytes.get(..field(0, 8)?).filter(|whole| whole.starts_with(&MAGIC))?;
        let text = |at: usize| CStr::from_bytes_until_nul(whole.get(at..)?).ok()?.to_str().ok();
        let entry = field(0, 16)?;
        let (strings, count) = (field(entry, 8)?, field(entry, 16)?.min(whole.len() / 16));
        let value = |key: &str| {
            let is_wanted = |pair: &usize| field(strings, 16 * pair).and_then(text) == Some(key);
            text(field(strings, 16 * (0..count).find(is_wanted)? + 8)?)
        };
        Some(Binary {
            size: whole.len(),
            is_for_nvidia: value("triple").is_some_and(|triple| triple.starts_with("nvptx64")),
            arch: value("arch").and_then(|arch| arch.parse().ok()),
            image: whole.get(field(entry, 24)?..)?.get(..field(entry, 32)?)?,
        })
    }

    fn entries(&self) -> Result<Vec<Entry<'a>>> {
        let (image, no_version) = (self.image, Version::new(0, 0));
        if fatbin::is_fatbin(image) {
            return Ok(Fatbin::parse(image)?.entries);
        }
        let entry = if cubin::is_cubin(image) {
            Some(Entry::loose(Kind::Cubin, Cubin::parse(image)?.arch, no_version, image))
        } else if image.starts_with(b"BC\xc0\xde") {
            // OpenMP's bitcode for no architecture in particular has no place in a list by arch.
            self.arch.map(|arch| Entry::loose(Kind::LtoIr, arch, no_version, image))
        } else {
            let text = String::from_utf8_lossy(image);
            let module = ptx::Module::parse(&text)?;
            Some(Entry::loose(Kind::Ptx, module.arch, module.version, image))
        };
        Ok(Vec::from_iter(entry))
    }
}

impl<'a> Host<'a> {
    fn offload_binaries(&self) -> Result<Vec<Binary<'a>>> {
        let mut binaries = Vec::new();
        for mut rest in self.data_of(".llvm.offloading")? {
            while let Some(padding) = rest.iter().position(|byte| *byte != 0) {
                let binary = Binary::parse(&rest[padding..])
                    .ok_or_else(|| Error::new("its `.llvm.offloading` section is damaged"))?;
                rest = &rest[padding + binary.size..];
                binaries.push(binary);
            }
        }
        binaries.retain(|binary| binary.is_for_nvidia);
        Ok(binaries)
    }

    /// The images for NVIDIA's GPUs that clang's offloading driver embeds.
    pub fn offloaded_images(&self) -> Result<Vec<&'a [u8]>> {
        Ok(self.offload_binaries()?.iter().map(|binary| binary.image).collect())
    }

    /// The same images, as one list for each source file. `ld -r` joins the sections of several
    /// files, which shows where an architecture comes again.
    pub fn offloaded_units(&self) -> Result<Vec<Vec<Entry<'a>>>> {
        let mut units: Vec<Vec<Entry<'a>>> = Vec::new();
        for binary in self.offload_binaries()? {
            for entry in binary.entries()? {
                let is_new =
                    |known: &Entry<'_>| (known.kind, known.arch) != (entry.kind, entry.arch);
                match units.last_mut() {
                    Some(unit) if unit.iter().all(is_new) => unit.push(entry),
                    _ => units.push(vec![entry]),
                }
            }
        }
        Ok(units)
    }
}
