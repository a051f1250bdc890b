//! Running a kernel on both sides, and comparing what comes out.

use std::fmt::Debug;

use anyhow::{bail, Result};

use crate::driver::Buffer;

pub trait Argument {
    type Host;
    fn host(self) -> Self::Host;
    fn device(&self) -> u64;
}

impl<T> Argument for &mut Buffer<T> {
    type Host = *mut T;

    fn host(self) -> *mut T {
        self.host.as_mut_ptr()
    }

    fn device(&self) -> u64 {
        self.address
    }
}

macro_rules! scalars {
    ($($ty:ty: $bits:expr),*) => {$(
        impl Argument for $ty {
            type Host = $ty;

            fn host(self) -> $ty {
                self
            }

            fn device(&self) -> u64 {
                $bits(*self) as u64
            }
        }
    )*};
}

scalars!(f32: f32::to_bits, u32: u32::from, u64: u64::from, usize: usize::from);

/// Launches `threads` threads of the kernel `name`, and calls `function` once for each on the CPU.
macro_rules! both {
    ($module:expr, $name:expr, $function:expr, $threads:expr, ($($argument:expr),*)) => {{
        use $crate::compare::Argument;
        $module.kernel($name)?.launch($crate::driver::Grid::of($threads), &[$(($argument).device()),*])?;
        for thread in 0..$threads {
            support::THREAD.store(thread, std::sync::atomic::Ordering::Relaxed);
            // SAFETY: the buffers are sized for this launch, which the GPU has just run.
            unsafe { $function($(($argument).host()),*) };
        }
    }};
}

pub(crate) use both;

/// Equality of bits, except that all NaNs are one.
pub trait Same: Copy + Debug {
    fn same(self, other: Self) -> bool;
}

macro_rules! same {
    ($($ty:ty),*: |$a:ident, $b:ident| $test:expr) => {$(
        impl Same for $ty {
            fn same(self, other: Self) -> bool {
                let ($a, $b) = (self, other);
                $test
            }
        }
    )*};
}

same!(u8, u32, i128: |a, b| a == b);
same!(f32, f64, f128: |a, b| a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan()));
same!(glam::Vec3: |a, b| a.to_array().same(b.to_array()));

impl<T: Same, const N: usize> Same for [T; N] {
    fn same(self, other: Self) -> bool {
        self.into_iter().zip(other).all(|(a, b)| a.same(b))
    }
}

pub fn expect<T: Copy + Debug>(
    what: &str,
    got: &[T],
    wanted: &[T],
    agree: impl Fn(T, T) -> bool,
) -> Result<()> {
    match got.iter().zip(wanted).position(|(got, wanted)| !agree(*got, *wanted)) {
        Some(index) => bail!("{what}[{index}] is {:?}, not {:?}", got[index], wanted[index]),
        None => Ok(()),
    }
}

/// The GPU's copy must equal the CPU's.
pub fn expect_same<T: Same>(what: &str, buffer: &Buffer<T>) -> Result<()> {
    expect(what, &buffer.download()?, &buffer.host, T::same)
}

/// SplitMix64, so that every run sees the same values.
pub struct Random(pub u64);

impl Random {
    pub fn word(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    pub fn wide(&mut self) -> u128 {
        u128::from(self.word()) << 64 | u128::from(self.word())
    }

    /// From 0 to 1.
    pub fn unit(&mut self) -> f32 {
        (self.word() >> 40) as f32 / 16_777_216.0
    }

    pub fn buffer<T: Copy>(
        &mut self,
        count: usize,
        mut make: impl FnMut(&mut Random) -> T,
    ) -> Result<Buffer<T>> {
        Buffer::new((0..count).map(|_| make(self)).collect())
    }
}
