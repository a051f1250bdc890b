//@ except-llvm: 19 20 (their rustc does not export the routine, so it is inlined)
//@ has: .entry k
//@ has: memcpy(
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

include!("include/panic.rs");

#[no_mangle]
pub unsafe extern "C" fn memcpy(d: *mut u8, s: *const u8, n: usize) -> *mut u8 {
    let mut i = 0;
    while i < n {
        d.add(i).write_volatile(*s.add(i));
        i += 1
    }
    d
}
#[no_mangle]
pub unsafe extern "ptx-kernel" fn k(d: *mut u8, s: *const u8, n: usize) {
    core::ptr::copy_nonoverlapping(s, d, n)
}
