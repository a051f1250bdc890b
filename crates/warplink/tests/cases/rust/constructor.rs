//@ error: constructor
//@ says: constructor::init
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

include!("include/panic.rs");

static mut X: u32 = 0;
unsafe extern "C" fn init() {
    X = 5
}
#[used]
#[link_section = ".init_array"]
static I: unsafe extern "C" fn() = init;
#[no_mangle]
pub unsafe extern "ptx-kernel" fn k(o: *mut u32) {
    *o = core::ptr::read_volatile(&raw const X)
}
