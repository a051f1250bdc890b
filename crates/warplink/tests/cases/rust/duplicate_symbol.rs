//@ crates: dep1 dep2
//@ error: duplicate-symbol
//@ says: libdep1.rlib, member
//@ says: libdep2.rlib, member
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

include!("include/panic.rs");

#[no_mangle]
pub unsafe extern "ptx-kernel" fn k(o: *mut u32) {
    *o = dep1::helper(*o) + dep2::helper(*o)
}
