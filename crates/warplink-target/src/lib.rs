//! CUDA architectures and PTX versions: tables, each with its source.

mod arch;
mod version;

pub use arch::{Arch, ArchSuffix, ParseError, Target};
pub use version::Version;
