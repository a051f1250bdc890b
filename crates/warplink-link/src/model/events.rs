//! What a link and its worker tell each other.

use std::io::Write;
use std::num::NonZeroUsize;

use serde::{Deserialize, Serialize};
use warplink_cache::Cache;
use warplink_diagnostic::{Diagnostic, Diagnostics, Place};
use warplink_target::Version;
use warplink_toolchain::{Cuda, Search};

use super::{Compiled, LiveSymbol};
use crate::request::LinkRequest;

#[derive(Clone, Serialize, Deserialize)]
pub struct Job {
    /// With no inputs, the worker only loads the libraries and describes them.
    pub request: LinkRequest,
    /// Some inputs are native code, and the rest is to be compiled for one architecture to join it.
    pub has_native_code: bool,
    pub cuda: Search<Cuda>,
    pub cache: Option<Cache>,
    pub jobs: NonZeroUsize,
    /// Compile only these definitions, to learn whether they kill the back end.
    pub probe: Option<Vec<String>>,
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
    /// This many more units are to be compiled.
    Planned(usize),
    Advanced,
    /// The back end starts on the unit with this number, which has these definitions.
    Compiling {
        task: usize,
        ptx: Version,
        definitions: Vec<String>,
    },
    Compiled {
        task: usize,
    },
    /// The chain from a root to the one definition that a probe compiles.
    Suspect(Vec<LiveSymbol>),
    Described(Described),
    Done(Result<Box<Compiled>, Diagnostics>),
}

impl Event {
    pub fn send(self) {
        warplink_session::worker::send(&self);
    }
}

/// Ends the worker as a crash would, so that the parent narrows the fault down.
pub fn give_up(log: &str) -> ! {
    let _ = writeln!(std::io::stderr(), "{log}");
    warplink_codegen::exit_at_once(70)
}
