//! CUDA kernels in stable Rust, for the Warplink linker.
//!
//! One crate of kernels compiles twice. For `nvptx64-nvidia-cuda` each [`kernel`] is an entry point.
//! For the host it is a typed function that launches the kernel, on a GPU or on the CPU.
//!
//! ```
//! use warplink_kernel::host::{Cpu, Grid};
//! use warplink_kernel::prelude::*;
//!
//! #[kernel]
//! fn saxpy(a: f32, x: &[f32], y: &PerThread<f32>) {
//!     if let Some(y) = y.own() {
//!         y.set(a * x[thread::global().x] + y.get());
//!     }
//! }
//!
//! let (x, mut y) = ([1.0, 2.0, 3.0], [10.0; 3]);
//! saxpy(&Cpu::new(), Grid::covering(3, 32), 2.0, &x, &mut y)?;
//! assert_eq!(y, [12.0, 14.0, 16.0]);
//! # Ok::<(), warplink_kernel::host::Error>(())
//! ```
//!
//! A run on the CPU tests the source. It says nothing of the PTX, and it does not find data races.
//! The GPU must be sm_70 or later.

#![no_std]
#![allow(unsafe_code, reason = "this crate is the edge between Rust and the device")]

#[cfg(not(target_arch = "nvptx64"))]
extern crate std;

pub mod atomic;
mod float;
mod geometry;
mod memory;
mod parameter;
mod print;
pub mod warp;

#[cfg(target_arch = "nvptx64")]
mod device;
#[cfg(not(target_arch = "nvptx64"))]
pub mod host;

// Both have the same functions, on which all the modules above are built.
#[cfg(target_arch = "nvptx64")]
use device as machine;
#[cfg(not(target_arch = "nvptx64"))]
use host::machine;

pub use float::Float;
pub use geometry::{Dim3, block, grid, thread};
pub use memory::{Constant, PerThread, View};
pub use parameter::{Parameter, Plain};

/// Makes a function a kernel. Its parameters must be [`Parameter`]s.
///
/// On the host the function takes a device and a grid first, and returns a `Result`. If the kernel
/// is free of races only for some grids or arguments, make it an `unsafe fn`, and its launch is one too.
///
/// | Option | Meaning |
/// |---|---|
/// | `max_threads = 256` | No block has more threads, so each may have more registers |
/// | `min_blocks = 2` | Use so few registers that this many blocks fit one multiprocessor |
/// | `instances(name = <T>, ...)` | The kernels to make of a generic function |
///
/// ```
/// use warplink_kernel::host::{Cpu, Grid};
/// use warplink_kernel::prelude::*;
///
/// #[kernel(max_threads = 128, instances(fill_f32 = <f32>, fill_pairs = <[u8; 2]>))]
/// fn fill<T: Plain>(value: T, out: &PerThread<T>) {
///     out.own().inspect(|own| own.set(value));
/// }
///
/// let mut out = [[0; 2]; 3];
/// fill_pairs(&Cpu::new(), Grid::new(1, 128), [1, 2], &mut out).unwrap();
/// assert_eq!(out, [[1, 2]; 3]);
/// assert!(fill_pairs(&Cpu::new(), Grid::new(1, 256), [1, 2], &mut out).is_err());
/// ```
///
/// An argument of the wrong type is a compile error:
///
/// ```compile_fail,E0277
/// # use warplink_kernel::{host::*, prelude::*};
/// #[kernel]
/// fn read(x: &[f32]) {}
/// read(&Cpu::new(), Grid::new(1, 1), &[1_f64]);
/// ```
///
/// So is a `&mut` that all threads would share, and a borrow that outlives the launch:
///
/// ```compile_fail
/// #[warplink_kernel::kernel]
/// fn write(x: &mut [f32]) {}
/// ```
///
/// ```compile_fail,E0597
/// #[warplink_kernel::kernel]
/// fn keep(x: &'static [f32]) {}
/// ```
pub use warplink_kernel_macros::kernel;

/// Implements [`Plain`](trait@Plain) for a `repr(C)` struct whose fields all are.
///
/// ```compile_fail
/// #[derive(Clone, Copy, warplink_kernel::Plain)]
/// struct InAnyOrder(u8, u32);
/// ```
pub use warplink_kernel_macros::Plain;

/// Prints a line through the driver's `printf`. It appears when the host next waits for the GPU.
///
/// It takes integers, floats, `bool`, `char` and `&str`, with `<`, `>`, `0`, a width, a precision,
/// `x` and `X`. On the GPU a float with no precision has up to 9 or 17 digits, a width counts
/// bytes, and a string of over 255 bytes is cut and ends in `...`.
///
/// ```
/// use warplink_kernel::host::{Cpu, Grid};
/// use warplink_kernel::{kernel, println, thread};
///
/// #[kernel]
/// fn greet(x: f32) {
///     println!("thread {:02} has {x:.1}", thread::index().x);
/// }
/// greet(&Cpu::new(), Grid::new(1, 2), 1.5).unwrap();
/// ```
pub use warplink_kernel_macros::println;

/// What most kernels use. [`println!`] is left out, since it would clash with the standard one.
pub mod prelude {
    pub use crate::atomic::Atomic;
    pub use crate::{
        Float, PerThread, Plain, View, block, constant, grid, kernel, shared, thread, warp,
    };
}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/kernels.md")]
struct Manual;

/// What the macros expand to. It may change in any release.
#[doc(hidden)]
pub mod __private {
    #[cfg(not(target_arch = "nvptx64"))]
    pub use crate::host::Launch;
    pub use crate::memory::SharedRequest;
    pub use crate::parameter::mix;
    pub use crate::print::*;
    #[cfg(all(feature = "cudarc", not(target_arch = "nvptx64")))]
    pub use cudarc::driver::{DeviceRepr, ValidAsZeroBits};
}

/// Lets cudarc copy a `Plain` struct. The host's crate could not, as it owns neither side.
#[doc(hidden)]
#[macro_export]
#[cfg(all(feature = "cudarc", not(target_arch = "nvptx64")))]
macro_rules! __for_cudarc {
    ([$($parameters:tt)*] [$($subject:tt)*]) => {
        unsafe impl $($parameters)* $crate::__private::DeviceRepr for $($subject)* {}
        unsafe impl $($parameters)* $crate::__private::ValidAsZeroBits for $($subject)* {}
    };
}

#[doc(hidden)]
#[macro_export]
#[cfg(not(all(feature = "cudarc", not(target_arch = "nvptx64"))))]
macro_rules! __for_cudarc {
    ($($anything:tt)*) => {};
}
