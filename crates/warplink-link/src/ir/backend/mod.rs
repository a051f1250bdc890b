//! The back ends, which turn a unit of IR into PTX. Each has a file, and a line in [`of`].

mod llvm;
mod nvvm;

use serde::{Deserialize, Serialize};
use warplink_cache::KeyBuilder;
use warplink_diagnostic::Diagnostic;
use warplink_formats::summary::Operation;
use warplink_target::{Arch, Version};

use super::split::Dialect;
use crate::input::Source;
use crate::model::{Abilities, Job, LiveSymbol, LoadedLlvm, Options};
use crate::request::{Backend, Emit, LinkRequest};
use crate::resolve::Program;

pub use nvvm::load as load_nvvm;

/// The back end for a request.
pub fn of(request: &LinkRequest) -> &'static Entry {
    match request.backend {
        // Only LLVM shows its optimized IR.
        _ if request.emit == Emit::LlvmIr => &llvm::ENTRY,
        Backend::Llvm => &llvm::ENTRY,
        Backend::Nvvm => &nvvm::ENTRY,
    }
}

/// What is known of a back end before it is loaded, and how to load it.
pub struct Entry {
    pub abilities: Abilities,
    /// Loads the LLVM that is to read the inputs, unless they are to be read as text.
    pub load_reader: fn(&Job, &[Source<'_>]) -> Result<Option<LoadedLlvm>, Diagnostic>,
    pub load: Load,
}

type Load = for<'a> fn(
    &'a Job,
    &'a [Source<'a>],
    Option<&'a LoadedLlvm>,
) -> Result<Box<dyn Generator + 'a>, Diagnostic>;

/// A loaded back end.
pub trait Generator: Sync {
    /// Adds what identifies its tools to the key of a cache entry.
    fn identify(&self, key: KeyBuilder) -> KeyBuilder;
    fn dialect(&self, options: &Options) -> Dialect;
    /// The PTX version that it is to write, or the oldest that it may.
    fn ptx_version(&self, arch: Arch, program: &Program) -> Result<Version, Diagnostic>;
    /// Whether atomics that it writes with no scope were meant for the whole system.
    fn loses_system_scope(&self, task: &Task<'_>) -> bool;
    /// Everything beside the unit's text and the tools that affects the result.
    fn settings(&self, task: &Task<'_>) -> String;
    fn generate(&self, task: &Task<'_>) -> Result<Generated, Failure>;
}

/// One unit, for one architecture.
pub struct Task<'t> {
    pub options: &'t Options,
    pub program: &'t Program,
    pub symbols: &'t [LiveSymbol],
    pub arch: Arch,
    pub ptx: Version,
    /// What `--save-temps` calls the unit.
    pub label: String,
    pub text: String,
    /// The shims that the unit holds for operations that optimization brings in.
    pub late: Vec<String>,
}

/// What became of a unit. This is what the cache holds.
#[derive(Serialize, Deserialize)]
pub enum Generated {
    Code(#[serde(with = "serde_bytes")] Vec<u8>, Option<Diagnostic>),
    /// Optimization brought in these operations, whose shims the unit did not hold.
    Needs(Vec<Operation>),
}

/// Why a unit could not be compiled.
pub enum Failure {
    /// The back end's own words. Which function it objects to is yet to be found.
    Backend(String),
    Explained(Diagnostic),
}

impl From<String> for Failure {
    fn from(words: String) -> Self {
        Failure::Backend(words)
    }
}
