//! Inspects, checks and repairs built CUDA binaries. Nothing here runs or loads what it reads, or
//! needs a toolkit or a GPU.

mod baseline;
mod check;
mod finding;
mod gpus;
mod hazards;
mod input;
mod inspect;
mod inventory;
mod loader;
pub mod observed;
mod python;
mod resolve;
mod rewrite;
mod size;
mod symbols;
mod unchecked;
mod variants;
mod vendor;

pub use baseline::Baseline;
pub use check::{CheckOptions, CheckReport, Support, check};
pub use gpus::{Coverage, CudaError, Doubt, Failure, FileCoverage, Jit, KernelVerdicts, Verdict};
pub use input::Format;
pub use inspect::{Image, InspectOptions, Inspection, Kernel, Total, inspect};
pub use loader::Load;
pub use rewrite::{Change, Isolation, ShrinkOptions, Shrunk, ShrunkFile, isolate, shrink};
pub use size::{Breakdown, Growth, Part, Saving, SavingKind, Sizes, size};
pub use symbols::SymbolClass;
pub use unchecked::Unchecked;
pub use warplink_formats::fatbin::{Compression, Kind as ImageKind};
pub use warplink_formats::host::Role;
pub use warplink_formats::launch::Parameter;
pub use warplink_target::{Driver, Gpu};
