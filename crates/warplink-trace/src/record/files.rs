//! The programs and libraries that were loaded, as they are on disk afterwards.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::OnceLock;

use memmap2::Mmap;
use object::{Object, ObjectSegment, ObjectSymbol};
use warplink_formats::fatbin::{Fatbin, Kind};
use warplink_target::Arch;

use super::wire::flag;
use crate::Name;

pub type Files = BTreeMap<Name, File>;

pub struct File {
    /// Unlike its name, this need not be UTF-8.
    pub path: PathBuf,
    pub flags: u64,
    /// The inode, size and modification time; `None` if files that differ had this path.
    pub identity: Option<[u64; 3]>,
    /// Whether the loader got as far as its constructors.
    pub was_ready: bool,
    bytes: OnceLock<Option<Mmap>>,
}

impl File {
    pub fn new(path: PathBuf, flags: u64, identity: [u64; 3]) -> File {
        File { path, flags, identity: Some(identity), was_ready: false, bytes: OnceLock::new() }
    }

    pub fn has(&self, flags: u64) -> bool {
        self.flags & flags != 0
    }

    /// Whether it has a static runtime that could not be hooked, for lack of a symbol table.
    pub fn hides_runtime(&self) -> bool {
        self.has(flag::DEVICE_CODE)
            && (self.has(flag::LIKE_RUNTIME) || !self.has(flag::CALLS_CUDA))
            && !self.has(flag::RUNTIME | flag::IMPORTS_RUNTIME)
    }

    /// `None` if it is no longer the file that was loaded.
    pub fn bytes(&self) -> Option<&[u8]> {
        let open = || {
            let now = self.path.metadata().ok()?;
            let modified = now.mtime().wrapping_mul(1_000_000_000).wrapping_add(now.mtime_nsec());
            (self.identity? == [now.ino(), now.size(), modified as u64]).then_some(())?;
            warplink_check::observed::map(&self.path).ok()
        };
        self.bytes.get_or_init(open).as_deref()
    }

    /// Whether it was needed and had changed.
    pub fn was_missed(&self) -> bool {
        matches!(self.bytes.get(), Some(None))
    }

    /// The start and the name of the symbol that covers an address.
    pub fn symbol_at(&self, address: u64) -> Option<(u64, &[u8])> {
        let file = object::File::parse(self.bytes()?).ok()?;
        let mut symbols = file.dynamic_symbols().chain(file.symbols());
        let symbol = symbols.find(|symbol| {
            address.wrapping_sub(symbol.address()) < symbol.size() && symbol.is_definition()
        })?;
        Some((symbol.address(), symbol.name_bytes().ok()?))
    }

    pub fn offset_of(&self, address: u64) -> Option<usize> {
        object::File::parse(self.bytes()?).ok()?.segments().find_map(|segment| {
            let (start, size) = segment.file_range();
            let within = address.checked_sub(segment.address()).filter(|within| *within < size)?;
            usize::try_from(start.checked_add(within)?).ok()
        })
    }

    /// The images of the fatbin at an address.
    pub fn images(&self, address: u64) -> Option<Vec<(Kind, Arch)>> {
        let fatbin = Fatbin::parse(self.bytes()?.get(self.offset_of(address)?..)?).ok()?;
        Some(fatbin.entries.iter().map(|entry| (entry.kind, entry.arch)).collect())
    }
}
