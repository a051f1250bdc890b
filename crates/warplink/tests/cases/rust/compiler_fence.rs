//@ profile: release
//@ lacks: fence.
//@ lacks: membar
//@ run: k/1 (3) = 3 4
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

include!("include/panic.rs");

#[no_mangle]
pub unsafe extern "ptx-kernel" fn k(out: *mut u64, value: u64) {
    *out = value;
    core::sync::atomic::compiler_fence(core::sync::atomic::Ordering::SeqCst);
    *out.add(1) = value + 1;
}
