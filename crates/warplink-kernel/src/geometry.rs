//! Where a thread is in its launch.

/// A size or a position along three axes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dim3<T = u32> {
    pub x: T,
    pub y: T,
    pub z: T,
}

/// A size along `x` alone.
impl From<u32> for Dim3 {
    fn from(x: u32) -> Dim3 {
        Dim3 { x, y: 1, z: 1 }
    }
}

/// A size along `x` and `y`.
impl From<(u32, u32)> for Dim3 {
    fn from((x, y): (u32, u32)) -> Dim3 {
        Dim3 { x, y, z: 1 }
    }
}

impl From<(u32, u32, u32)> for Dim3 {
    fn from((x, y, z): (u32, u32, u32)) -> Dim3 {
        Dim3 { x, y, z }
    }
}

/// `a * b + c`, which fits because a block's size is small.
#[inline(always)]
fn widened(a: u32, b: u32, c: u32) -> usize {
    (a as usize).wrapping_mul(b as usize).wrapping_add(c as usize)
}

/// The thread that is running.
pub mod thread {
    use super::{Dim3, block, widened};
    use crate::machine;

    /// Its position in its block: CUDA's `threadIdx`.
    #[inline(always)]
    pub fn index() -> Dim3 {
        machine::thread_index()
    }

    /// Its position in the whole grid: `blockIdx * blockDim + threadIdx`, which cannot overflow.
    #[inline(always)]
    pub fn global() -> Dim3<usize> {
        let (block, size, own) = (block::index(), block::size(), index());
        Dim3 {
            x: widened(block.x, size.x, own.x),
            y: widened(block.y, size.y, own.y),
            z: widened(block.z, size.z, own.z),
        }
    }
}

/// The block of the thread that is running. Its threads share memory and can wait for each other.
pub mod block {
    use super::Dim3;
    use crate::{Plain, View, machine};

    /// Its position in the grid: CUDA's `blockIdx`.
    #[inline(always)]
    pub fn index() -> Dim3 {
        machine::block_index()
    }

    /// Its number of threads: CUDA's `blockDim`.
    #[inline(always)]
    pub fn size() -> Dim3 {
        machine::block_size()
    }

    /// Waits until every thread of the block is at this call. Each then sees what the others wrote.
    ///
    /// On the CPU the launch fails if some threads return, or wait at another call.
    #[inline(always)]
    #[cfg_attr(not(target_arch = "nvptx64"), track_caller)]
    pub fn sync() {
        machine::sync_block();
    }

    /// Like [`sync`], and gives the number of threads that passed `true`.
    #[inline(always)]
    #[cfg_attr(not(target_arch = "nvptx64"), track_caller)]
    pub fn sync_count(vote: bool) -> u32 {
        machine::sync_count(vote.into())
    }

    /// The shared memory whose size the launch gives. Every call gives the same bytes.
    ///
    /// ```
    /// use warplink_kernel::host::{Cpu, Grid};
    /// use warplink_kernel::prelude::*;
    ///
    /// #[kernel]
    /// fn room(out: &PerThread<usize>) {
    ///     out.own().inspect(|own| own.set(block::dynamic_shared::<f32>().len()));
    /// }
    ///
    /// let mut out = [0];
    /// room(&Cpu::new(), Grid::new(1, 1).shared_bytes(40), &mut out).unwrap();
    /// assert_eq!(out, [10]);
    /// ```
    #[inline(always)]
    pub fn dynamic_shared<T: Plain>() -> &'static View<T> {
        const { assert!(align_of::<T>() <= 16 && size_of::<T>() > 0) };
        let (start, size) = machine::dynamic_shared();
        // SAFETY: the block has that many bytes, aligned to 16.
        unsafe { View::from_raw(start.cast(), size / size_of::<T>()) }
    }
}

/// All the blocks of the launch.
pub mod grid {
    use super::{Dim3, block, widened};
    use crate::machine;

    /// Its number of blocks: CUDA's `gridDim`.
    #[inline(always)]
    pub fn size() -> Dim3 {
        machine::grid_size()
    }

    /// Its number of threads, which is the step of a loop over more elements than that.
    #[inline(always)]
    pub fn threads() -> Dim3<usize> {
        let (blocks, each) = (size(), block::size());
        Dim3 {
            x: widened(blocks.x, each.x, 0),
            y: widened(blocks.y, each.y, 0),
            z: widened(blocks.z, each.z, 0),
        }
    }
}
