//@ crates: table
//@ once: {11, 0, 0, 0, 0, 0, 0, 0, 22
//@ run: seek/1 tell/1 (2) = 2 22 11
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

include!("include/panic.rs");

use table::{CURSOR, VALUES};

/// It has the bytes of `VALUES`, so LLVM merges the two in the one kernel that uses both.
const SCALE: &[u64] = &[11, 22];

#[no_mangle]
pub unsafe extern "ptx-kernel" fn seek(_: *mut u64, at: u64) {
    CURSOR = VALUES.as_ptr().add(at as usize & 3);
}

#[no_mangle]
pub unsafe extern "ptx-kernel" fn tell(out: *mut u64, at: u64) {
    *out = CURSOR.offset_from(VALUES.as_ptr()) as u64;
    *out.add(1) = (*CURSOR).into();
    *out.add(2) = SCALE[at as usize & 1];
}
