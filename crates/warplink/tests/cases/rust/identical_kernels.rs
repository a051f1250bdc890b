//@ has: .entry k1
//@ has: .entry k2
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

include!("include/panic.rs");

#[no_mangle]
pub unsafe extern "ptx-kernel" fn k1(o: *mut u32) {
    *o = 1
}
#[no_mangle]
pub unsafe extern "ptx-kernel" fn k2(o: *mut u32) {
    *o = 1
}
