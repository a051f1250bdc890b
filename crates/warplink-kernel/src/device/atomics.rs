//! The linker has a function for each operation, width and scope. The choices here are constants,
//! so rustc refers only to the function that is chosen.

use crate::atomic::{Number, Scope};

#[inline(always)]
pub fn fence<S: Scope>() {
    super::from_the_linker!(
        fn fence_block();
        fn fence_device();
        fn fence_system();
    );
    match S::LEVEL {
        0 => fence_block(),
        1 => fence_device(),
        _ => fence_system(),
    }
}

macro_rules! call {
    ($verb:ident, $variant:literal, $bits:ty, $arguments:ident) => {{
        // SAFETY: the link checks the signature.
        unsafe extern "C" {
            #[link_name = concat!("__warplink_kernel_", stringify!($verb), $variant)]
            fn operation(address: *mut $bits, value: $bits, expected: $bits) -> $bits;
        }
        let (address, value, expected) = $arguments;
        // SAFETY: the caller gives the address of an atomic of this width.
        u64::from(unsafe { operation(address.cast(), value as $bits, expected as $bits) })
    }};
}

macro_rules! operations {
    ($($verb:ident)*) => {$(
        /// # Safety
        ///
        /// `address` must be that of an atomic.
        #[inline(always)]
        pub unsafe fn $verb<T: Number, S: Scope>(address: *mut T, value: u64, expected: u64) -> u64 {
            let arguments = (address, value, expected);
            match const { size_of::<T>() + S::LEVEL } {
                4 => call!($verb, "_32_block", u32, arguments),
                5 => call!($verb, "_32_device", u32, arguments),
                6 => call!($verb, "_32_system", u32, arguments),
                8 => call!($verb, "_64_block", u64, arguments),
                9 => call!($verb, "_64_device", u64, arguments),
                _ => call!($verb, "_64_system", u64, arguments),
            }
        }
    )*};
}
operations!(load store xchg cas add fadd and or xor min max umin umax);
