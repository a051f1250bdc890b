//! Lets one source be a kernel on the GPU and a plain function on the CPU.

#![no_std]
#![cfg_attr(target_arch = "nvptx64", feature(stdarch_nvptx))]

/// On the CPU, the thread that the next call of a kernel plays.
#[cfg(not(target_arch = "nvptx64"))]
pub static THREAD: core::sync::atomic::AtomicUsize = core::sync::atomic::AtomicUsize::new(0);

/// This thread's position in a one-dimensional grid.
#[inline(always)]
pub fn thread() -> usize {
    #[cfg(target_arch = "nvptx64")]
    // SAFETY: these only read special registers.
    unsafe {
        use core::arch::nvptx::{_block_dim_x, _block_idx_x, _thread_idx_x};
        (_block_idx_x() * _block_dim_x() + _thread_idx_x()) as usize
    }
    #[cfg(not(target_arch = "nvptx64"))]
    THREAD.load(core::sync::atomic::Ordering::Relaxed)
}

#[macro_export]
macro_rules! kernels {
    ($($(#[$attribute:meta])* fn $name:ident($($parameter:ident: $ty:ty),* $(,)?) $body:block)*) => {$(
        $(#[$attribute])*
        #[cfg(target_arch = "nvptx64")]
        #[no_mangle]
        pub unsafe extern "ptx-kernel" fn $name($($parameter: $ty),*) $body

        $(#[$attribute])*
        #[cfg(not(target_arch = "nvptx64"))]
        pub unsafe fn $name($($parameter: $ty),*) $body
    )*};
}

#[macro_export]
macro_rules! trap_on_panic {
    () => {
        #[cfg(target_arch = "nvptx64")]
        #[panic_handler]
        fn panic(_: &core::panic::PanicInfo) -> ! {
            // SAFETY: a trap is always allowed.
            unsafe { core::arch::nvptx::trap() }
        }
    };
}
