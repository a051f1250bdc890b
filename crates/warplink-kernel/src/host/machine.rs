//! The machine on the CPU: what the running thread of a launch sees.

use core::cell::{Cell, RefCell};
use core::panic::Location;
use core::ptr::null;
use std::collections::HashMap;
use std::vec::Vec;

use corosensei::Yielder;

use super::schedule::Wait;
use super::{Cpu, Grid};
use crate::memory::SharedRequest;
use crate::{Constant, Dim3, Plain, warp};

pub struct Block<'a> {
    cpu: &'a Cpu,
    grid: Grid,
    pub index: Dim3,
    /// Each piece of shared memory, by its site, size and alignment.
    shared: RefCell<HashMap<(usize, u32, u32), Vec<u8>>>,
    /// The atomic operations that have changed nothing, since anything last happened.
    pub idle_polls: Cell<u64>,
}

impl<'a> Block<'a> {
    pub fn new(cpu: &'a Cpu, grid: Grid, index: Dim3) -> Self {
        Block { cpu, grid, index, shared: RefCell::default(), idle_polls: Cell::new(0) }
    }

    fn memory(&self, site: *const u8, size: u32, alignment: u32) -> *mut u8 {
        let mut all = self.shared.borrow_mut();
        let new = || std::vec![0xff; size as usize + alignment as usize];
        let start = all.entry((site.addr(), size, alignment)).or_insert_with(new).as_mut_ptr();
        start.map_addr(|address| address.next_multiple_of(alignment as usize))
    }
}

pub struct Thread<'a> {
    block: &'a Block<'a>,
    pub index: Dim3,
    lane: u32,
    /// Set when its coroutine starts.
    pub yielder: Cell<*const Yielder<u32, Wait>>,
}

std::thread_local! {
    static CURRENT: Cell<*const Thread<'static>> = const { Cell::new(null()) };
}

impl<'a> Thread<'a> {
    pub fn new(block: &'a Block<'a>, index: Dim3, lane: u32) -> Self {
        Thread { block, index, lane, yielder: Cell::new(null()) }
    }

    /// `resume` must not unwind, and must run nothing but this thread's coroutine.
    pub fn as_current<T>(&self, resume: impl FnOnce() -> T) -> T {
        let outer = CURRENT.replace((&raw const *self).cast());
        let outcome = resume();
        CURRENT.set(outer);
        outcome
    }

    fn wait(&self, wait: Wait) -> u32 {
        // SAFETY: a thread is current only inside its coroutine, which has set the yielder.
        unsafe { &*self.yielder.get() }.suspend(wait)
    }
}

fn in_launch<T>(ask: impl FnOnce(&Thread<'_>) -> T) -> Option<T> {
    // SAFETY: a thread outlives its coroutine, and so this call.
    unsafe { CURRENT.get().as_ref() }.map(ask)
}

fn current<T>(ask: impl FnOnce(&Thread<'_>) -> T) -> T {
    in_launch(ask).expect("only a kernel, or what a kernel calls, can use this function")
}

pub fn thread_index() -> Dim3 {
    current(|thread| thread.index)
}

pub fn block_index() -> Dim3 {
    current(|thread| thread.block.index)
}

pub fn block_size() -> Dim3 {
    current(|thread| thread.block.grid.threads)
}

pub fn grid_size() -> Dim3 {
    current(|thread| thread.block.grid.blocks)
}

pub fn lane() -> u32 {
    current(|thread| thread.lane)
}

/// # Safety
///
/// `request` must be valid.
pub unsafe fn shared(request: *const SharedRequest) -> *mut u8 {
    // SAFETY: the caller's promise.
    let SharedRequest { site, size, alignment } = unsafe { request.read() };
    current(|thread| thread.block.memory(site, size, alignment))
}

pub fn dynamic_shared() -> (*mut u8, usize) {
    current(|Thread { block, .. }| {
        (block.memory(null(), block.grid.shared_bytes, 16), block.grid.shared_bytes as usize)
    })
}

/// The value that the host has set, if it has.
pub fn constant<T: Plain>(constant: &Constant<T>) -> Option<&'static T> {
    let address = (&raw const *constant).addr();
    in_launch(|thread| thread.block.cpu.constants.get(&address).copied())??.downcast_ref()
}

#[track_caller]
pub fn sync_block() {
    sync_count(0);
}

#[track_caller]
pub fn sync_count(vote: u32) -> u32 {
    let at = Location::caller();
    current(|thread| thread.wait(Wait::Barrier { at, vote: vote != 0 }))
}

#[track_caller]
fn exchange(value: u32, from: Option<u32>) -> u32 {
    let at = Location::caller();
    current(|thread| thread.wait(Wait::Warp { at, value, from }))
}

#[track_caller]
pub fn sync_warp() {
    exchange(0, None);
}

#[track_caller]
pub fn sync_ballot(vote: u32) -> u32 {
    exchange(vote, None)
}

#[track_caller]
pub fn sync_idx(value: u32, from: u32) -> u32 {
    exchange(value, Some(from))
}

#[track_caller]
pub fn sync_up(value: u32, by: u32) -> u32 {
    sync_idx(value, lane().checked_sub(by).unwrap_or(lane()))
}

#[track_caller]
pub fn sync_down(value: u32, by: u32) -> u32 {
    sync_idx(value, if lane() + by < warp::SIZE { lane() + by } else { lane() })
}

#[track_caller]
pub fn sync_bfly(value: u32, mask: u32) -> u32 {
    sync_idx(value, lane() ^ mask)
}

/// These are real atomics, since tests that run at once may share a static.
pub mod atomics {
    use core::sync::atomic::Ordering::{Relaxed, SeqCst};
    use core::sync::atomic::{AtomicU32, AtomicU64};

    use super::{Wait, in_launch};
    use crate::atomic::{Number, Scope};

    #[expect(clippy::extra_unused_type_parameters, reason = "the GPU's function uses it")]
    pub fn fence<S: Scope>() {
        core::sync::atomic::fence(SeqCst);
    }

    /// # Safety
    ///
    /// `address` must be that of an atomic.
    unsafe fn update<T: Number>(address: *mut T, new: impl Fn(u64) -> u64) -> u64 {
        // SAFETY: the caller's promise; a number is aligned to its size.
        let (Ok(old) | Err(old)) = unsafe {
            if size_of::<T>() == 8 {
                AtomicU64::from_ptr(address.cast())
                    .fetch_update(Relaxed, Relaxed, |old| Some(new(old)))
            } else {
                let narrow = |old: u32| Some(new(old.into()) as u32);
                let old =
                    AtomicU32::from_ptr(address.cast()).fetch_update(Relaxed, Relaxed, narrow);
                old.map(u64::from).map_err(u64::from)
            }
        };
        let is_unchanged = T::from_word(new(old)).to_word() == old;
        in_launch(|thread| {
            let polls = &thread.block.idle_polls;
            polls.set(if is_unchanged { polls.get() + 1 } else { 0 });
            if is_unchanged {
                thread.wait(Wait::Poll);
            }
        });
        old
    }

    fn is_less<T: Number>(left: u64, right: u64) -> bool {
        T::from_word(left) < T::from_word(right)
    }

    macro_rules! operations {
        ($($($verb:ident)* => |$old:pat_param, $value:pat_param, $expected:pat_param| $new:expr;)*) => {$(
            operations!(@each [$($verb)*] |$old, $value, $expected| $new);
        )*};
        (@each [$($verb:ident)*] $new:expr) => {$(
            /// # Safety
            ///
            /// `address` must be that of an atomic.
            #[allow(clippy::extra_unused_type_parameters, reason = "the GPU's function uses it")]
            pub unsafe fn $verb<T: Number, S: Scope>(address: *mut T, value: u64, expected: u64) -> u64 {
                let new: fn(u64, u64, u64) -> u64 = $new;
                // SAFETY: the caller's promise.
                unsafe { update(address, |old| new(old, value, expected)) }
            }
        )*};
    }
    operations! {
        load => |old, _, _| old;
        store xchg => |_, value, _| value;
        cas => |old, value, expected| if old == expected { value } else { old };
        add fadd => |old, value, _| T::from_word(old).plus(T::from_word(value)).to_word();
        and => |old, value, _| old & value;
        or => |old, value, _| old | value;
        xor => |old, value, _| old ^ value;
        min umin => |old, value, _| if is_less::<T>(value, old) { value } else { old };
        max umax => |old, value, _| if is_less::<T>(old, value) { value } else { old };
    }
}
