//@ flags: -arch=sm_86
//@ has: .target sm_86
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

include!("include/panic.rs");

#[no_mangle]
pub unsafe extern "ptx-kernel" fn k(out: *mut u64, value: u64) {
    *out = value;
}
