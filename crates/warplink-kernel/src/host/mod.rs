//! Launching kernels: on the [`Cpu`] in tests, and with the feature `cudarc` on a `Gpu`.

mod cpu;
#[cfg(feature = "cudarc")]
mod gpu;
pub(crate) mod machine;
mod schedule;

use core::fmt;
use std::format;
use std::string::String;

pub use cpu::Cpu;
#[cfg(feature = "cudarc")]
pub use gpu::Gpu;

use crate::{Constant, Dim3, Parameter, Plain};

/// The shape of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid {
    blocks: Dim3,
    threads: Dim3,
    shared_bytes: u32,
}

impl Grid {
    /// So many blocks of so many threads. Each is a number, or a tuple of two or three.
    pub fn new(blocks: impl Into<Dim3>, threads: impl Into<Dim3>) -> Grid {
        Grid { blocks: blocks.into(), threads: threads.into(), shared_bytes: 0 }
    }

    /// Enough blocks of `threads` threads to give each of `elements` one.
    pub fn covering(elements: usize, threads: u32) -> Grid {
        // A launch refuses both no threads and that many blocks.
        let blocks = elements.div_ceil(threads.max(1) as usize);
        Grid::new(u32::try_from(blocks).unwrap_or(u32::MAX), threads)
    }

    /// Gives each block this much [dynamic shared memory](crate::block::dynamic_shared).
    pub fn shared_bytes(self, shared_bytes: u32) -> Grid {
        Grid { shared_bytes, ..self }
    }
}

/// Why a launch failed.
#[non_exhaustive]
pub enum Error {
    /// The grid, an argument or the loaded module does not suit the kernel. Nothing ran.
    Refused(String),
    /// On the CPU, a thread panicked.
    Panicked(String),
    /// On the CPU, threads wait for others that will never come.
    Stuck(String),
    #[cfg(feature = "cudarc")]
    Driver(cudarc::driver::DriverError),
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Error::Refused(why) | Error::Panicked(why) | Error::Stuck(why) => f.write_str(why),
            #[cfg(feature = "cudarc")]
            Error::Driver(error) => error.fmt(f),
        }
    }
}

/// The same as `Display`, since this is what `unwrap` and `main` print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl core::error::Error for Error {}

/// Where kernels run.
pub trait Device: sealed::Runs {
    /// Replaces a value in constant memory, for this device's later launches.
    fn set<T: Plain>(&mut self, constant: &'static Constant<T>, value: &T) -> Result<(), Error>;
}

mod sealed {
    pub trait Runs {
        /// What has to be kept of an argument until the launch is under way.
        type Loan<'a>: Default;

        /// # Safety
        ///
        /// As for `Launch::on`, which has checked the grid.
        unsafe fn run(&self, launch: &super::Launch<'_>) -> Result<(), super::Error>;
    }
}

/// What the host can pass for the [`Parameter`] `P` on the device `D`.
///
/// A buffer on the CPU is a slice, an array or a `Vec`. On a GPU it is one of cudarc's `CudaSlice`,
/// `CudaView` and `CudaViewMut`.
///
/// # Safety
///
/// Only this crate may implement it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be passed for `{P}` on `{D}`",
    note = "pass `&buffer` for `&[T]`, and `&mut buffer` for `PerThread`, `View` and `Atomic`",
    note = "the buffer must be in the device's own memory, with the same type of element"
)]
pub unsafe trait Argument<D: Device, P: Parameter> {
    #[doc(hidden)]
    fn pass<'a>(&'a mut self, device: &'a D) -> Result<Passed<'a, D, P>, Error>;
}

/// An argument in the form that the kernel's entry point takes.
#[doc(hidden)]
pub struct Passed<'a, D: Device, P: Parameter> {
    pub head: P::Head,
    pub length: P::Length,
    _loan: D::Loan<'a>,
}

impl<D: Device, P: Parameter> Passed<'_, D, P> {
    /// Where each part is. One of no size is no parameter of the entry point.
    pub fn addresses(&self) -> [Option<*const ()>; 2] {
        fn address<T>(part: &T) -> Option<*const ()> {
            (size_of::<T>() > 0).then_some((&raw const *part).cast())
        }
        [address(&self.head), address(&self.length)]
    }
}

// SAFETY: the kernel gets a copy.
#[diagnostic::do_not_recommend]
unsafe impl<D: Device, T: Plain> Argument<D, T> for T {
    fn pass<'a>(&'a mut self, _: &'a D) -> Result<Passed<'a, D, T>, Error> {
        Ok(Passed { head: *self, length: (), _loan: Default::default() })
    }
}

/// Implements `Argument` for a kind of buffer and each parameter that it suits. `$lend` takes the
/// buffer and the device.
macro_rules! buffer_argument {
    ($device:ty, [$($generics:tt)*], &mut $buffer:ty, $lend:expr) => {
        buffer_argument!(@one $device, [T: Plain, $($generics)*], &mut $buffer, crate::PerThread<T>, $lend);
        buffer_argument!(@one $device, [T: Plain, $($generics)*], &mut $buffer, crate::View<T>, $lend);
        buffer_argument!(
            @one $device, [T: crate::atomic::Number, S: crate::atomic::Wide, $($generics)*],
            &mut $buffer, [crate::atomic::Atomic<T, S>], $lend
        );
    };
    ($device:ty, [$($generics:tt)*], &$buffer:ty, $lend:expr) => {
        buffer_argument!(@one $device, [T: Plain, $($generics)*], &$buffer, [T], $lend);
    };
    (@one $device:ty, [$($generics:tt)*], $argument:ty, $slice:ty, $lend:expr) => {
        // SAFETY: the buffer is borrowed for the launch, and exclusively if the kernel can write it.
        unsafe impl<$($generics)*> Argument<$device, &'static $slice> for $argument {
            fn pass<'a>(&'a mut self, device: &'a $device) -> Result<Passed<'a, $device, &'static $slice>, Error> {
                let (head, length, _loan) = $lend(*self, device)?;
                Ok(Passed { head, length, _loan })
            }
        }
    };
}
use buffer_argument;

/// One call of a kernel's host function.
#[doc(hidden)]
pub struct Launch<'a> {
    pub name: &'static str,
    /// A hash of the layouts of the parameters.
    pub signature: u64,
    pub max_threads: u32,
    pub is_along_x: bool,
    pub grid: Grid,
    pub arguments: &'a [[Option<*const ()>; 2]],
    /// Runs the kernel's body on the CPU, for the current thread.
    pub thread: &'a dyn Fn(),
}

impl Launch<'_> {
    /// # Safety
    ///
    /// The arguments must be the kernel's, and meet any contract that it has.
    pub unsafe fn on(&self, device: &impl Device) -> Result<(), Error> {
        let Grid { blocks, threads, .. } = self.grid;
        let in_block = [threads.x, threads.y, threads.z].map(u128::from).iter().product::<u128>();
        let why = if in_block == 0 || in_block > self.max_threads.into() || threads.z > 64 {
            let most = self.max_threads;
            format!(
                "a block has 1 to {most} threads and at most 64 along z, not {}",
                shown(threads)
            )
        } else if blocks.x > i32::MAX as u32 || blocks.y.max(blocks.z) > 65535 {
            format!("a grid has at most (2147483647, 65535, 65535) blocks, not {}", shown(blocks))
        } else if self.is_along_x && [blocks.y, blocks.z, threads.y, threads.z] != [1; 4] {
            "it has a `PerThread` parameter, so its grid and blocks must lie along x".into()
        } else if [blocks.x, blocks.y, blocks.z].contains(&0) {
            return Ok(());
        } else {
            // SAFETY: the caller's promise, and the checks above.
            return unsafe { device.run(self) };
        };
        Err(Error::Refused(format!("cannot launch `{}`: {why}", self.name)))
    }
}

fn shown(Dim3 { x, y, z }: Dim3) -> String {
    format!("({x}, {y}, {z})")
}
