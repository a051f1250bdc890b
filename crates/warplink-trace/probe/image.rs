//! Device code in the program's memory.

use crate::elf::number;
use crate::wire::kind;
use crate::{State, sys};

const FATBINC_MAGIC: u32 = 0x466243b1;
const LARGEST_COPY: usize = 32 << 20;
/// No binary for the GPU, an unsupported PTX version, and JIT compilation disabled.
const UNDERSTOOD_AND_REJECTED: [usize; 3] = [209, 222, 223];

/// The fatbin behind a `__fatBinC_Wrapper_t`. `image` must be null or an image of any kind.
pub unsafe fn unwrap(image: usize) -> usize {
    // SAFETY: as the caller promises; a wrapper has the pointer after its magic and version.
    unsafe {
        let is_wrapper = image != 0 && (image as *const u32).read_unaligned() == FATBINC_MAGIC;
        if is_wrapper { (image as *const usize).add(1).read_unaligned() } else { image }
    }
}

/// Copies an image that is in no file, so that its fault can be found later. The driver must just
/// have returned `result` for it. Other results may mean that it cannot be read.
pub unsafe fn keep_rejected(state: &State, image: usize, result: usize) {
    if image == 0 || !UNDERSTOOD_AND_REJECTED.contains(&result) || state.objects.at(image).is_some()
    {
        return;
    }
    // SAFETY: the driver has read the same headers, and what they describe.
    unsafe {
        let bytes = |size| core::slice::from_raw_parts(image as *const u8, size);
        let size = match bytes(4) {
            b"\x50\xed\x55\xba" => number::<2>(bytes(16), 6) + number::<8>(bytes(16), 8),
            b"\x7fELF" => {
                let header = bytes(64);
                let segments = number::<8>(header, 32) + 56 * number::<2>(header, 56);
                segments.max(number::<8>(header, 40) + 64 * number::<2>(header, 60))
            }
            _ => sys::text(image).len(),
        };
        if size <= LARGEST_COPY {
            state.log.write(kind::IMAGE, &[], [bytes(size), b""]);
        }
    }
}
