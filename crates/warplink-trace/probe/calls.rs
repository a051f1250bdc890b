//! Calls of the runtime and the driver, whether a hook or CUPTI saw them. A call that repeats an
//! earlier one only raises that one's count, so the log does not grow with a program's loops.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::objects::Known;
use crate::wire::{self, Api, Role, kind};
use crate::{State, driver, image, sys};

const THREADS: usize = 1 << 13;
const SEEN: usize = 1 << 18;
/// How far a key may lie from its place in a table.
const PROBES: usize = 64;

/// What one thread is in the middle of. Only that thread touches it.
pub struct Thread {
    key: AtomicUsize,
    /// How many hooked functions it is in, and how many calls of any kind.
    pub hooks: AtomicUsize,
    pub depth: AtomicUsize,
    /// Set during the probe's own calls.
    pub quiet: AtomicUsize,
    /// Of the outermost call.
    pub caller: AtomicUsize,
    pub outer_subject: AtomicUsize,
    pub outer_start: AtomicUsize,
    /// Of the driver's call that it is in, and of the last one within the outermost call.
    pub inner_subject: AtomicUsize,
    last_inner_subject: AtomicUsize,
    /// Set when something was recorded that needs the GPU's description, or CUPTI's records.
    pub has_news: AtomicUsize,
    pub may_have_compiled: AtomicUsize,
    /// The last `<<<>>>`: its place, its runtime and the stub that took it.
    pub configured_by: AtomicUsize,
    pub configured_in: AtomicUsize,
    pub stub: AtomicUsize,
}

impl Thread {
    pub fn enter(&self, call: &Call<'_>) {
        if self.depth.fetch_add(1, Relaxed) == 0 {
            self.caller.store(call.caller, Relaxed);
            self.outer_subject.store(call.subject(), Relaxed);
            self.outer_start.store(call.start, Relaxed);
            self.last_inner_subject.store(0, Relaxed);
        }
        if call.of_driver {
            self.inner_subject.store(call.subject(), Relaxed);
            if call.subject() != 0 {
                self.last_inner_subject.store(call.subject(), Relaxed);
            }
        }
    }
}

struct Seen {
    key: AtomicUsize,
    /// The address of the record's count; 0 while it is being written.
    count: AtomicUsize,
}

pub struct Calls {
    threads: [Thread; THREADS],
    seen: [Seen; SEEN],
}

fn hash(words: impl Iterator<Item = usize>) -> usize {
    words.fold(0, |sum: usize, word| {
        let product =
            u128::from((sum ^ word ^ 0x243f_6a88_85a3_08d3) as u64) * 0x9e37_79b9_7f4a_7c15;
        (product ^ product >> 64) as usize
    })
}

fn hash_text(text: &[u8]) -> usize {
    hash(text.iter().map(|byte| usize::from(*byte)))
}

/// The entry for `key`, and whether this call claimed it.
fn claim<T>(table: &[T], key: usize, key_of: fn(&T) -> &AtomicUsize) -> Option<(&T, bool)> {
    (0..PROBES).find_map(|step| {
        let entry = &table[(key >> 8).wrapping_add(step) % table.len()];
        match key_of(entry).load(Relaxed) {
            0 => match key_of(entry).compare_exchange(0, key, Relaxed, Relaxed) {
                Ok(_) => Some((entry, true)),
                Err(other) => (other == key).then_some((entry, false)),
            },
            other => (other == key).then_some((entry, false)),
        }
    })
}

impl Calls {
    /// A new thread takes over the entry of a dead one whose stack it got, which is at rest.
    pub fn thread(&self) -> Option<&Thread> {
        let key = hash([sys::thread_pointer()].into_iter()) | 1;
        let thread = claim(&self.threads, key, |thread| &thread.key).map(|(thread, _)| thread);
        if thread.is_none() {
            crate::state()?.log.lose_one();
        }
        thread
    }

    /// Calls `write` for the first record with this key, and counts the later ones.
    pub fn once<'a>(
        &self,
        state: &State,
        key: &[usize],
        write: impl FnOnce() -> Option<&'a AtomicUsize>,
    ) {
        let scope = [state.log.process(), state.objects.generation.load(Relaxed)];
        let key = hash(scope.iter().chain(key).copied()) | 1;
        match claim(&self.seen, key, |seen| &seen.key) {
            Some((seen, true)) => {
                seen.count.store(write().map_or(0, |count| count.as_ptr() as usize), Release)
            }
            Some((seen, false)) if seen.count.load(Acquire) != 0 => {
                // SAFETY: it is a word of the log, which is never unmapped.
                let count = unsafe { AtomicUsize::from_ptr(seen.count.load(Acquire) as _) };
                count.fetch_add(1, Relaxed);
            }
            _ => drop(write()),
        }
    }
}

pub struct Call<'a> {
    pub function: &'a [u8],
    pub api: Option<&'static Api>,
    /// As many as `api` names.
    pub arguments: &'a [usize],
    pub of_driver: bool,
    /// Each is 0 if unknown.
    pub caller: usize,
    pub runtime: usize,
    pub stub: usize,
    pub start: usize,
}

impl<'a> Call<'a> {
    pub fn new(function: &'a [u8], api: Option<&'static Api>, arguments: &'a [usize]) -> Self {
        Call {
            function,
            api,
            arguments,
            of_driver: false,
            caller: 0,
            runtime: 0,
            stub: 0,
            start: 0,
        }
    }

    fn argument(&self, index: Option<usize>) -> usize {
        index.and_then(|index| self.arguments.get(index)).copied().unwrap_or(0)
    }

    fn subject(&self) -> usize {
        self.argument(self.api.and_then(|api| api.subject))
    }

    /// Records the call if it is news. The function must just have returned `result` for these
    /// arguments.
    pub unsafe fn finish(&self, state: &State, thread: &Thread, result: u32) {
        const INVALID_VALUE: u32 = 1;
        let depth = thread.depth.load(Relaxed).saturating_sub(1);
        thread.depth.store(depth, Relaxed);
        thread.inner_subject.store(0, Relaxed);
        let role = self.api.map(|api| api.role);
        let has_output = matches!(role, Some(Role::Load | Role::Find));
        if result != 0 || has_output || role == Some(Role::Launch) {
            let (mut subject, mut output, mut name) = (self.subject(), 0, &[][..]);
            // CUPTI does not describe the arguments of every launch.
            if self.arguments.is_empty() && role == Some(Role::Launch) {
                subject = thread.last_inner_subject.load(Relaxed);
            }
            // SAFETY: a function that got this far has written its output, or at least read its
            // image or name.
            unsafe {
                let first = self.argument(Some(0));
                if result == 0 && has_output && first != 0 {
                    output = *(first as *const usize);
                }
                if result != INVALID_VALUE {
                    name = sys::text(self.argument(self.api.and_then(|api| api.text)));
                    subject =
                        if role == Some(Role::Load) { image::unwrap(subject) } else { subject };
                }
            }
            self.record(state, thread, result, [subject, output], name, depth > 0);
        }
        if depth == 0 && thread.has_news.swap(0, Relaxed) != 0 {
            driver::catch_up(state, thread);
        }
    }

    fn record(
        &self,
        state: &State,
        thread: &Thread,
        result: u32,
        [subject, output]: [usize; 2],
        name: &[u8],
        is_nested: bool,
    ) {
        let flags =
            u64::from(is_nested) * wire::NESTED + u64::from(self.of_driver) * wire::OF_DRIVER;
        let (result, flags, stub) = (result as usize, flags as usize, self.stub);
        // Where else there is nothing to tell two failures apart by, the place has to.
        let is_faceless = subject == 0 && self.api.is_some_and(|api| api.subject.is_some());
        let place =
            if is_faceless && self.caller == 0 { caller(state, thread) } else { self.caller };
        let write = || {
            let caller = if place == 0 { caller(state, thread) } else { place };
            let explains = result != 0 && !is_nested;
            let device = if explains { driver::current_device(state, thread) } else { 0 };
            let words =
                [result, flags, caller, self.runtime, subject, output, stub, self.start, device];
            if result != 0 && self.of_driver {
                driver::name_error(state, thread, result);
            }
            if explains && self.api.is_some_and(|api| api.role == Role::Load) {
                // SAFETY: the subject is the image for which the call returned this.
                unsafe { image::keep_rejected(state, subject, result) };
            }
            let count = state.log.write(kind::CALL, &words, [self.function, name]);
            if explains {
                driver::copy_log(state, thread);
            }
            thread.has_news.store(1, Relaxed);
            count
        };
        if result == 0 && self.api.is_some_and(|api| api.role == Role::Load) {
            write();
        } else {
            let (function, name) = (hash_text(self.function), hash_text(name));
            let key = [function, name, result, flags, place, subject, output, stub];
            state.calls.once(state, &key, write);
        }
    }
}

/// The place that made the outermost call. CUPTI does not tell, so the stack has to.
pub fn caller(state: &State, thread: &Thread) -> usize {
    struct Walk<'a> {
        state: &'a State,
        address_of: extern "C" fn(usize) -> usize,
        found: usize,
    }
    extern "C" fn step(frame: usize, walk: &mut Walk<'_>) -> u32 {
        const URC_END_OF_STACK: u32 = 5;
        let address = (walk.address_of)(frame);
        if walk.state.objects.at(address).is_some_and(|object| object.known == Known::Other) {
            walk.found = address;
            return URC_END_OF_STACK;
        }
        0
    }
    type Step = extern "C" fn(usize, &mut Walk<'_>) -> u32;

    if thread.hooks.load(Relaxed) != 0 {
        return thread.caller.load(Relaxed);
    }
    let [Some(backtrace), Some(address_of)] = state.driver.unwinder(state) else { return 0 };
    // SAFETY: these are `_Unwind_Backtrace` and `_Unwind_GetIP`, with the types of `unwind.h`.
    let (backtrace, address_of) = unsafe {
        (
            core::mem::transmute::<usize, extern "C" fn(Step, &mut Walk<'_>) -> u32>(backtrace),
            core::mem::transmute::<usize, extern "C" fn(usize) -> usize>(address_of),
        )
    };
    let mut walk = Walk { state, address_of, found: 0 };
    backtrace(step, &mut walk);
    walk.found
}
