//! The shared library that runs inside a traced program. It needs no other library, not even libc,
//! and only writes down what it sees: the meaning is worked out afterwards.
//!
//! It is loaded twice. Through `LD_AUDIT` the loader tells it of each library (`audit`), whose
//! bindings it reads (`bindings`) and whose CUDA runtime it hooks (`runtime`). Through
//! `CUDA_INJECTION64_PATH` the driver loads a second copy, which subscribes to CUPTI (`cupti`).
//! The copies share one [`State`].

#![no_std]

mod audit;
mod bindings;
mod calls;
mod cupti;
mod detour;
mod driver;
mod elf;
mod exec;
mod handover;
mod image;
mod log;
mod objects;
mod room;
mod runtime;
mod sys;
#[allow(dead_code, reason = "the reader of the log uses the rest")]
mod wire;
mod x86;

use core::sync::atomic::{AtomicPtr, Ordering};

/// All zeros is its first value, so that it can lie in fresh pages.
struct State {
    log: log::Log,
    objects: objects::Objects,
    calls: calls::Calls,
    driver: driver::Driver,
    subscription: handover::Subscription,
}

/// Null if this process is not being traced.
static STATE: AtomicPtr<State> = AtomicPtr::new(core::ptr::null_mut());

fn state() -> Option<&'static State> {
    // SAFETY: it is null or points to pages that are never unmapped.
    unsafe { STATE.load(Ordering::Acquire).as_ref() }
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    sys::die(b"warplink trace: the probe failed; please report this\n")
}
