//! Device code among a program's ordinary data: fatbins, bare cubins and PTX strings.

use memchr::memmem;
use object::LittleEndian as Le;
use object::elf::FileHeader64;
use object::read::elf::FileHeader;
use object::{Object, ObjectSection, SectionKind};
use warplink_target::Version;

use super::{Host, is_named};
use crate::cubin::{self, Cubin};
use crate::fatbin::{self, Entry, Kind};
use crate::ptx;

/// The directives that end with their line.
const LINE_DIRECTIVES: [&[u8]; 4] = [b".version", b".target", b".address_size", b".file"];
/// The words that any other item at the top level of a PTX module starts with.
const ITEM_DIRECTIVES: [&[u8]; 13] = [
    b".visible",
    b".extern",
    b".weak",
    b".common",
    b".entry",
    b".func",
    b".global",
    b".const",
    b".shared",
    b".tex",
    b".section",
    b".pragma",
    b".alias",
];

pub(super) fn is_data(section: &object::Section<'_, '_>) -> bool {
    matches!(
        section.kind(),
        SectionKind::Data | SectionKind::ReadOnlyData | SectionKind::ReadOnlyString
    )
}

impl<'a> Host<'a> {
    /// The cubins and PTX modules with kernels that lie in the file's data outside any fatbin, as
    /// `include_bytes!`, `include_str!` and `bin2c` leave them.
    pub fn bare_images(&self) -> Vec<Entry<'a>> {
        let holds_fatbins =
            |name: &[u8]| is_named(name, ".nv_fatbin") || is_named(name, "__nv_relfatbin");
        let sections = self.file.sections().filter(is_data);
        let sections = sections.filter(|section| !section.name_bytes().is_ok_and(holds_fatbins));
        let mut areas: Vec<&[u8]> = sections.filter_map(|section| section.data().ok()).collect();
        if !self.has_sections() {
            areas.push(self.bytes);
        }
        let mut images = Vec::new();
        for area in areas {
            let mut start = 0;
            for fatbin in fatbin::scan(area) {
                let offset = fatbin.bytes.as_ptr().addr() - area.as_ptr().addr();
                scan(&area[start..offset], &mut images);
                start = offset + fatbin.bytes.len();
            }
            scan(&area[start..], &mut images);
        }
        images
    }
}

fn scan<'a>(bytes: &'a [u8], images: &mut Vec<Entry<'a>>) {
    let (mut start, mut cubins) = (0, Vec::new());
    for at in memmem::find_iter(bytes, b"\x7fELF\x02\x01\x01") {
        if at >= start
            && let Some(entry) = cubin_at(&bytes[at..])
        {
            // A cubin with debug info holds its own PTX.
            scan_for_ptx(&bytes[start..at], images);
            start = at + entry.stored.len();
            cubins.push(entry);
        }
    }
    scan_for_ptx(&bytes[start..], images);
    images.append(&mut cubins);
}

/// NVIDIA's tools end a cubin with its section headers or its program headers.
fn cubin_at(bytes: &[u8]) -> Option<Entry<'_>> {
    if !cubin::is_cubin(bytes) {
        return None;
    }
    let header = FileHeader64::<Le>::parse(bytes).ok()?;
    let end = |offset: u64, count: usize, size: u16| {
        usize::try_from(offset).ok()?.checked_add(count.checked_mul(size.into())?)
    };
    let sections = end(header.e_shoff(Le), header.shnum(Le, bytes).ok()?, header.e_shentsize(Le))?;
    let segments = end(header.e_phoff(Le), header.e_phnum(Le).into(), header.e_phentsize(Le))?;
    let image = bytes.get(..sections.max(segments))?;
    let cubin = Cubin::parse(image).ok()?;
    let has_kernels = !cubin.kernel_names().ok()?.is_empty();
    has_kernels.then(|| Entry::loose(Kind::Cubin, cubin.arch, Version::new(0, 0), image))
}

fn scan_for_ptx<'a>(bytes: &'a [u8], images: &mut Vec<Entry<'a>>) {
    let mut searched = 0;
    for at in memmem::find_iter(bytes, b".version") {
        if at < searched {
            continue;
        }
        let (length, seen) = module_length(&bytes[at..]);
        searched = at + seen;
        let image = &bytes[at..at + length];
        let text = String::from_utf8_lossy(image);
        // A name with `%` in it shows a template for `printf`, which is no module yet.
        if let Ok(module) = ptx::Module::parse(&text)
            && module.kernels().any(|kernel| !kernel.name.is_empty())
        {
            images.push(Entry::loose(Kind::Ptx, module.arch, module.version, image));
        }
    }
}

/// The length of the PTX module that `bytes` start with, and how many bytes were looked at. Rust
/// puts no NUL after a string, so the module ends with the last complete item.
fn module_length(bytes: &[u8]) -> (usize, usize) {
    let mut length = 0;
    loop {
        let start = length + blank_length(&bytes[length..]);
        let rest = &bytes[start..];
        let is_word = |directive: &&[u8]| {
            rest.strip_prefix(*directive)
                .is_some_and(|after| after.first().is_some_and(u8::is_ascii_whitespace))
        };
        let item = if length > 0 && rest.starts_with(b".version") {
            Err(0)
        } else if LINE_DIRECTIVES.iter().any(is_word) {
            Ok(line_length(rest))
        } else if ITEM_DIRECTIVES.iter().any(is_word) {
            item_length(rest)
        } else {
            Err(0)
        };
        match item {
            Ok(size) => length = start + size,
            Err(seen) => return (length, start + seen),
        }
    }
}

fn line_length(bytes: &[u8]) -> usize {
    memchr::memchr2(b'\n', 0, bytes).unwrap_or(bytes.len())
}

/// The length of the spaces and comments that `bytes` start with.
fn blank_length(bytes: &[u8]) -> usize {
    let mut at = 0;
    loop {
        at += match &bytes[at..] {
            [byte, ..] if byte.is_ascii_whitespace() => 1,
            rest @ [b'/', b'/', ..] => line_length(rest),
            [b'/', b'*', rest @ ..] => memmem::find(rest, b"*/").map_or(rest.len(), |n| n + 2) + 2,
            _ => return at,
        };
    }
}

/// The length of the item that `bytes` start with, or else how far it went before it broke off.
fn item_length(bytes: &[u8]) -> Result<usize, usize> {
    let (mut at, mut depth, mut is_initializer, mut in_pragma) = (0, 0usize, false, false);
    loop {
        at += blank_length(&bytes[at..]);
        let rest = &bytes[at..];
        match rest.first() {
            None | Some(0) => return Err(at),
            Some(b'"') => at += memchr::memchr3(b'"', b'\n', 0, &rest[1..]).map_or(0, |n| n + 1),
            Some(b'=') if depth == 0 => is_initializer = true,
            Some(b'{') => depth += 1,
            Some(b'}') if depth == 1 && !is_initializer => return Ok(at + 1),
            Some(b'}') => depth = depth.saturating_sub(1),
            // A `.pragma` may stand, with its own `;`, between a kernel's parameters and its body.
            Some(b'.') if depth == 0 && at > 0 => in_pragma |= rest.starts_with(b".pragma"),
            Some(b';') if depth == 0 && !std::mem::take(&mut in_pragma) => return Ok(at + 1),
            Some(_) => {}
        }
        at += 1;
    }
}

#[cfg(test)]
mod tests {
    const MODULE: &str = ".version 8.0\n.target sm_90\n.global .b8 t[2] = {1, 2};\n// }\n\
        .visible .entry k() .pragma \"a;\"; { { ret; } }";

    fn found(data: &str) -> Vec<&str> {
        let mut images = Vec::new();
        super::scan(data.as_bytes(), &mut images);
        images.iter().map(|image| str::from_utf8(image.stored).unwrap()).collect()
    }

    #[test]
    fn a_module_ends_where_the_next_string_starts() {
        for after in ["", "\0", "\ncalled `unwrap()` {", ".func ", "/* open", ".version"] {
            assert_eq!(found(&format!("text.version 1{{\0// x\n{MODULE}{after}")), [MODULE]);
        }
        assert_eq!(found(&MODULE.repeat(2)), [MODULE; 2]);
    }

    #[test]
    fn fragments_and_templates_are_no_modules() {
        for (old, new) in [("sm_90", "sm_%d"), ("8.0", "{}"), (" k(", " %s("), ("} }", "}\0")] {
            assert_eq!(found(&MODULE.replace(old, new)), [""; 0], "{new}");
        }
    }
}
