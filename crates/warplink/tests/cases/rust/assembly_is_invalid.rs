//@ error: assembler-failed
//@ says: frobnicate
//@ says: the assembly in `k`
#![no_std]
#![feature(abi_ptx, stdarch_nvptx, asm_experimental_arch)]

include!("include/panic.rs");

#[no_mangle]
pub unsafe extern "ptx-kernel" fn k(_: *mut u64, _: u64) {
    core::arch::asm!("frobnicate.b32 1;");
}
