//! CUDA architectures and PTX versions: tables, each with its source.

mod arch;
mod driver;
mod gpu;
mod version;

pub use arch::{Arch, ArchSuffix, ParseError, Target};
pub use driver::Driver;
pub use gpu::Gpu;
pub use version::Version;
