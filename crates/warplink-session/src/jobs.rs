//! Running work on several cores, within `-j` and within cargo's or make's jobserver.

use std::cell::RefCell;
use std::num::NonZeroUsize;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock, mpsc};

/// LLVM recurses deeply on large functions.
pub const STACK_SIZE: usize = 256 << 20;

static JOBSERVER: OnceLock<Option<jobserver::Client>> = OnceLock::new();

thread_local! {
    /// The jobserver of the [`map_nested`] that this thread works for.
    static POOL: RefCell<Option<jobserver::Client>> = const { RefCell::new(None) };
}

fn jobserver() -> Option<jobserver::Client> {
    JOBSERVER.get().cloned().flatten().or_else(|| POOL.with_borrow(Clone::clone))
}

/// Connects to the jobserver that the environment names. Call it before the process opens any file.
pub fn inherit_jobserver() {
    // SAFETY: nothing has been opened yet, so a descriptor that is open under the number named was
    // inherited, and it is used only if it is a pipe.
    #[allow(unsafe_code)]
    JOBSERVER.get_or_init(|| unsafe { jobserver::Client::from_env_ext(true) }.client.ok());
}

/// Lets a worker take tokens too, or keeps it from a jobserver that this process is not using.
pub fn share_jobserver(command: &mut Command) {
    match jobserver() {
        Some(client) => client.configure(command),
        None => {
            command.env_remove("CARGO_MAKEFLAGS").env_remove("MAKEFLAGS").env_remove("MFLAGS");
        }
    }
}

/// The bytes of address space that `ulimit -v` allows the process.
pub fn address_space_limit() -> Option<u64> {
    #[cfg(unix)]
    return rustix::process::getrlimit(rustix::process::Resource::As).current;
    #[cfg(not(unix))]
    None
}

/// Applies `work` to every item, starting the heaviest first. The results are in the items' order.
pub fn map<T: Sync, R: Send>(
    limit: NonZeroUsize,
    items: &[T],
    weight: impl Fn(&T) -> usize,
    work: impl Fn(&T) -> R + Sync,
) -> Vec<R> {
    map_in(None, limit, items, weight, work)
}

/// Like [`map`], for work that itself runs jobs, here or in a worker. All of them together keep to `limit`.
pub fn map_nested<T: Sync, R: Send>(
    limit: NonZeroUsize,
    items: &[T],
    weight: impl Fn(&T) -> usize,
    work: impl Fn(&T) -> R + Sync,
) -> Vec<R> {
    let needs_pool = items.len() > 1 && limit.get() > 1 && jobserver().is_none();
    let pool = if needs_pool { jobserver::Client::new(limit.get() - 1).ok() } else { None };
    map_in(pool, limit, items, weight, work)
}

fn map_in<T: Sync, R: Send>(
    own_pool: Option<jobserver::Client>,
    limit: NonZeroUsize,
    items: &[T],
    weight: impl Fn(&T) -> usize,
    work: impl Fn(&T) -> R + Sync,
) -> Vec<R> {
    let jobserver = own_pool.clone().or_else(jobserver);
    let mut order: Vec<usize> = (0..items.len()).collect();
    order.sort_by_cached_key(|index| std::cmp::Reverse(weight(&items[*index])));
    let (next, results) = (AtomicUsize::new(0), Mutex::new(Vec::new()));
    let drain = || {
        let outer = POOL.replace(jobserver.clone());
        while let Some(&index) = order.get(next.fetch_add(1, Ordering::Relaxed)) {
            let result = work(&items[index]);
            results.lock().unwrap_or_else(|poisoned| poisoned.into_inner()).push((index, result));
        }
        POOL.set(outer);
    };
    // This thread runs on the token that the process was started with. Each other one waits for its own.
    // Stacks may take a quarter of a limited address space, so that they cannot starve the heap.
    let room = address_space_limit().map_or(usize::MAX, |bytes| (bytes / 4) as usize / STACK_SIZE);
    let extra = limit.get().min(items.len()).min(room).saturating_sub(1);
    let (sender, receiver) = mpsc::channel();
    let receiver = Mutex::new(receiver);
    let must_wait = extra > 0 && jobserver.is_some();
    let helper = if must_wait { jobserver.clone() } else { None }
        .and_then(|client| client.into_helper_thread(move |token| drop(sender.send(token))).ok());
    std::thread::scope(|scope| {
        for _ in 0..if must_wait && helper.is_none() { 0 } else { extra } {
            helper.iter().for_each(jobserver::HelperThread::request_token);
            // With no thread to be had, this one does all the work.
            let _ = std::thread::Builder::new().stack_size(STACK_SIZE).spawn_scoped(scope, || {
                let token = must_wait.then(|| receiver.lock().ok()?.recv().ok()?.ok());
                if !matches!(token, Some(None)) {
                    drain();
                }
            });
        }
        drain();
        drop(helper);
        // This thread now only waits, so the work that is left may have its core.
        let _ = own_pool.as_ref().map(jobserver::Client::release_raw);
    });
    let mut results = results.into_inner().unwrap_or_else(|poisoned| poisoned.into_inner());
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
