//@ has: .shared .align 8 .b8
//@ has: .visible .const .align 8 .b8 STEPS[16]
//@ lacks: .global .align 8 .b8
//@ profile: release
//@ run: k/64 (100) = 173 182 171
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

include!("include/panic.rs");

#[link_section = ".shared"]
static mut TILE: core::mem::MaybeUninit<[u64; 64]> = core::mem::MaybeUninit::uninit();
#[no_mangle]
#[link_section = ".const"]
static mut STEPS: [u64; 2] = [10, 20];

#[no_mangle]
pub unsafe extern "ptx-kernel" fn k(out: *mut u64, base: u64) {
    let thread = core::arch::nvptx::_thread_idx_x() as usize % 64;
    let tile = core::ptr::addr_of_mut!(TILE).cast::<u64>();
    *tile.add(thread) = thread as u64 + base;
    core::arch::nvptx::_syncthreads();
    *out.add(thread) = *tile.add(63 - thread) + STEPS[thread % 2];
}
