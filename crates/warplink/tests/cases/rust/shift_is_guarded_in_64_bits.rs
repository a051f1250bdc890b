//@ profile: release
//@ has: setp.lt.u64
//@ run: k/1 (4294967297) = 0 1
//@ run: k/1 (3) = 40 1
// LLVM 21 and 22 would drop the comparison, and shift by the low 32 bits of `n`.
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

include!("include/panic.rs");

#[no_mangle]
pub unsafe extern "ptx-kernel" fn k(out: *mut u64, n: u64) {
    *out = if n < 64 { 5 << n } else { 0 };
    *out.add(1) = 1;
}
