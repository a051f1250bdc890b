//@ warning: renamed-symbol
//@ has: my$2etable
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

include!("include/panic.rs");

#[export_name = "my.table"]
pub static mut T: [u32; 2] = [1, 2];
#[no_mangle]
pub unsafe extern "ptx-kernel" fn k(o: *mut u32) {
    *o = T[0]
}
