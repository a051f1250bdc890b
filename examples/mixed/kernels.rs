//! A kernel that calls CUDA C++, and a function that CUDA C++ calls.

#![no_std]
#![feature(abi_ptx, stdarch_nvptx)]

use core::arch::nvptx;

#[repr(C)]
pub struct Range {
    low: f32,
    high: f32,
}

unsafe extern "C" {
    safe fn clamp_to(value: f32, range: Range) -> f32;
}

#[unsafe(no_mangle)]
pub extern "C" fn bits_set(value: u64) -> u32 {
    value.count_ones()
}

/// # Safety
///
/// `values` has an element for each thread.
#[unsafe(no_mangle)]
pub unsafe extern "ptx-kernel" fn clamp_indices(values: *mut f32) {
    // SAFETY: as the caller promises.
    unsafe {
        let index = nvptx::_thread_idx_x() as usize;
        *values.add(index) = clamp_to(index as f32, Range { low: 4.0, high: 20.0 });
    }
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // SAFETY: it only ends the kernel.
    unsafe { nvptx::trap() }
}
