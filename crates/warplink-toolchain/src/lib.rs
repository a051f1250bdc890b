//! Finds one coherent set of tools, with the reason for each choice.

mod cuda;
mod cupti;
mod driver;
pub mod env;
mod host;
mod kit;
mod llvm;
mod msvc;
mod python;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::UNIX_EPOCH;

use serde::{Deserialize, Serialize};

pub use cuda::{Cuda, cuda_at, find_cuda, ptxas_version};
pub use cupti::find_cuptis;
pub use driver::{gpu_fingerprint, installed_driver, installed_gpus};
pub use host::{Family, HostCompiler, HostLimits, clang_candidates, host_candidates};
pub use kit::{Kit, find_nvrtc};
pub use llvm::{OLDEST_LLVM, find_llvm, install_llvm, rustcs_llvm};

/// The outcome of looking for one tool.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Search<T> {
    pub found: Option<T>,
    /// Why the tool was chosen, or what stopped the search.
    pub reason: String,
    /// The places that came earlier, and what was wrong with each.
    pub passed_over: Vec<String>,
}

impl<T> Search<T> {
    fn new() -> Self {
        Search { found: None, reason: "none was found".into(), passed_over: Vec::new() }
    }

    fn end(self, found: Option<T>, reason: impl Into<String>) -> Self {
        Search { found, reason: reason.into(), ..self }
    }
}

/// Changes whenever the file at `path` is replaced. Cheaper than hashing a 200 MB library.
pub fn fingerprint(path: &Path) -> String {
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let Ok(metadata) = path.metadata() else { return format!("{path:?}") };
    let modified = metadata.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    // Package managers give every build one modification time, which leaves the time of the change.
    #[cfg(unix)]
    let modified = {
        use std::os::unix::fs::MetadataExt;
        (modified, metadata.ctime(), metadata.ctime_nsec())
    };
    format!("{path:?} {} {modified:?}", metadata.len())
}

/// The first program called `name` on `PATH`.
pub fn on_path(name: &str) -> Option<PathBuf> {
    env::PATH.paths().into_iter().map(|folder| folder.join(executable(name))).find(|p| p.is_file())
}

/// The file name of a program on this system.
pub fn executable(name: &str) -> String {
    format!("{name}{}", std::env::consts::EXE_SUFFIX)
}

/// The installation that a program belongs to, which is the folder above its own.
pub fn prefix(program: PathBuf) -> Option<PathBuf> {
    Some(program.parent()?.parent()?.to_owned())
}

/// What a program prints on stdout when it is given these arguments and no input.
pub fn ask(program: impl AsRef<Path>, arguments: &[&str]) -> std::io::Result<String> {
    let output = Command::new(program.as_ref()).args(arguments).stdin(Stdio::null()).output()?;
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// The entries of `folder` whose names start with `prefix`, highest version first.
pub fn entries(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let all = folder.read_dir().into_iter().flatten().flatten();
    let named = all.filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
    let mut paths: Vec<PathBuf> = named.map(|entry| entry.path()).collect();
    paths.sort_by_cached_key(|path| (std::cmp::Reverse(numbers(path)), path.clone()));
    paths
}

/// The numbers in a file's name.
pub fn numbers(path: &Path) -> Vec<u32> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok()).collect()
}
