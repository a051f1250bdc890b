//@ inputs: spaces.ll
//@ has: .visible .const .align 8 .b8 WEIGHTS[32]
//@ run: k/1 (1) = 1
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

include!("include/panic.rs");

extern "C" {
    static WEIGHTS: [u64; 4];
}

#[no_mangle]
pub unsafe extern "ptx-kernel" fn k(out: *mut u64, at: u64) {
    *out = WEIGHTS[at as usize & 3] + 1;
}
