//! What links and builds share: the tools, the cache, the job limit, child processes and progress reports.

mod group;
pub mod jobs;
pub mod memory;
mod timing;
pub mod worker;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock};

use warplink_cache::{Cache, parse_size};
use warplink_toolchain::{Cuda, Search, env, find_cuda};

pub use group::{Cancel, Group, ending_signal};
pub use timing::{Memo, Stopwatch, Timing};

use worker::Worker;

/// How far one step of a link has come.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// Such as "compiling" or "assembling".
    pub step: &'static str,
    pub done: usize,
    /// May grow.
    pub total: usize,
}

/// For children that have glibc's allocator. By default that gives a compiler's many small blocks back to
/// the system and faults them in again, a page at a time, which takes a tenth of ptxas's time.
const ALLOCATOR_TUNING: &str = "glibc.malloc.tcache_count=500:glibc.malloc.top_pad=8388608:\
    glibc.malloc.trim_threshold=268435456:glibc.malloc.mmap_threshold=33554432:glibc.malloc.hugetlb=1";

type Listener = Box<dyn Fn(Progress) + Send + Sync>;

/// The tools, the cache and the job limit that links and builds use.
pub struct Session {
    cache: Option<Cache>,
    jobs: NonZeroUsize,
    worker: Option<PathBuf>,
    /// Started with the first tool.
    group: OnceLock<Group>,
    /// The workers that wait for another link, if any are kept.
    idle: Option<Mutex<Vec<Worker>>>,
    cuda: OnceLock<Search<Cuda>>,
    listener: Option<Listener>,
    cancel: Cancel,
    /// The LLVM for workers to use, whatever the environment says.
    llvm: Option<PathBuf>,
}

impl Default for Session {
    fn default() -> Self {
        Session::new()
    }
}

/// The cache that the environment chooses.
pub fn default_cache() -> Option<Cache> {
    let cap = env::WARPLINK_CACHE_SIZE.get().and_then(|size| parse_size(size.to_str()?));
    Some(Cache::new(env::cache_folder()?, cap.unwrap_or(Cache::DEFAULT_CAP)))
}

impl Session {
    /// Uses every core, and the tools and the cache that the environment chooses.
    pub fn new() -> Self {
        let jobs = std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN);
        Session {
            cache: default_cache(),
            jobs,
            worker: None,
            group: OnceLock::new(),
            idle: None,
            cuda: OnceLock::new(),
            listener: None,
            cancel: Cancel::default(),
            llvm: None,
        }
    }

    pub fn jobs(self, jobs: NonZeroUsize) -> Self {
        Session { jobs, ..self }
    }

    pub fn without_cache(self) -> Self {
        Session { cache: None, ..self }
    }

    /// The `warplink` executable, of this version, to run LLVM and libNVVM in.
    pub fn worker(self, executable: impl Into<PathBuf>) -> Self {
        Session { worker: Some(executable.into()), ..self }
    }

    pub fn on_progress(self, listener: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        Session { listener: Some(Box::new(listener)), ..self }
    }
}

#[doc(hidden)]
impl Session {
    /// Keeps the worker after a link through libNVVM, which takes longer to load than a small kernel
    /// takes to compile. Only for textual IR: a process can set LLVM up once.
    pub fn keeping_workers(self) -> Self {
        Session { idle: Some(Mutex::default()), ..self }
    }

    /// Uses this toolkit, whatever the environment says.
    pub fn toolkit(self, cuda: Search<Cuda>) -> Self {
        Session { cuda: cuda.into(), ..self }
    }

    /// A session for a link that is one step of a build. It reports no progress, and ends with the build.
    pub fn for_step(&self, cancel: &Cancel, llvm: Option<PathBuf>) -> Session {
        let (cache, worker, cuda) =
            (self.cache.clone(), self.worker.clone(), self.cuda().clone().into());
        Session {
            cache,
            jobs: self.jobs,
            worker,
            cuda,
            cancel: cancel.clone(),
            llvm,
            ..Session::new()
        }
    }

    pub fn cuda(&self) -> &Search<Cuda> {
        self.cuda.get_or_init(find_cuda)
    }

    pub fn cache(&self) -> Option<&Cache> {
        self.cache.as_ref()
    }

    pub fn job_limit(&self) -> NonZeroUsize {
        self.jobs
    }

    pub fn meter(&self, step: &'static str) -> Meter<'_> {
        Meter { listener: self.listener.as_ref(), step, ..Meter::default() }
    }

    /// Runs a tool to its end. It does not outlive this process, however that ends.
    pub fn run_tool(&self, command: &mut Command) -> std::io::Result<Output> {
        self.cancel.check().map_err(|_| std::io::ErrorKind::Interrupted)?;
        let group = match self.group.get() {
            Some(group) => group,
            None => Group::new("").map(|group| self.group.get_or_init(|| group))?,
        };
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command.env(env::GLIBC_TUNABLES.0, ALLOCATOR_TUNING);
        group.spawn(command)?.wait_with_output()
    }
}

/// Counts the work of one step for the session's listener. The default tells nobody.
#[derive(Default)]
pub struct Meter<'s> {
    listener: Option<&'s Listener>,
    step: &'static str,
    done: AtomicUsize,
    total: AtomicUsize,
}

impl Meter<'_> {
    pub fn plan(&self, more: usize) {
        self.add(&self.total, more);
    }

    pub fn advance(&self) {
        self.add(&self.done, 1);
    }

    fn add(&self, counter: &AtomicUsize, amount: usize) {
        counter.fetch_add(amount, Ordering::Relaxed);
        let [done, total] =
            [&self.done, &self.total].map(|counter| counter.load(Ordering::Relaxed));
        if let Some(listener) = self.listener {
            listener(Progress { step: self.step, done, total });
        }
    }
}
