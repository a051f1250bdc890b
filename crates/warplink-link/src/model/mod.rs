//! What the passes of a link hand to one another.

mod events;
mod exports;
mod graph;
mod groups;
mod messages;
mod options;
mod symbols;
mod tools;

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use warplink_diagnostic::{Diagnostic, Diagnostics, Place};
use warplink_session::Timing;
use warplink_target::{Arch, Target, Version};

pub use events::{Described, Event, Job, give_up};
pub use exports::{ExportPattern, is_exported};
pub use graph::reach;
pub use groups::{Member, group};
pub use messages::{damaged, internal, lost, malformed, shown, title, unreadable_by_nvvm};
pub use options::{Abilities, Options, Prefer, Want};
pub use symbols::{ANONYMOUS, LiveSymbol, Root, chain};
pub use tools::{CUDA_HELP, LoadedLlvm, cuda_part, own_fingerprint};

/// The result of a link.
#[derive(Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Linked {
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
    pub archs: Vec<Arch>,
    /// The kernels, by their names in the output.
    pub kernels: Vec<String>,
    pub warnings: Diagnostics,
    #[doc(hidden)]
    pub symbols: Vec<LiveSymbol>,
    #[doc(hidden)]
    pub timings: Vec<Timing>,
    /// Of a drop-in link: what nvlink's `--register-link-binaries` would write.
    #[doc(hidden)]
    pub registration: String,
    /// What nvlink printed on request, such as the use of resources.
    #[doc(hidden)]
    pub log: String,
}

/// The program for one architecture, in the forms that it has reached so far.
#[derive(Serialize, Deserialize)]
pub struct Image {
    pub target: Target,
    /// PTX, or IR where that is the output.
    #[serde(with = "serde_bytes")]
    pub code: Option<Vec<u8>>,
    pub cubin: Option<Vec<u8>>,
}

impl Image {
    pub fn new(target: Target, code: Option<Vec<u8>>) -> Image {
        Image { target, code, cubin: None }
    }
}

/// What the worker made of the IR among the inputs.
#[derive(Default, Serialize, Deserialize)]
pub struct Compiled {
    /// One for each target.
    pub images: Vec<Image>,
    /// Beside native code, these are the live symbols of that too.
    pub symbols: Vec<LiveSymbol>,
    /// Each distinct piece of inline assembly, and its first use.
    pub assembly: Vec<(String, Place)>,
    /// Whether a back end wrote all of the PTX but its inline assembly.
    pub is_generated: bool,
    pub warnings: Diagnostics,
    pub timings: Vec<Timing>,
}

/// Why a pass did not finish.
pub enum Stop {
    Failed(Diagnostics),
    /// Inline assembly needs this PTX version, so the link may work if it starts again with that.
    Retry(Version, Diagnostic),
}

impl Stop {
    pub fn into_problems(self) -> Diagnostics {
        match self {
            Stop::Failed(problems) => problems,
            Stop::Retry(_, problem) => problem.into(),
        }
    }
}

impl<T: Into<Diagnostics>> From<T> for Stop {
    fn from(problems: T) -> Stop {
        Stop::Failed(problems.into())
    }
}

/// A back end's output as text. It is ASCII, which this sees many times faster than `from_utf8_lossy` alone.
pub fn as_text(code: &[u8]) -> Cow<'_, str> {
    str::from_utf8(code).map_or_else(|_| String::from_utf8_lossy(code), Cow::from)
}
