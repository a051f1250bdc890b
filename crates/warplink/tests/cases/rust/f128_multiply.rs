//@ except-llvm: 21 (refused: it dies on the debug build)
//@ has: __warplink_fma
#![no_std]
#![feature(abi_ptx, stdarch_nvptx, f128)]

include!("include/panic.rs");

#[no_mangle]
pub unsafe extern "ptx-kernel" fn k(o: *mut f128) {
    *o = *o * *o.add(1)
}
