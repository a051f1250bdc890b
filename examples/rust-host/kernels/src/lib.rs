//! Two kernels, with one thread for each element.

#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

use core::arch::nvptx::{_block_dim_x, _block_idx_x, _thread_idx_x, trap};

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // SAFETY: it only ends the kernel.
    unsafe { trap() }
}

/// This thread's element, if there is one for it.
fn element(count: u32) -> Option<usize> {
    // SAFETY: these only read registers.
    let index = unsafe { (_block_idx_x() * _block_dim_x() + _thread_idx_x()) as usize };
    (index < count as usize).then_some(index)
}

/// `y = a * x + y`
///
/// # Safety
///
/// `x` and `y` must have `count` elements.
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn saxpy(a: f32, x: *const f32, y: *mut f32, count: u32) {
    if let Some(index) = element(count) {
        // SAFETY: the index is in bounds, and no other thread has it.
        unsafe { *y.add(index) += a * *x.add(index) };
    }
}

/// `y = y % period`
///
/// # Safety
///
/// `y` must have `count` elements.
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn wrap(period: f32, y: *mut f32, count: u32) {
    if let Some(index) = element(count) {
        // SAFETY: the index is in bounds, and no other thread has it.
        unsafe { *y.add(index) %= period };
    }
}
