//@ profile: release
//@ flags: --arch=sm_61
//@ warning: copied-barrier
//@ says: -JumpThreading
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

include!("include/panic.rs");

#[no_mangle]
pub unsafe extern "ptx-kernel" fn k(out: *mut u64, live: u64) {
    let thread = core::arch::nvptx::_thread_idx_x() as usize;
    let (is_live, tile) = (thread < live as usize, out.add(128));
    if is_live {
        *tile.add(thread) = thread as u64 + 1;
    }
    core::arch::nvptx::_syncthreads();
    if is_live {
        *out.add(thread) = *tile.add(39 - thread);
    }
}
