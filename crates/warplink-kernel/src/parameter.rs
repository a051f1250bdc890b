//! The types that can pass from the host to a kernel.

use core::ptr::slice_from_raw_parts;

use crate::atomic::{Atomic, Number, Wide};
use crate::{PerThread, View};

/// Data that means the same on the host and on the GPU: numbers, arrays of them, and `repr(C)`
/// structs with `#[derive(Plain)]`.
///
/// ```
/// #[derive(Clone, Copy, warplink_kernel::Plain)]
/// #[repr(C)]
/// struct Body {
///     position: [f32; 3],
///     mass: f32,
/// }
/// ```
///
/// # Safety
///
/// The type must have one layout on both, hold no address and no cell, and be valid with any bits.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot pass between the host and a GPU",
    note = "numbers and arrays can, and `repr(C)` structs with `#[derive(Plain)]`"
)]
pub unsafe trait Plain: Copy + Send + Sync + 'static {
    /// A hash of the layout. A launch on a GPU compares it with that of the loaded module.
    const LAYOUT: u64;
}

/// Hashes numbers, at compile time.
pub const fn mix(mut numbers: &[u64]) -> u64 {
    let mut hash: u64 = 0xcbf2_9ce4_8422_2325;
    while let [first, rest @ ..] = numbers {
        hash = (hash ^ *first).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29);
        numbers = rest;
    }
    hash
}

macro_rules! plain_numbers {
    ($($class:literal: $($ty:ty)*;)*) => {$($(
        // SAFETY: any bits are a number.
        unsafe impl Plain for $ty {
            const LAYOUT: u64 = mix(&[$class, size_of::<$ty>() as u64]);
        }
    )*)*};
}
plain_numbers! {
    0: u8 u16 u32 u64 usize;
    1: i8 i16 i32 i64 isize;
    2: f32 f64;
}
const _: () = assert!(size_of::<usize>() == 8, "the host must have 64 bits, as the GPU has");

// SAFETY: an array holds nothing but its elements.
unsafe impl<T: Plain, const N: usize> Plain for [T; N] {
    const LAYOUT: u64 = mix(&[3, T::LAYOUT, N as u64]);
}

/// What a kernel can take.
///
/// | Parameter | The host passes | A thread may |
/// |---|---|---|
/// | Any [`Plain`](trait@Plain) value | The value | Read its copy |
/// | `&[T]` | `&buffer` | Read any element |
/// | [`&PerThread<T>`](PerThread) | `&mut buffer` | Read and write its own element |
/// | [`&[Atomic<T>]`](Atomic) | `&mut buffer` | Update any element |
/// | [`&View<T>`](View) | `&mut buffer` | Read and write any element, in `unsafe` |
///
/// In the PTX a value is one parameter, and each of the others is a pointer and a 64-bit length.
///
/// # Safety
///
/// Only this crate may implement it.
#[diagnostic::on_unimplemented(
    message = "a kernel cannot take `{Self}`",
    note = "it takes `Plain` values, `&[T]`, `&PerThread<T>`, `&[Atomic<T>]` and `&View<T>`"
)]
pub unsafe trait Parameter {
    /// The value, or the address of the first element.
    #[doc(hidden)]
    type Head: Copy;
    #[doc(hidden)]
    type Length: Copy;
    /// The same type, with a lifetime that ends with the thread.
    #[doc(hidden)]
    type Borrowed<'a>;
    #[doc(hidden)]
    const LAYOUT: u64;
    #[doc(hidden)]
    const IS_ALONG_X: bool = false;

    /// # Safety
    ///
    /// The parts must be those of an argument that is borrowed until the launch ends.
    #[doc(hidden)]
    unsafe fn join(head: Self::Head, length: Self::Length, scope: &()) -> Self::Borrowed<'_>;
}

// SAFETY: each thread gets a copy.
#[diagnostic::do_not_recommend]
unsafe impl<T: Plain> Parameter for T {
    type Head = T;
    type Length = ();
    type Borrowed<'a> = T;
    const LAYOUT: u64 = {
        assert!(align_of::<T>() <= 16, "pass a value that is aligned to over 16 bytes in a slice");
        <T as Plain>::LAYOUT
    };

    #[inline(always)]
    unsafe fn join(value: T, _: (), _: &()) -> T {
        value
    }
}

macro_rules! slice_parameter {
    ($class:literal, [$($bounds:tt)*], $slice:ty, $is_along_x:literal) => {
        // SAFETY: the host lends its buffer, and does so exclusively if this type can write to it.
        unsafe impl<$($bounds)*> Parameter for &$slice {
            type Head = *mut T;
            type Length = usize;
            type Borrowed<'a> = &'a $slice;
            const LAYOUT: u64 = mix(&[$class, <T as Plain>::LAYOUT]);
            const IS_ALONG_X: bool = $is_along_x;

            #[inline(always)]
            unsafe fn join(start: *mut T, length: usize, _: &()) -> &$slice {
                // SAFETY: the caller's promise; each of these types is laid out as `[T]`.
                unsafe { &*(slice_from_raw_parts(start, length) as *const $slice) }
            }
        }
    };
}
slice_parameter!(4, [T: Plain], [T], false);
slice_parameter!(5, [T: Plain], PerThread<T>, true);
slice_parameter!(6, [T: Plain], View<T>, false);
slice_parameter!(7, [T: Number, S: Wide], [Atomic<T, S>], false);
