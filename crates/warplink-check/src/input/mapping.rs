//! Memory maps, which keep large files off the heap.

#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::path::Path;

use memmap2::{Mmap, MmapMut};
use warplink_diagnostic::Diagnostic;

/// Opens a regular file. A pipe or a device might never answer.
pub fn open(path: &Path) -> io::Result<File> {
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    File::open(path)
}

pub fn map(path: &Path) -> Result<Mmap, Diagnostic> {
    open(path).and_then(|file| read_only(&file)).map_err(|e| Diagnostic::io("read", path, &e))
}

pub fn read_only(file: &File) -> io::Result<Mmap> {
    // SAFETY: the bytes stay the same unless another program rewrites the file in place meanwhile,
    // which no linker or loader guards against either.
    unsafe { Mmap::map(file) }
}

/// Maps a temporary file that has no name.
pub fn writable(file: File) -> io::Result<MmapMut> {
    // SAFETY: nothing else can open the file, and this handle is closed on return.
    unsafe { MmapMut::map_mut(&file) }
}
