//! The worker: a second process for the phases that touch LLVM and libNVVM, which abort on some
//! inputs. The parent writes each task as a line of JSON, and reads events, one a line.

mod parent;
mod post_mortem;

use std::io::{BufRead, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::{OnceLock, mpsc};

use serde::{Deserialize, Serialize};
use warplink_cache::Cache;
use warplink_diagnostic::{Diagnostic, Diagnostics, Place};
use warplink_target::{Target, Version};
use warplink_toolchain::{Cuda, Search};

pub use parent::{Worker, describe};
pub use post_mortem::compile;

use crate::symbols::LiveSymbol;
use crate::timing::Timing;
use crate::{LinkRequest, jobs, tools};

/// The first argument of a worker. Both ends must be one version of Warplink.
const MARKER: &str = concat!("--warplink-worker-", env!("CARGO_PKG_VERSION"));

/// Set in a program that has agreed to be run again as a worker.
pub static OWN_EXECUTABLE: OnceLock<PathBuf> = OnceLock::new();

#[derive(Serialize, Deserialize)]
enum Task {
    Link(Box<Job>),
    Describe(Search<Cuda>, Option<Cache>),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Job {
    pub request: LinkRequest,
    pub cuda: Search<Cuda>,
    pub cache: Option<Cache>,
    pub jobs: NonZeroUsize,
    /// Some inputs are native code, and the rest is to be compiled for one architecture to join it.
    pub is_mixed: bool,
    /// Compile only these definitions, to learn whether they kill the back end.
    pub probe: Option<Vec<String>>,
}

/// The code for one architecture.
#[derive(Serialize, Deserialize)]
pub struct Image {
    pub target: Target,
    /// Sent raw, after the event that has the image.
    #[serde(skip)]
    pub code: Vec<u8>,
    /// The same program as relocatable PTX modules, for an incremental link.
    pub parts: Vec<String>,
    pub warning: Option<Diagnostic>,
}

#[derive(Serialize, Deserialize)]
pub struct Compiled {
    pub images: Vec<Image>,
    pub symbols: Vec<LiveSymbol>,
    /// In a mixed link, the live symbols of the native code too.
    pub whole: Vec<LiveSymbol>,
    pub imports: Vec<String>,
    /// Each distinct piece of inline assembly, and its first use.
    pub assembly: Vec<(String, Place)>,
    /// Whether an input has module-level assembly.
    pub has_module_assembly: bool,
    pub warnings: Diagnostics,
    pub timings: Vec<Timing>,
}

#[derive(Serialize, Deserialize)]
pub struct Suspect {
    /// From a root to the definition.
    pub chain: Vec<LiveSymbol>,
}

/// The versions of the libraries, or why they cannot be loaded.
#[derive(Serialize, Deserialize)]
pub struct Described {
    pub llvm: Result<String, String>,
    /// How LLVM did in the self-test, if it passed.
    pub self_test: Option<String>,
    pub libnvvm: Result<String, String>,
}

#[derive(Serialize, Deserialize)]
pub enum Event {
    /// Warplink's own code failed, with this message.
    Panicked(String),
    /// What to report if LLVM dies in the check of the self-test that starts now.
    Testing(Option<Diagnostic>),
    /// LLVM is working on this input.
    Reading(Place),
    /// It is done with the inputs.
    Merged,
    Planned(usize),
    Advanced,
    Compiling {
        task: usize,
        ptx: Version,
        definitions: Vec<String>,
    },
    Compiled {
        task: usize,
    },
    Suspect(Suspect),
    Described(Described),
    /// The images' code follows, with these lengths.
    Done(Result<Box<Compiled>, Diagnostics>, Vec<usize>),
}

pub fn send(event: &Event) {
    let mut line = serde_json::to_vec(event).unwrap_or_default();
    line.push(b'\n');
    // With the parent gone, the watch on stdin ends this process.
    let _ = std::io::stdout().write_all(&line);
}

/// Ends the worker as a crash would, so that the parent narrows the fault down.
pub fn give_up(log: &str) -> ! {
    let _ = writeln!(std::io::stderr(), "{log}");
    warplink_codegen::exit_at_once(70)
}

/// Lets this program be its own worker, and joins cargo's or make's jobserver. Call it first in
/// `main`: in a worker it does the work and never returns. A program that does not call it is never
/// run again, and needs a `warplink` of the same version on `PATH`.
pub fn init() {
    jobs::inherit_jobserver();
    if std::env::args_os().nth(1).is_none_or(|argument| argument != MARKER) {
        std::env::current_exe().into_iter().for_each(|path| drop(OWN_EXECUTABLE.set(path)));
        return;
    }
    std::panic::set_hook(Box::new(|panic| {
        send(&Event::Panicked(panic.to_string()));
        give_up("")
    }));
    let (sender, tasks) = mpsc::channel();
    let thread = std::thread::Builder::new().stack_size(jobs::STACK_SIZE).spawn(move || {
        for task in tasks {
            serve(task);
            let _ = std::io::stdout().flush();
        }
    });
    if let Err(error) = thread {
        give_up(&format!("the worker cannot start a thread: {error}"));
    }
    // The parent holds the pipe open for as long as it lives and wants results.
    for line in std::io::stdin().lock().lines().map_while(Result::ok) {
        match serde_json::from_str(&line) {
            Ok(task) => drop(sender.send(task)),
            Err(_) => give_up("the worker was given no task that it can read"),
        }
    }
    warplink_codegen::exit_at_once(0)
}

fn serve(task: Task) {
    match task {
        Task::Link(job) => {
            let mut outcome = crate::compile::compile(&job).map(Box::new);
            let images = outcome.iter_mut().flat_map(|compiled| &mut compiled.images);
            let code: Vec<Vec<u8>> = images.map(|image| std::mem::take(&mut image.code)).collect();
            send(&Event::Done(outcome, code.iter().map(Vec::len).collect()));
            let _ = code.iter().try_for_each(|bytes| std::io::stdout().write_all(bytes));
        }
        Task::Describe(cuda, cache) => {
            let loaded = tools::load_llvm(&[], cache.as_ref());
            let self_test = loaded.as_ref().ok().map(|loaded| {
                let is_known = loaded.llvm.release().is_known();
                if is_known { "passed" } else { "passed, though newer than this Warplink" }.into()
            });
            let llvm = loaded.map(|llvm| llvm.version.to_string());
            let libnvvm = tools::load_nvvm(&cuda)
                .map(|(nvvm, _)| format!("IR {}.{}", nvvm.ir_version()[0], nvvm.ir_version()[1]));
            let [llvm, libnvvm] =
                [llvm, libnvvm].map(|result| result.map_err(|problem| problem.message));
            send(&Event::Described(Described { llvm, self_test, libnvvm }));
        }
    }
}
