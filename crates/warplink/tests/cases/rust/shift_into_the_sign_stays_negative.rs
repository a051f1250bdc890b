//@ profile: release
//@ lacks: mul.wide
//@ run: k/1 (4294967295) = 18446744071562067968
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

include!("include/panic.rs");

// LLVM 22 would multiply by -2147483648, which makes a positive number of -1.
#[no_mangle]
pub unsafe extern "ptx-kernel" fn k(out: *mut i64, argument: u64) {
    let x = argument as i32;
    if x == 0 || x == -1 {
        *out = (x << 31).into();
    }
}
