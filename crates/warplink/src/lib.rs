//! A linker for CUDA device code.

pub mod check;

pub use warplink_diagnostic::{Code, Diagnostic, Diagnostics, Place, Severity, SourceLine};
pub use warplink_target::{Arch, Target};
