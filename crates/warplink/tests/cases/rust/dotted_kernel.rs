//@ warning: renamed-symbol
//@ says: `my.k` is called `my$2ek`
//@ has: .entry my$2ek
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

include!("include/panic.rs");

#[export_name = "my.k"]
pub unsafe extern "ptx-kernel" fn k(o: *mut u32) {
    *o = 1
}
