//@ except-llvm: 19 20 (refused as a signature mismatch)
//@ error: not-a-kernel
//@ says: `memcmp` has stopped being a kernel
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

include!("include/panic.rs");

#[no_mangle]
pub unsafe extern "ptx-kernel" fn memcmp(d: *mut u8) {
    *d = 1
}
#[no_mangle]
pub unsafe extern "ptx-kernel" fn k(a: *const u8, b: *const u8, n: usize, o: *mut bool) {
    *o = core::slice::from_raw_parts(a, n) == core::slice::from_raw_parts(b, n)
}
