//@ crates: dep1
//@ error: signature-mismatch
//@ says: (double, double) -> double
//@ says: (i32) -> i32
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

include!("include/panic.rs");

extern crate dep1;
extern "C" {
    fn helper(x: f64, y: f64) -> f64;
}
#[no_mangle]
pub unsafe extern "ptx-kernel" fn k(o: *mut f64) {
    *o = helper(*o, 1.0)
}
