//@ inputs: spaces.ll
//@ has: .shared .align 8 .b8
//@ run: k/64 (100) = 163 162 161
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

include!("include/panic.rs");

extern "C" {
    static mut TILE: [u64; 64];
}

#[no_mangle]
pub unsafe extern "ptx-kernel" fn k(out: *mut u64, base: u64) {
    let thread = core::arch::nvptx::_thread_idx_x() as usize % 64;
    let tile = core::ptr::addr_of_mut!(TILE).cast::<u64>();
    *tile.add(thread) = thread as u64 + base;
    core::arch::nvptx::_syncthreads();
    *out.add(thread) = *tile.add(63 - thread);
}
