//@ lacks: sin.approx
#![no_std]
#![feature(abi_ptx, stdarch_nvptx, core_intrinsics)]

include!("include/panic.rs");

#[no_mangle]
pub unsafe extern "ptx-kernel" fn k(o: *mut f32) {
    *o = core::intrinsics::sinf32(*o)
}
