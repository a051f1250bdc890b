//@ has: bra
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

include!("include/panic.rs");

#[no_mangle]
pub unsafe extern "ptx-kernel" fn k(o: *mut f32) {
    *o = *o % *o.add(1)
}
