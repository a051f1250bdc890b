//! What links share: the tools, the cache, the job limit and progress reports.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use warplink_cache::{Cache, parse_size};
use warplink_toolchain::{Cuda, Search, env, find_cuda};

use crate::load::DEVICE_RUNTIME;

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

type Listener = Box<dyn Fn(Progress) + Send + Sync>;

pub struct Session {
    pub(crate) cache: Option<Cache>,
    pub(crate) jobs: NonZeroUsize,
    pub(crate) worker: Option<PathBuf>,
    pub(crate) lists_symbols: bool,
    cuda: OnceLock<Search<Cuda>>,
    listener: Option<Listener>,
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
            lists_symbols: false,
            cuda: OnceLock::new(),
            listener: None,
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

    /// Uses this toolkit, whatever the environment says.
    #[doc(hidden)]
    pub fn toolkit(self, cuda: Search<Cuda>) -> Self {
        Session { cuda: cuda.into(), ..self }
    }

    /// Has every link list its live symbols, which for native code means reading line tables.
    #[doc(hidden)]
    pub fn listing_symbols(self, lists_symbols: bool) -> Self {
        Session { lists_symbols, ..self }
    }

    #[doc(hidden)]
    pub fn cuda(&self) -> &Search<Cuda> {
        self.cuda.get_or_init(find_cuda)
    }

    /// The toolkit's libcudadevrt.
    pub(crate) fn device_runtime(&self) -> Option<PathBuf> {
        let folders = self.cuda().found.as_ref()?.library_folders();
        let mut files =
            folders.iter().flat_map(|folder| DEVICE_RUNTIME.map(|name| folder.join(name)));
        files.find(|file| file.is_file())
    }

    #[doc(hidden)]
    pub fn meter(&self, step: &'static str) -> Meter<'_> {
        Meter { listener: self.listener.as_ref(), step, ..Meter::silent() }
    }
}

/// Counts the work of one step for the session's listener.
pub struct Meter<'s> {
    listener: Option<&'s Listener>,
    step: &'static str,
    done: AtomicUsize,
    total: AtomicUsize,
}

impl Meter<'_> {
    pub fn silent() -> Self {
        Meter { listener: None, step: "", done: AtomicUsize::new(0), total: AtomicUsize::new(0) }
    }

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
        self.listener
            .iter()
            .for_each(|listener| listener(Progress { step: self.step, done, total }));
    }
}
