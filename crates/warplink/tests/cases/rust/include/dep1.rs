#![no_std]
#[no_mangle]
#[inline(never)]
pub extern "C" fn helper(x: u32) -> u32 {
    x + 7
}
