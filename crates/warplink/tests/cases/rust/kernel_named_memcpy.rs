//@ has: .entry memcpy
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

include!("include/panic.rs");

#[no_mangle]
pub unsafe extern "ptx-kernel" fn memcpy(d: *mut u8, s: *const u8) {
    *d = *s
}
