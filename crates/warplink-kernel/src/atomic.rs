//! Atomic integers and floats.
//!
//! Every operation is relaxed, as CUDA's `atomicAdd` is: it orders no other access. A [`fence`] or a
//! barrier does that.
//!
//! ```
//! use warplink_kernel::host::{Cpu, Grid};
//! use warplink_kernel::prelude::*;
//!
//! #[kernel]
//! fn total(values: &[f32], sum: &[Atomic<f32>]) {
//!     if let Some(value) = values.get(thread::global().x) {
//!         sum[0].fetch_add(*value);
//!     }
//! }
//!
//! let mut sum = [0.0];
//! total(&Cpu::new(), Grid::covering(100, 32), &[0.5; 100], &mut sum).unwrap();
//! assert_eq!(sum, [50.0]);
//! ```

use core::cell::UnsafeCell;
use core::marker::PhantomData;

use crate::Plain;
use crate::machine::atomics;

pub(crate) mod sealed {
    #[derive(Clone, Copy)]
    pub enum Class {
        Unsigned,
        Signed,
        Float,
    }

    pub trait Number {
        const CLASS: Class;
        /// The value's bits, with zeros above them.
        fn to_word(self) -> u64;
        fn from_word(word: u64) -> Self;
        /// The sum, which wraps for integers.
        fn plus(self, other: Self) -> Self;
    }

    pub trait Scope {
        const LEVEL: usize;
    }
}
use sealed::Class;

/// The numbers of 32 and 64 bits, which atomics and [warp operations](crate::warp) work on.
pub trait Number: Plain + PartialOrd + sealed::Number {}
/// The numbers that are not floats.
pub trait Integer: Number {}

macro_rules! numbers {
    ($($ty:ty: $bits:ty, $class:ident, $plus:path;)*) => {$(
        impl Number for $ty {}
        impl sealed::Number for $ty {
            const CLASS: Class = Class::$class;
            #[inline(always)]
            fn to_word(self) -> u64 {
                <$bits>::from_ne_bytes(self.to_ne_bytes()) as u64
            }
            #[inline(always)]
            fn from_word(word: u64) -> Self {
                Self::from_ne_bytes((word as $bits).to_ne_bytes())
            }
            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                $plus(self, other)
            }
        }
    )*};
}
numbers! {
    u32: u32, Unsigned, u32::wrapping_add;
    u64: u64, Unsigned, u64::wrapping_add;
    usize: u64, Unsigned, usize::wrapping_add;
    i32: u32, Signed, i32::wrapping_add;
    i64: u64, Signed, i64::wrapping_add;
    f32: u32, Float, core::ops::Add::add;
    f64: u64, Float, core::ops::Add::add;
}
impl Integer for u32 {}
impl Integer for u64 {}
impl Integer for usize {}
impl Integer for i32 {}
impl Integer for i64 {}

/// The threads among which an operation is atomic.
pub trait Scope: sealed::Scope + 'static {}
/// A scope that holds every thread of a launch, so that its atomics cannot race.
pub trait Wide: Scope {}

/// One block. Such atomics come only from [`View::atomics`](crate::View::atomics), which is unsafe.
pub enum Block {}
/// One GPU.
pub enum Device {}
/// Every GPU, and the host.
pub enum System {}

macro_rules! scopes {
    ($($scope:ty = $level:literal),*) => {$(
        impl Scope for $scope {}
        impl sealed::Scope for $scope {
            const LEVEL: usize = $level;
        }
    )*};
}
scopes!(Block = 0, Device = 1, System = 2);
impl Wide for Device {}
impl Wide for System {}

/// The threads of the scope `S` see this thread's earlier accesses before its later ones.
#[inline(always)]
pub fn fence<S: Scope>() {
    atomics::fence::<S>();
}

/// A number that the threads of the scope `S` can update at once.
#[repr(transparent)]
pub struct Atomic<T, S = Device>(UnsafeCell<T>, PhantomData<S>);

// SAFETY: every access is atomic, among all the threads that can reach it.
unsafe impl<T: Number, S: Wide> Sync for Atomic<T, S> {}

impl<T: Number, S: Wide> Atomic<T, S> {
    pub const fn new(value: T) -> Self {
        Atomic(UnsafeCell::new(value), PhantomData)
    }
}

/// Calls one of the machine's operations on an atomic.
macro_rules! apply {
    ($verb:ident($atomic:expr, $value:expr, $expected:expr)) => {{
        let (address, value, expected) = ($atomic.0.get(), $value, $expected);
        // SAFETY: the address is that of an atomic, to which no access is plain.
        T::from_word(unsafe { atomics::$verb::<T, S>(address, value, expected) })
    }};
}

impl<T: Number, S: Scope> Atomic<T, S> {
    #[inline(always)]
    pub fn load(&self) -> T {
        apply!(load(self, 0, 0))
    }

    #[inline(always)]
    pub fn store(&self, value: T) {
        apply!(store(self, value.to_word(), 0));
    }

    /// Stores `value`, and gives the old one.
    #[inline(always)]
    pub fn swap(&self, value: T) -> T {
        apply!(xchg(self, value.to_word(), 0))
    }

    /// Stores `new` if the value has the bits of `current`. Either way it gives the old one.
    #[inline(always)]
    pub fn compare_exchange(&self, current: T, new: T) -> Result<T, T> {
        let old = apply!(cas(self, new.to_word(), current.to_word()));
        if old.to_word() == current.to_word() { Ok(old) } else { Err(old) }
    }

    /// Adds, and gives the old value. Integers wrap. The GPU may flush a subnormal `f32` to zero.
    #[inline(always)]
    pub fn fetch_add(&self, value: T) -> T {
        if const { matches!(T::CLASS, Class::Float) } {
            apply!(fadd(self, value.to_word(), 0))
        } else {
            apply!(add(self, value.to_word(), 0))
        }
    }

    /// Stores `value` if it is less, and gives the old value. A NaN is neither stored nor replaced.
    #[inline(always)]
    pub fn fetch_min(&self, value: T) -> T {
        if const { matches!(T::CLASS, Class::Float) } {
            self.replace_while(value, |old| value < old)
        } else if const { matches!(T::CLASS, Class::Signed) } {
            apply!(min(self, value.to_word(), 0))
        } else {
            apply!(umin(self, value.to_word(), 0))
        }
    }

    /// Stores `value` if it is greater, and gives the old value.
    #[inline(always)]
    pub fn fetch_max(&self, value: T) -> T {
        if const { matches!(T::CLASS, Class::Float) } {
            self.replace_while(value, |old| value > old)
        } else if const { matches!(T::CLASS, Class::Signed) } {
            apply!(max(self, value.to_word(), 0))
        } else {
            apply!(umax(self, value.to_word(), 0))
        }
    }

    #[inline(always)]
    fn replace_while(&self, value: T, is_better_than: impl Fn(T) -> bool) -> T {
        let mut old = self.load();
        while is_better_than(old) {
            match self.compare_exchange(old, value) {
                Ok(_) => break,
                Err(newer) => old = newer,
            }
        }
        old
    }
}

impl<T: Integer, S: Scope> Atomic<T, S> {
    #[inline(always)]
    pub fn fetch_sub(&self, value: T) -> T {
        apply!(add(self, value.to_word().wrapping_neg(), 0))
    }

    #[inline(always)]
    pub fn fetch_and(&self, value: T) -> T {
        apply!(and(self, value.to_word(), 0))
    }

    #[inline(always)]
    pub fn fetch_or(&self, value: T) -> T {
        apply!(or(self, value.to_word(), 0))
    }

    #[inline(always)]
    pub fn fetch_xor(&self, value: T) -> T {
        apply!(xor(self, value.to_word(), 0))
    }
}
