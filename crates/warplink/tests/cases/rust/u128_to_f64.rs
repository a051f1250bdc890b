//@ lacks: .extern
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

include!("include/panic.rs");

#[no_mangle]
pub unsafe extern "ptx-kernel" fn k(o: *mut u128, f: *mut f64) {
    *f = *o as f64
}
