//@ warning: shared-initializer
//@ says: TILE` is in the section `.shared`, so it does not start as zeros
//@ has: .shared .align 4 .b8
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

include!("include/panic.rs");

#[link_section = ".shared"]
static mut TILE: [u32; 64] = [0; 64];

#[no_mangle]
pub unsafe extern "ptx-kernel" fn k(out: *mut u32) {
    let thread = core::arch::nvptx::_thread_idx_x() as usize % 64;
    TILE[thread] = thread as u32;
    core::arch::nvptx::_syncthreads();
    *out.add(thread) = TILE[63 - thread];
}
