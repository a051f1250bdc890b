//! CUPTI serves one client. When the program asks for it, as a profiler does, the probe steps aside.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicUsize};

use crate::detour::Patcher;
use crate::driver::call;
use crate::elf::{self, Elf};
use crate::objects::Known;
use crate::runtime::Action;
use crate::wire::{MULTIPLE_SUBSCRIBERS, kind};
use crate::{State, cupti};

pub struct Subscription {
    /// An address in the CUPTI that the probe has subscribed to, and the handle for that.
    pub library: AtomicUsize,
    pub handle: AtomicUsize,
    pub is_the_programs: AtomicBool,
}

pub fn hook(mut patcher: Patcher, library: Elf<'_>) {
    const CLAIMS: [&[u8]; 3] =
        [b"cuptiSubscribe", b"cuptiSubscribe_v2", b"cuptiActivityRegisterCallbacks"];
    for symbol in library.symbols(elf::DYNSYM).iter().filter(|symbol| symbol.is_defined_function())
    {
        if CLAIMS.iter().any(|name| symbol.is_named(name)) {
            patcher.hook(library, symbol, Action::ClaimCupti);
        }
    }
}

pub fn claim(state: &State, caller: usize) {
    let is_own =
        state.objects.at(caller).is_some_and(|o| matches!(o.known, Known::Probe | Known::Cupti));
    if is_own || state.subscription.is_the_programs.swap(true, Relaxed) {
        return;
    }
    let Some(library) = state.objects.at(state.subscription.library.load(Relaxed)) else { return };
    state.driver.flush.store(0, Relaxed);
    let steps = [
        (&b"cuptiActivityDisable"[..], cupti::ACTIVITY_KIND_JIT as usize),
        (b"cuptiActivityFlushAll", 0),
        (b"cuptiUnsubscribe", state.subscription.handle.load(Relaxed)),
    ];
    for (name, argument) in steps {
        // SAFETY: each takes this one argument.
        library.function(name).map(|function| unsafe { call(function, [argument]) });
    }
    state.log.write(kind::CUPTI, &[0, MULTIPLE_SUBSCRIBERS as usize], [b""; 2]);
}
