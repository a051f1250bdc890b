#![no_std]
pub static VALUES: &[u32] = &[11, 0, 22, 0];
pub static mut CURSOR: *const u32 = core::ptr::null();
