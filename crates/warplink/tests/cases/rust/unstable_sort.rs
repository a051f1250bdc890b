//@ warning: unbounded-stack
//@ says: quicksort
//@ run: k/1 (1000) = 0 1 2 3 4 5
#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

include!("include/panic.rs");

#[no_mangle]
pub unsafe extern "ptx-kernel" fn k(out: *mut u64, length: u64) {
    let values = core::slice::from_raw_parts_mut(out, length as usize);
    for (value, index) in values.iter_mut().zip(0..) {
        *value = index * 389 % length;
    }
    values.sort_unstable();
}
