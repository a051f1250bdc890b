//@ error: undefined-symbol
//@ says: kernel `k` -> `missing`
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

include!("include/panic.rs");

extern "C" {
    fn missing(x: u32) -> u32;
}
#[no_mangle]
pub unsafe extern "ptx-kernel" fn k(o: *mut u32) {
    *o = missing(*o)
}
