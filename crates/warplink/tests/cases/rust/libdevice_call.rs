//@ lacks: .extern
//@ has: fma.rn.f32
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

include!("include/panic.rs");

extern "C" {
    fn __nv_sinf(x: f32) -> f32;
}
#[no_mangle]
pub unsafe extern "ptx-kernel" fn k(o: *mut f32) {
    *o = __nv_sinf(*o)
}
