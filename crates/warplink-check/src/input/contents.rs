//! The images in one file, whatever its format. Nothing is decompressed here.

use std::borrow::Cow;
use std::fmt::Display;

use serde::Serialize;
use warplink_diagnostic::{Diagnostic, Place, error};
use warplink_formats::cubin::{self, Cubin};
use warplink_formats::fatbin::{self, Entry, Kind};
use warplink_formats::host::{self, Form, Host, Role, System};
use warplink_formats::{Error, archive, ptx, text};
use warplink_target::Version;

use super::{Source, has_extension, limits};

/// What kind of file something is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "UPPERCASE")]
#[non_exhaustive]
pub enum Format {
    Ptx,
    #[strum(to_string = "cubin")]
    Cubin,
    #[strum(to_string = "fatbin")]
    Fatbin,
    #[strum(to_string = "archive")]
    Archive,
    Elf,
    Pe,
    Coff,
}

impl Format {
    pub(super) fn by_magic(head: &[u8]) -> Option<Format> {
        match head {
            _ if cubin::is_cubin(head) => Some(Format::Cubin),
            _ if fatbin::is_fatbin(head) => Some(Format::Fatbin),
            _ if archive::is_archive(head) => Some(Format::Archive),
            [0x7f, b'E', b'L', b'F', ..] => Some(Format::Elf),
            [b'M', b'Z', ..] => Some(Format::Pe),
            _ => None,
        }
    }

    pub(crate) fn of(bytes: &[u8], name: &str) -> Option<Format> {
        let is_dll = [".dll", ".pyd"].iter().any(|end| name.to_ascii_lowercase().ends_with(end));
        match Format::by_magic(bytes) {
            // Two letters are a weak sign, but a DLL that is cut short must not pass unseen.
            Some(Format::Pe) if is_dll && !host::is_32_bit(bytes) => Some(Format::Pe),
            Some(Format::Elf | Format::Pe) if !host::is_host(bytes) => None,
            None if host::may_be_coff(bytes) => Some(Format::Coff),
            None if ptx::is_ptx(&ptx_text(&bytes[..bytes.len().min(1 << 16)])) => Some(Format::Ptx),
            format => format,
        }
    }
}

/// Images of the same code: a fatbin, or a cubin or PTX file alone.
pub struct Group<'a> {
    /// The file, and the member where that is an archive.
    pub place: Place,
    pub role: Role,
    /// Whether the images are in a fatbin, as opposed to bare.
    pub is_fatbin: bool,
    /// The whole fatbin. Bare images have none, and leave this empty.
    pub fatbin: &'a [u8],
    pub entries: Vec<Entry<'a>>,
}

impl Group<'_> {
    /// Runs of entries that share one compressed block, which is nearly always a single entry.
    pub fn blocks(&self) -> impl Iterator<Item = &[Entry<'_>]> {
        self.entries.chunk_by(|one, other| std::ptr::eq(one.stored, other.stored))
    }
}

/// PTX as text, even if a comment or a path in it is not UTF-8.
pub fn ptx_text(image: &[u8]) -> Cow<'_, str> {
    text::decode(image).unwrap_or_else(|_| String::from_utf8_lossy(image))
}

pub struct Contents<'a> {
    pub format: Format,
    pub groups: Vec<Group<'a>>,
    /// The file itself, if it is a program or a library.
    pub loadable: Option<Host<'a>>,
    /// The size of the host sections that hold device code.
    pub device_bytes: u64,
    /// Each relocatable object that a device link took in, and where that link's result is.
    pub linked_modules: Vec<(&'a [u8], Place)>,
}

impl<'a> Contents<'a> {
    /// `None` for a file that was found in a folder or wheel and is of no known format.
    pub fn of(source: &Source, bytes: &'a [u8]) -> Result<Option<Self>, Diagnostic> {
        match Format::of(bytes, &source.name) {
            Some(format) => Contents::read(format, &source.place, bytes).map(Some),
            // Such as a pointer that Git LFS left in place of the image.
            None if has_extension(source.name.as_ref(), &["cubin", "fatbin"]) => {
                Err(damaged(&source.place, &"it is not the image that its name says"))
            }
            None if source.container.is_some() => Ok(None),
            None => Err(unsupported(&source.place, bytes)),
        }
    }

    pub fn read(format: Format, place: &Place, bytes: &'a [u8]) -> Result<Self, Diagnostic> {
        let mut contents = Contents {
            format,
            groups: Vec::new(),
            loadable: None,
            device_bytes: 0,
            linked_modules: Vec::new(),
        };
        if format != Format::Archive {
            contents.loadable =
                contents.add(format, place, bytes).map_err(|e| damaged(place, &e))?;
            return contents.within_limits(place);
        }
        for member in archive::members(bytes).map_err(|error| damaged(place, &error))? {
            let bytes = member.data.unwrap_or_default();
            let Some(format) = Format::of(bytes, "") else { continue };
            let name = match &place.member {
                Some(archive) => format!("{archive}({})", member.name),
                None => member.name,
            };
            let place = place.clone().member(name);
            contents.add(format, &place, bytes).map_err(|error| damaged(&place, &error))?;
        }
        contents.within_limits(place)
    }

    fn within_limits(self, place: &Place) -> Result<Self, Diagnostic> {
        limits::IMAGES.check(place, self.groups.iter().map(|group| group.entries.len() as u64))?;
        let blocks = self.groups.iter().flat_map(Group::blocks);
        limits::DEVICE_CODE.check(place, blocks.map(|block| block[0].block_size))?;
        Ok(self)
    }

    fn add(
        &mut self,
        format: Format,
        place: &Place,
        bytes: &'a [u8],
    ) -> Result<Option<Host<'a>>, Error> {
        let mut add = |role, fatbin: &'a [u8], entries| {
            let is_fatbin = !fatbin.is_empty();
            self.groups.push(Group { place: place.clone(), role, is_fatbin, fatbin, entries });
        };
        match format {
            Format::Ptx => {
                let text = ptx_text(bytes);
                let module = ptx::Module::parse(&text)?;
                let entry = Entry::loose(Kind::Ptx, module.arch, module.version, bytes);
                add(Role::Loose, &[], vec![entry]);
            }
            Format::Cubin => {
                let arch = Cubin::parse(bytes)?.arch;
                let entry = Entry::loose(Kind::Cubin, arch, Version::new(0, 0), bytes);
                add(Role::Loose, &[], vec![entry]);
            }
            Format::Fatbin => {
                for fatbin in fatbin::sequence(bytes)? {
                    add(Role::Loose, fatbin.bytes, fatbin.entries);
                }
            }
            Format::Archive => return Err(Error::new("it is an archive inside an archive")),
            Format::Elf | Format::Pe | Format::Coff => {
                let host = Host::parse(bytes)?;
                host.fatbins()?
                    .into_iter()
                    .for_each(|(role, fatbin)| add(role, fatbin.bytes, fatbin.entries));
                for entries in host.offloaded_units()? {
                    add(Role::Relocatable, &[], entries);
                }
                // NVIDIA's compilers hold pieces of PTX that are never loaded as they stand.
                if !crate::vendor::is_nvidias(shown(place)) {
                    for entry in host.bare_images() {
                        add(Role::Embedded, &[], vec![entry]);
                    }
                }
                self.device_bytes = self.device_bytes.saturating_add(host.device_bytes());
                let modules = host.linked_modules().into_iter();
                self.linked_modules.extend(modules.map(|module| (module, place.clone())));
                return Ok((host.form != Form::Object).then_some(host));
            }
        }
        Ok(None)
    }

    pub fn of_host(host: &Host<'a>, place: &Place) -> Result<Self, Diagnostic> {
        let format = if host.system == System::Linux { Format::Elf } else { Format::Pe };
        Contents::read(format, place, host.bytes())
    }
}

pub fn shown(place: &Place) -> &str {
    place.member.as_ref().unwrap_or(&place.file)
}

pub fn damaged(place: &Place, cause: &impl Display) -> Diagnostic {
    error!(DAMAGED_INPUT, "cannot read `{}`: {cause}", shown(place)).at(place.clone())
}

fn unsupported(place: &Place, bytes: &[u8]) -> Diagnostic {
    let what = match bytes {
        [] => return damaged(place, &"it is empty"),
        _ if host::is_32_bit(bytes) => "a 32-bit program, and CUDA has none",
        [0x7f, b'E', b'L', b'F', ..] | [b'M', b'Z', ..] => {
            return damaged(place, &"its header is cut short, or is not for a CPU that CUDA has");
        }
        [b'B', b'C', 0xc0, 0xde, ..] => "LLVM bitcode; `warplink link` compiles it",
        _ => "not PTX, a cubin, a fatbin, an ELF or PE/COFF file, an archive or a wheel",
    };
    error!(UNSUPPORTED_INPUT, "`{}` is {what}", shown(place)).at(place.clone())
}
