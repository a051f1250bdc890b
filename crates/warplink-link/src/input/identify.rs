//! Tells what a file or an archive member is, by its content.

use warplink_diagnostic::{Diagnostic, Place, error};
use warplink_formats::host::{self, Host};
use warplink_formats::text::Language;
use warplink_formats::{Error, archive, bitcode, cubin, fatbin, ir, native, ptx, text};

use super::{Content, Native, REPRO_MANIFEST, check_triple, wrong_target};
use crate::model::{damaged, title};

fn is_ptx(bytes: &[u8]) -> bool {
    text::decode(bytes).is_ok_and(|text| ptx::is_ptx(&text))
}

/// Whether the bytes start as IR or PTX does, when all that is not ASCII is taken for a space.
fn resembles(bytes: &[u8]) -> Option<Language> {
    let lossy = text::decode(bytes).unwrap_or_else(|_| String::from_utf8_lossy(bytes));
    let plain = lossy.replace(|c: char| !c.is_ascii(), " ").replace('\r', "\n");
    if ptx::is_ptx(&plain) {
        Some(Language::Ptx)
    } else {
        ir::is_ir(&plain).then_some(Language::Ir)
    }
}

/// The fault of a file of IR or PTX that was saved in another encoding, or has a stray character.
fn badly_saved(bytes: &[u8], place: &Place) -> Option<Diagnostic> {
    if bytes.is_ascii() {
        return None;
    }
    let language = resembles(bytes)?;
    let (error, help) = match text::decode(bytes) {
        Ok(text) => {
            (text::comments(&text, language).err()?, "type it again, with plain ASCII characters")
        }
        Err(error) => (error, "save the file as UTF-8"),
    };
    let mut problem = damaged(place.clone(), &error);
    problem.help = vec![help.into()];
    Some(problem)
}

fn is_host(bytes: &[u8]) -> bool {
    host::is_host(bytes) || host::may_be_coff(bytes)
}

pub fn is_native(bytes: &[u8]) -> bool {
    let is_binary = cubin::is_cubin(bytes) || fatbin::is_fatbin(bytes) || native::is_lto_ir(bytes);
    !bitcode::is_bitcode(bytes) && (is_binary || is_host(bytes) || is_ptx(bytes))
}

/// The modules in `bytes`. A step of a host build is given all that the host link is, in whatever format.
pub fn contents<'a>(
    bytes: &'a [u8],
    place: &Place,
    is_host_step: bool,
) -> Result<Vec<Content<'a>>, Diagnostic> {
    let unsupported = |what: &str| {
        error!(UNSUPPORTED_INPUT, "{} is {what}", title(place))
            .at(place.clone())
            .help("a link reads LLVM IR, PTX, cubins, fatbins, LTO-IR and host objects, and archives of them")
    };
    let cut = |error: Error| damaged(place.clone(), &error);
    let natives =
        |all: Vec<Native<'a>>| all.into_iter().map(|one| Content::Native(one.into())).collect();
    let foreign = |problem| {
        if is_host_step { Ok(natives(vec![Native::foreign(bytes)])) } else { Err(problem) }
    };
    let magics = [&b"BC\xc0\xde"[..], b"!<arch>\n", b"\x7fELF"];
    match bytes {
        [] if is_host_step && place.member.is_some() => Ok(Vec::new()),
        [] => Err(cut(Error::new("the file is empty"))),
        _ if bitcode::is_bitcode(bytes) => {
            let identity = bitcode::identify(bytes).map_err(cut)?;
            check_triple(place, &identity.triple)
                .map_or_else(foreign, |()| Ok(vec![Content::Bitcode(bytes)]))
        }
        _ if magics.iter().any(|magic| magic.starts_with(bytes)) => {
            Err(cut(Error::new("the file is truncated")))
        }
        _ if is_host(bytes) => {
            let images =
                Host::parse(bytes).and_then(|host| host.offloaded_images()).map_err(cut)?;
            match images[..] {
                [_, ..] if is_host_step => Err(unsupported(
                    "an object of clang's offloading driver, which only clang can register",
                )
                .help("link it with clang, or compile it with `--no-offload-new-driver`")),
                [image] if bitcode::is_bitcode(image) => contents(image, place, is_host_step),
                _ if images.iter().any(|image| bitcode::is_bitcode(image)) => {
                    Err(unsupported("an object with bitcode for several architectures"))
                }
                _ => Native::of_host(bytes, &images).map(natives).map_err(cut),
            }
        }
        _ if is_native(bytes) => Native::of_device(bytes)
            .map(natives)
            .map_err(|error| badly_saved(bytes, place).unwrap_or_else(|| cut(error))),
        _ if archive::is_archive(bytes) => Err(unsupported("an archive inside an archive")),
        [0x7f, b'E', b'L', b'F', ..] if bytes.len() < 64 => {
            Err(cut(Error::new("the file is truncated")))
        }
        [0x7f, b'E', b'L', b'F', ..] => foreign(wrong_target(place, "host code (ELF)")),
        [0x64, 0x86 | 0xaa, ..] | [b'M', b'Z', ..] | [0, 0, 0xff, 0xff, ..] => {
            foreign(wrong_target(place, "host code (COFF)"))
        }
        [0xcf, 0xfa, 0xed, 0xfe, ..] => Err(wrong_target(place, "host code (Mach-O)")),
        [0, b'a', b's', b'm', ..] => Err(wrong_target(place, "WebAssembly")),
        _ if bytes.starts_with(REPRO_MANIFEST.as_bytes()) => {
            Err(unsupported("a repro archive").help("`warplink replay` runs it"))
        }
        _ => match (badly_saved(bytes, place), text::decode(bytes)) {
            (Some(problem), _) => Err(problem),
            (_, Ok(text)) if ir::is_ir(&text) => Ok(vec![Content::Text(text)]),
            // A host linker's script, in the place of a library.
            (_, Ok(text)) if text.contains("GROUP") || text.contains("INPUT") => {
                foreign(unsupported("a linker script"))
            }
            _ if place.member.is_some() => {
                foreign(unsupported("neither device code nor an archive"))
            }
            _ => Err(unsupported("neither device code nor an archive")),
        },
    }
}
