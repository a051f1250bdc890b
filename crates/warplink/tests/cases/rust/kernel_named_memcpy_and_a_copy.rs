//@ has: .entry memcpy
//@ has: .entry k
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

include!("include/panic.rs");

#[no_mangle]
pub unsafe extern "ptx-kernel" fn memcpy(d: *mut u8, s: *const u8) {
    *d = *s
}
#[no_mangle]
pub unsafe extern "ptx-kernel" fn k(d: *mut u8, s: *const u8, n: usize) {
    core::ptr::copy_nonoverlapping(s, d, n)
}
