//! What a trace holds. These types are the stored format, which `docs/trace.md` describes: fields
//! and variants may be added, and none may change or go away.

use std::fmt::{self, Display};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use warplink_diagnostic::Diagnostic;

/// A symbol, or the real path of a program or library.
pub type Name = Arc<str>;

/// The last part of a path.
pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

#[derive(Clone, Debug)]
pub struct Trace {
    pub command: Vec<String>,
    pub(crate) events: Vec<Event>,
    /// Errors first.
    pub findings: Vec<Finding>,
    /// What may be missing from the trace, and why.
    pub unseen: Vec<String>,
    pub exit: Exit,
}

/// A diagnostic, with all that a filter should know it by.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finding {
    #[serde(flatten)]
    pub diagnostic: Diagnostic,
    pub symbols: Vec<Name>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Exit {
    pub time: u64,
    pub status: Option<i32>,
    pub signal: Option<i32>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Event {
    /// Nanoseconds from the program's start to the event's end.
    pub time: u64,
    pub pid: u32,
    pub thread: u32,
    #[serde(flatten)]
    pub what: What,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case")]
pub enum What {
    /// A program started, or a fork of one first did something that is traced.
    Process {
        parent: u32,
        forked: bool,
        command: Vec<String>,
    },
    Load {
        library: Name,
        device_code: bool,
        requested_by: Option<Name>,
        found_by: Option<Name>,
    },
    Unload {
        library: Name,
    },
    /// A library got its runtime, which is the library itself if that is static.
    UsesRuntime {
        library: Name,
        runtime: Name,
        /// Whether the runtime's registrations are in the trace.
        watched: bool,
    },
    UsesDriver {
        library: Name,
        driver: Name,
    },
    Binding {
        symbol: Name,
        library: Name,
        provider: Name,
        how: Name,
        /// Whether it passes over the library's own definition, in a way that can do harm.
        crossing: bool,
    },
    Fatbin {
        library: Option<Name>,
        fatbin: u64,
        runtime: Name,
        duration: u64,
    },
    Kernel(Registration),
    Variable(Registration),
    Driver {
        library: Name,
        cuda: Option<String>,
        environment: Vec<String>,
    },
    Gpu {
        index: u32,
        name: String,
        arch: String,
    },
    Cupti {
        library: Name,
    },
    Call(Box<Call>),
    DroppedLaunch(Box<Dropped>),
    Module(Box<Module>),
    Jit {
        #[serde(flatten)]
        subject: Subject,
        operation: Name,
        duration: u64,
    },
    /// From a later release.
    #[serde(other)]
    Unknown,
}

/// A kernel, a variable or an image, as far as it is known.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Subject {
    pub symbol: Option<Name>,
    pub library: Option<Name>,
    /// The fatbin's address in the library's file.
    pub fatbin: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Registration {
    #[serde(flatten)]
    pub subject: Subject,
    pub runtime: Name,
    /// The library that holds the stand-in on the host, if it is not the owner.
    pub host_library: Option<Name>,
    pub size: Option<u64>,
}

/// A launch, an image handed to the driver, or any call that failed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Call {
    pub function: Name,
    pub is_launch: bool,
    #[serde(flatten)]
    pub subject: Subject,
    pub caller: Option<Name>,
    pub runtime: Option<Name>,
    /// The runtime that knows the subject.
    pub registered_with: Option<Name>,
    pub error: Option<CallError>,
    /// Whether a diagnostic is about the error, or the call only repeats an earlier one's.
    pub explained: bool,
    /// Whether CUDA made the call, on the way to the result of another.
    pub nested: bool,
    /// How often the same call had the same result. The time and the duration are the first one's.
    pub count: u64,
    pub duration: u64,
    pub gpu: Option<u32>,
    pub driver_log: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CallError {
    pub number: u32,
    pub name: Option<Name>,
}

impl Display for CallError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.name {
            Some(name) => write!(f, "{name} ({})", self.number),
            None => write!(f, "error {}", self.number),
        }
    }
}

/// A kernel's stub found no configuration in its runtime.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Dropped {
    /// The library is the stub's.
    #[serde(flatten)]
    pub subject: Subject,
    pub runtime: Name,
    pub caller: Option<Name>,
    pub caller_runtime: Option<Name>,
    pub count: u64,
}

/// The driver put machine code on a GPU.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Module {
    /// The symbol is that of the kernel whose use caused the load.
    #[serde(flatten)]
    pub subject: Subject,
    /// The machine code's architecture.
    pub arch: Option<String>,
    /// What the driver chose, such as `cubin sm_90` or `PTX compute_80`, out of `images`.
    pub image: Option<String>,
    pub images: Vec<String>,
    pub kernels: u64,
    pub size: u64,
    pub duration: u64,
    /// How long the driver compiled it for, or took to get it from its cache.
    pub jit_duration: Option<u64>,
    pub jit_cached: bool,
}

impl What {
    pub fn subject(&self) -> Option<&Subject> {
        match self {
            What::Kernel(registration) | What::Variable(registration) => {
                Some(&registration.subject)
            }
            What::Call(call) => Some(&call.subject),
            What::Jit { subject, .. } => Some(subject),
            What::DroppedLaunch(dropped) => Some(&dropped.subject),
            What::Module(module) => Some(&module.subject),
            _ => None,
        }
    }

    pub fn duration(&self) -> u64 {
        match self {
            What::Fatbin { duration, .. } | What::Jit { duration, .. } => *duration,
            What::Call(call) => call.duration,
            What::Module(module) => module.duration,
            _ => 0,
        }
    }
}
