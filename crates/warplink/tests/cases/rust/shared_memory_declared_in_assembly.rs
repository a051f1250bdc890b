//@ has: .extern .shared
//@ run: k/64 (100) = 163 162 161
#![no_std]
#![feature(abi_ptx, stdarch_nvptx, asm_experimental_arch)]

include!("include/panic.rs");

core::arch::global_asm!(".extern .shared .align 16 .b8 dynamic[];");

#[no_mangle]
pub unsafe extern "ptx-kernel" fn k(out: *mut u64, base: u64) {
    let thread = core::arch::nvptx::_thread_idx_x() as usize % 64;
    let tile: *mut u64;
    core::arch::asm!("cvta.shared.u64 {}, dynamic;", out(reg64) tile);
    *tile.add(thread) = thread as u64 + base;
    core::arch::nvptx::_syncthreads();
    *out.add(thread) = *tile.add(63 - thread);
}
