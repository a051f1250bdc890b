//@ has: .sys.
//@ lacks: atom.add
//@ lacks: atom.global
//@ run: k/64 (3) = 192
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

include!("include/panic.rs");

use core::sync::atomic::{AtomicU64, Ordering};

#[no_mangle]
pub unsafe extern "ptx-kernel" fn k(out: *mut u64, step: u64) {
    AtomicU64::from_ptr(out).fetch_add(step, Ordering::SeqCst);
}
