//! The memory that threads write, share, or get from the host.
//!
//! None of it is ever behind a `&mut`. That would promise LLVM that no other thread touches the
//! memory, and let it keep a value in a register across a barrier.

use core::cell::{Cell, UnsafeCell};
use core::ops::Range;
use core::ptr::slice_from_raw_parts;

use crate::atomic::{Atomic, Number, Scope};
use crate::{Plain, machine, thread};

/// A slice of which each thread has one element to itself, so that writing it is safe.
///
/// A kernel with such a parameter can only be launched along `x`. The host passes a mutable slice.
#[repr(transparent)]
pub struct PerThread<T>([Cell<T>]);

impl<T: Plain> PerThread<T> {
    /// The element at `thread::global().x`, unless the slice ends before that.
    #[inline(always)]
    pub fn own(&self) -> Option<&Cell<T>> {
        self.0.get(thread::global().x)
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.0.len()
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// A slice that several threads may read and write: shared memory, or a mutable slice of the host's.
///
/// Indices are checked. What is left to the caller is that no two accesses *race*: if two threads
/// use one element and either writes it, a barrier must stand between them.
#[repr(transparent)]
pub struct View<T>([UnsafeCell<T>]);

impl<T: Plain> View<T> {
    /// # Safety
    ///
    /// `start` must be aligned, and have room for `length` elements for as long as the view is used.
    #[inline(always)]
    pub(crate) unsafe fn from_raw<'a>(start: *mut T, length: usize) -> &'a View<T> {
        // SAFETY: the caller's promise; a view is laid out as a slice.
        unsafe { &*(slice_from_raw_parts(start, length) as *const View<T>) }
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.0.len()
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The first element, for access with no check.
    #[inline(always)]
    pub fn as_ptr(&self) -> *mut T {
        UnsafeCell::raw_get(self.0.as_ptr())
    }

    /// # Safety
    ///
    /// The read must not race. An element of shared memory must have been written by this block.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn read(&self, index: usize) -> T {
        // SAFETY: the caller's promise.
        unsafe { self.0[index].get().read() }
    }

    /// # Safety
    ///
    /// The write must not race. Shared memory must be that of the block which is running.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn write(&self, index: usize, value: T) {
        // SAFETY: the caller's promise.
        unsafe { self.0[index].get().write(value) }
    }

    /// A part of the view.
    #[inline(always)]
    #[track_caller]
    pub fn slice(&self, range: Range<usize>) -> &View<T> {
        let part = &self.0[range];
        // SAFETY: the part is inside this view.
        unsafe { View::from_raw(UnsafeCell::raw_get(part.as_ptr()), part.len()) }
    }

    /// The same elements as atomics.
    ///
    /// # Safety
    ///
    /// Their use must not race with [`read`](View::read) or [`write`](View::write), or with a thread
    /// outside the scope `S`. An element of shared memory must have been written by this block.
    #[inline(always)]
    pub unsafe fn atomics<S: Scope>(&self) -> &[Atomic<T, S>]
    where
        T: Number,
    {
        // SAFETY: an atomic is laid out as its value.
        unsafe { &*slice_from_raw_parts(self.as_ptr().cast(), self.len()) }
    }
}

/// `shared![T; N]` is a [`View`] of `N` elements that the threads of a block share.
///
/// Each use of the macro in the source has its own memory, which starts with arbitrary bytes. `T`
/// and `N` may be generic.
///
/// ```
/// use warplink_kernel::host::{Cpu, Grid};
/// use warplink_kernel::prelude::*;
///
/// #[kernel]
/// fn reverse(values: &PerThread<u32>) {
///     assert!(block::size().x == 4);
///     let (tile, at) = (shared![u32; 4], thread::index().x as usize);
///     let own = values.own().expect("the grid is larger than the slice");
///     // SAFETY: each thread writes its own element, and reads only after the barrier.
///     unsafe {
///         tile.write(at, own.get());
///         block::sync();
///         own.set(tile.read(3 - at));
///     }
/// }
///
/// let mut values = [1, 2, 3, 4, 5, 6, 7, 8];
/// reverse(&Cpu::new(), Grid::new(2, 4), &mut values).unwrap();
/// assert_eq!(values, [4, 3, 2, 1, 8, 7, 6, 5]);
/// ```
#[macro_export]
macro_rules! shared {
    [$element:ty; $length:expr] => {{
        #[cfg_attr(target_arch = "nvptx64", unsafe(link_section = ".warplink.site"))]
        static mut __SITE: u8 = 0;
        use $crate::__private::SharedRequest as __Request;
        let request: *const __Request =
            const { &__Request::new::<[$element; $length]>(&raw const __SITE) };
        let length = const { $length };
        // SAFETY: the request is for that many elements of that type.
        #[allow(unused_unsafe)]
        unsafe { __Request::view::<$element>(request, length) }
    }};
}

/// What `shared!` asks for. The linker replaces such a constant with the memory itself.
#[repr(C)]
pub struct SharedRequest {
    pub(crate) site: *const u8,
    pub(crate) size: u32,
    pub(crate) alignment: u32,
}

impl SharedRequest {
    pub const fn new<T>(site: *const u8) -> SharedRequest {
        assert!(size_of::<T>() <= 48 << 10, "over 48 KiB of shared memory must be dynamic");
        SharedRequest { site, size: size_of::<T>() as u32, alignment: align_of::<T>() as u32 }
    }

    /// # Safety
    ///
    /// `request` must be a constant that was made for `[T; length]`.
    #[inline(always)]
    pub unsafe fn view<T: Plain>(request: *const SharedRequest, length: usize) -> &'static View<T> {
        // SAFETY: the caller's promise.
        unsafe { View::from_raw(machine::shared(request).cast(), length) }
    }
}

/// A value in constant memory, which [`constant!`](crate::constant) declares. The host can replace
/// it between launches. It is quickest where all the threads of a warp read the same element.
#[cfg_attr(target_arch = "nvptx64", repr(transparent))]
pub struct Constant<T> {
    /// The cell keeps rustc from taking the first value for the only one.
    value: UnsafeCell<T>,
    #[cfg(all(feature = "cudarc", not(target_arch = "nvptx64")))]
    pub(crate) name: &'static str,
}

// SAFETY: the value changes only between launches, and only on the GPU.
unsafe impl<T: Plain> Sync for Constant<T> {}

impl<T: Plain> Constant<T> {
    /// # Safety
    ///
    /// The result must become the static of that name.
    #[doc(hidden)]
    pub const unsafe fn __new(_name: &'static str, value: T) -> Constant<T> {
        Constant {
            value: UnsafeCell::new(value),
            #[cfg(all(feature = "cudarc", not(target_arch = "nvptx64")))]
            name: _name,
        }
    }

    #[inline(always)]
    pub fn get(&'static self) -> &'static T {
        #[cfg(not(target_arch = "nvptx64"))]
        if let Some(value) = machine::constant(self) {
            return value;
        }
        // SAFETY: nothing writes it while a kernel runs.
        unsafe { &*self.value.get() }
    }
}

/// Declares a static in constant memory. Its name must be unique among the linked crates.
///
/// ```
/// use warplink_kernel::host::{Cpu, Device, Grid};
/// use warplink_kernel::prelude::*;
///
/// constant!(pub static WEIGHTS: [u32; 2] = [1, 1]);
///
/// #[kernel]
/// fn weigh(out: &PerThread<u32>) {
///     out.own().inspect(|own| own.set(WEIGHTS.get()[thread::global().x % 2]));
/// }
///
/// let (mut cpu, mut out) = (Cpu::new(), [0; 3]);
/// cpu.set(&WEIGHTS, &[5, 7]).unwrap();
/// weigh(&cpu, Grid::new(1, 3), &mut out).unwrap();
/// assert_eq!(out, [5, 7, 5]);
/// ```
#[macro_export]
macro_rules! constant {
    ($(#[$attribute:meta])* $visibility:vis static $name:ident: $ty:ty = $value:expr $(;)?) => {
        $(#[$attribute])*
        #[cfg_attr(target_arch = "nvptx64", unsafe(no_mangle), unsafe(link_section = ".const"))]
        $visibility static $name: $crate::Constant<$ty> = {
            let value = $value;
            // SAFETY: this is the static of that name.
            unsafe { $crate::Constant::__new(stringify!($name), value) }
        };
    };
}
