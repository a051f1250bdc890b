//@ has: barrier.sync
//@ lacks: bar.sync
//@ run: k/64 (40) = 40 39 38 37 36 35 34 33 32 31 30 29 28 27 26 25 24 23 22 21 20 19 18 17 16 15 14 13 12 11 10 9 8 7 6 5 4 3 2 1
#![no_std]
#![feature(abi_ptx, stdarch_nvptx, asm_experimental_arch)]

include!("include/panic.rs");

#[no_mangle]
pub unsafe extern "ptx-kernel" fn k(out: *mut u64, live: u64) {
    let thread = core::arch::nvptx::_thread_idx_x() as usize;
    let (is_live, tile) = (thread < live as usize, out.add(128));
    if is_live {
        *tile.add(thread) = thread as u64 + 1;
    }
    core::arch::asm!("bar.sync 0;");
    if is_live {
        *out.add(thread) = *tile.add(39 - thread);
    }
}
