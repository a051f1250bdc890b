//@ has: fma.rn.f32
#![no_std]
#![feature(abi_ptx, stdarch_nvptx, core_intrinsics)]

include!("include/panic.rs");

#[no_mangle]
pub unsafe extern "ptx-kernel" fn k(o: *mut f32) {
    *o = core::intrinsics::powf32(*o, *o.add(1))
}
