//! The global allocator, on the driver's heap. That has 8 MB unless the host raises
//! `CU_LIMIT_MALLOC_HEAP_SIZE`.

use core::alloc::{GlobalAlloc, Layout};

// SAFETY: the link checks both signatures.
unsafe extern "C" {
    safe fn malloc(size: usize) -> *mut u8;
    fn free(block: *mut u8);
}

/// What the driver's `malloc` guarantees.
const ALIGNMENT: usize = 16;

struct Heap;

#[global_allocator]
static HEAP: Heap = Heap;

// SAFETY: for a greater alignment the block has room to move the start up by as much. The start
// moves by at least 16 bytes, and the block's own address is kept in the word below it.
unsafe impl GlobalAlloc for Heap {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.align() <= ALIGNMENT {
            return malloc(layout.size());
        }
        let block = malloc(layout.size().wrapping_add(layout.align()));
        if block.is_null() {
            return block;
        }
        let start = block.map_addr(|at| (at | layout.align().wrapping_sub(1)).wrapping_add(1));
        // SAFETY: that word is inside the block.
        unsafe { start.cast::<*mut u8>().sub(1).write(block) };
        start
    }

    #[inline]
    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: `alloc` gave this address for this layout.
        unsafe {
            let is_moved = layout.align() > ALIGNMENT;
            free(if is_moved { start.cast::<*mut u8>().sub(1).read() } else { start });
        }
    }
}
