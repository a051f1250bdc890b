#![no_std]
pub static VALUES: &[u64] = &[11, 22, 33, 44];
pub static mut CURSOR: *const u64 = core::ptr::null();
