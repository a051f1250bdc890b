//! Room to decompress images in, within a fixed amount of heap.

use std::io::{self, Read};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};

use memmap2::MmapMut;
use warplink_diagnostic::{Diagnostic, Place};
use warplink_formats::fatbin::{Compression, Entry};

use super::{damaged, mapping, no_room, temporary_file};

/// For all threads together. An image that does not fit in what is left goes into a temporary file.
const HEAP_BUDGET: usize = 96 << 20;

#[derive(Default)]
struct Scratch {
    heap: Vec<u8>,
    file: Option<MmapMut>,
}

impl Scratch {
    fn room(&mut self, size: usize, used: &AtomicUsize) -> Result<&mut [u8], Diagnostic> {
        // Rounded up, because the allocator keeps much of what a growing buffer frees.
        let rounded = size.next_power_of_two().min(size.next_multiple_of(16 << 20));
        let more = rounded.saturating_sub(self.heap.len());
        let grown = |used: usize| used.checked_add(more).filter(|total| *total <= HEAP_BUDGET);
        if used.fetch_update(Relaxed, Relaxed, grown).is_ok() {
            if more > 0 {
                // Freed first: growing it would hold both for a moment, and copy what is not needed.
                self.heap = Vec::new();
                self.heap = vec![0; rounded];
            }
            return Ok(&mut self.heap[..size]);
        }
        let file = match self.file.take().filter(|file| file.len() >= size) {
            Some(file) => file,
            None => {
                // Written out, since a full disk would kill the process at a store into a hole.
                let mut file = temporary_file()?;
                let mut zeros =
                    io::BufReader::with_capacity(1 << 20, io::repeat(0).take(size as u64));
                io::copy(&mut zeros, &mut file).map_err(|error| no_room(&error))?;
                mapping::writable(file).map_err(|error| no_room(&error))?
            }
        };
        Ok(&mut self.file.insert(file)[..size])
    }
}

/// Buffers that threads borrow in turn.
#[derive(Default)]
pub struct Scratches {
    idle: Mutex<Vec<Scratch>>,
    heap_used: AtomicUsize,
}

impl Scratches {
    /// Decompresses the block that `entry` is in and lends it to `read`.
    pub fn with_block<T>(
        &self,
        entry: &Entry<'_>,
        place: &Place,
        read: impl FnOnce(&[u8]) -> Result<T, Diagnostic>,
    ) -> Result<T, Diagnostic> {
        if entry.compression == Compression::None {
            return read(entry.stored);
        }
        self.with_room(entry, place, |block| {
            entry.decompress_into(block).map_err(|error| damaged(place, &error))?;
            read(block)
        })
    }

    /// Lends `fill` a buffer of the size of the block that `entry` is in.
    pub fn with_room<T>(
        &self,
        entry: &Entry<'_>,
        place: &Place,
        fill: impl FnOnce(&mut [u8]) -> Result<T, Diagnostic>,
    ) -> Result<T, Diagnostic> {
        entry.check_size().map_err(|error| damaged(place, &error))?;
        let pool = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let mut scratch = pool().pop().unwrap_or_default();
        let result = scratch.room(entry.block_size as usize, &self.heap_used).and_then(fill);
        pool().push(scratch);
        result
    }
}
