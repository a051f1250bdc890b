//! The tools that were found, or why they are missing.

use std::path::{Path, PathBuf};

use warplink_codegen::llvm::Llvm;
use warplink_diagnostic::{Diagnostic, error};
use warplink_target::Version;
use warplink_toolchain::{Cuda, Search, fingerprint};

pub const CUDA_HELP: &str = "set CUDA_HOME, or run `pip install 'cuda-toolkit[nvcc,nvvm]'`; `warplink doctor` shows where Warplink looked";

pub struct LoadedLlvm {
    pub llvm: Llvm,
    pub version: Version,
    pub path: PathBuf,
    pub reason: String,
}

impl LoadedLlvm {
    /// The note that says which library this is, and why.
    pub fn in_use(&self) -> String {
        format!("using {}: {}", self.path.display(), self.reason)
    }
}

/// What tells this build of Warplink from another, in a cache's key.
pub fn own_fingerprint() -> String {
    fingerprint(&std::env::current_exe().unwrap_or_default())
}

/// A part of the toolkit.
pub fn cuda_part<'a>(
    search: &'a Search<Cuda>,
    name: &str,
    part: fn(&Cuda) -> &Option<PathBuf>,
) -> Result<&'a Path, Diagnostic> {
    if let Some(path) = search.found.as_ref().and_then(|cuda| part(cuda).as_deref()) {
        return Ok(path);
    }
    let why = match &search.found {
        Some(cuda) => format!("the toolkit in `{}` has none", cuda.root.display()),
        None => search.reason.clone(),
    };
    Err(error!(MISSING_TOOL, "the CUDA toolkit's {name} is needed, but {why}").help(CUDA_HELP))
}
