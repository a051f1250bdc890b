//! Operations among the 32 threads of a warp, which are its *lanes*.
//!
//! Every lane must make the same call, so a block's size must be a multiple of 32. On the CPU a
//! launch that breaks either rule fails.
//!
//! ```
//! use warplink_kernel::host::{Cpu, Grid};
//! use warplink_kernel::prelude::*;
//!
//! #[kernel]
//! fn lanes(out: &PerThread<[u32; 3]>) {
//!     let lane = warp::lane();
//!     let found = [warp::sum(lane), warp::shuffle_xor(lane, 1), warp::ballot(lane < 3)];
//!     out.own().inspect(|own| own.set(found));
//! }
//!
//! let mut out = [[0; 3]; 2];
//! lanes(&Cpu::new(), Grid::new(1, 32), &mut out).unwrap();
//! assert_eq!(out, [[496, 1, 0b111], [496, 0, 0b111]]);
//! ```

use crate::atomic::Number;
use crate::machine;

/// The number of lanes.
pub const SIZE: u32 = 32;

/// This thread's position in its warp.
#[inline(always)]
pub fn lane() -> u32 {
    machine::lane()
}

/// Waits for the other lanes. Each then sees what the others wrote.
#[inline(always)]
#[cfg_attr(not(target_arch = "nvptx64"), track_caller)]
pub fn sync() {
    machine::sync_warp();
}

/// A bit for each lane, which is set if that lane passed `true`.
#[inline(always)]
#[cfg_attr(not(target_arch = "nvptx64"), track_caller)]
pub fn ballot(vote: bool) -> u32 {
    machine::sync_ballot(vote.into())
}

/// Whether any lane passed `true`.
#[inline(always)]
#[cfg_attr(not(target_arch = "nvptx64"), track_caller)]
pub fn any(vote: bool) -> bool {
    ballot(vote) != 0
}

/// Whether every lane passed `true`.
#[inline(always)]
#[cfg_attr(not(target_arch = "nvptx64"), track_caller)]
pub fn all(vote: bool) -> bool {
    ballot(!vote) == 0
}

macro_rules! shuffles {
    ($($(#[$documentation:meta])* $name:ident($operand:ident) = $instruction:ident;)*) => {$(
        $(#[$documentation])*
        #[inline(always)]
        #[cfg_attr(not(target_arch = "nvptx64"), track_caller)]
        pub fn $name<T: Number>(value: T, $operand: u32) -> T {
            let (word, operand) = (value.to_word(), $operand % SIZE);
            let mut other = u64::from(machine::$instruction(word as u32, operand));
            if const { size_of::<T>() == 8 } {
                other |= u64::from(machine::$instruction((word >> 32) as u32, operand)) << 32;
            }
            T::from_word(other)
        }
    )*};
}
shuffles! {
    /// The value of the lane `from`, modulo 32.
    shuffle(from) = sync_idx;
    /// The value of the lane `by` places below, modulo 32. A lane that has none gets its own.
    shuffle_up(by) = sync_up;
    /// The value of the lane `by` places above, modulo 32. A lane that has none gets its own.
    shuffle_down(by) = sync_down;
    /// The value of the lane whose number differs from this one's in the bits of `mask`.
    shuffle_xor(mask) = sync_bfly;
}

/// Combines the values of all lanes in five rounds of pairs, and gives each lane the result.
/// `combine` must be associative and commutative.
#[inline(always)]
#[cfg_attr(not(target_arch = "nvptx64"), track_caller)]
pub fn reduce<T: Number>(mut value: T, combine: impl Fn(T, T) -> T) -> T {
    let mut mask = SIZE / 2;
    while mask > 0 {
        value = combine(value, shuffle_xor(value, mask));
        mask /= 2;
    }
    value
}

/// The sum over all lanes. Integers wrap.
#[inline(always)]
#[cfg_attr(not(target_arch = "nvptx64"), track_caller)]
pub fn sum<T: Number>(value: T) -> T {
    reduce(value, T::plus)
}

#[inline(always)]
fn is_nan<T: Number>(value: T) -> bool {
    value.partial_cmp(&value).is_none()
}

/// The least value of any lane. It is NaN only if they all are.
#[inline(always)]
#[cfg_attr(not(target_arch = "nvptx64"), track_caller)]
pub fn min<T: Number>(value: T) -> T {
    reduce(value, |own, other| if other < own || is_nan(own) { other } else { own })
}

/// The greatest value of any lane. It is NaN only if they all are.
#[inline(always)]
#[cfg_attr(not(target_arch = "nvptx64"), track_caller)]
pub fn max<T: Number>(value: T) -> T {
    reduce(value, |own, other| if other > own || is_nan(own) { other } else { own })
}
