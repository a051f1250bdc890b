//! The CPU as a device.

use core::any::Any;
use std::boxed::Box;
use std::collections::HashMap;
use std::vec::Vec;

use super::{Argument, Device, Error, Launch, Passed, buffer_argument, schedule, sealed};
use crate::{Constant, Plain};

/// Runs kernels on the calling thread, so that they can be tested with no GPU.
///
/// Blocks run one after another. A block's threads take turns, each until it has to wait, and in
/// reverse order in every other block. So a run is repeatable, and one that would hang is an
/// [`Error::Stuck`]. Shared memory starts as bytes of `0xFF`, which are NaN as floats.
///
/// This tests a kernel's source and not its PTX. It finds a race only where that changes a result.
#[derive(Default)]
pub struct Cpu {
    /// The values that were set, by the address of the constant.
    pub(super) constants: HashMap<usize, &'static (dyn Any + Send + Sync)>,
}

impl Cpu {
    pub fn new() -> Cpu {
        Cpu::default()
    }
}

impl Device for Cpu {
    fn set<T: Plain>(&mut self, constant: &'static Constant<T>, value: &T) -> Result<(), Error> {
        // A kernel may keep the reference for ever, so the value is never freed.
        self.constants.insert((&raw const *constant).addr(), Box::leak(Box::new(*value)));
        Ok(())
    }
}

impl sealed::Runs for Cpu {
    type Loan<'a> = ();

    unsafe fn run(&self, launch: &Launch<'_>) -> Result<(), Error> {
        schedule::run(self, launch)
    }
}

fn lend<T>(buffer: &[T], _: &Cpu) -> Result<(*mut T, usize, ()), Error> {
    Ok((buffer.as_ptr().cast_mut(), buffer.len(), ()))
}

fn lend_mut<T>(buffer: &mut [T], _: &Cpu) -> Result<(*mut T, usize, ()), Error> {
    Ok((buffer.as_mut_ptr(), buffer.len(), ()))
}

buffer_argument!(Cpu, [], &[T], lend);
buffer_argument!(Cpu, [], &Vec<T>, lend);
buffer_argument!(Cpu, [const N: usize], &[T; N], lend);
buffer_argument!(Cpu, [], &mut [T], lend_mut);
buffer_argument!(Cpu, [], &mut Vec<T>, lend_mut);
buffer_argument!(Cpu, [const N: usize], &mut [T; N], lend_mut);
