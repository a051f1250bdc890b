//! Finding CUPTI, which toolkits and Python environments keep apart from their other libraries.

use std::path::PathBuf;

use crate::{entries, env, find_cuda, python};

const MOST: usize = 6;

/// The copies of `libcupti.so`, that of the chosen toolkit first. Each supports only some drivers.
pub fn find_cuptis() -> Vec<PathBuf> {
    let toolkits =
        [find_cuda().found.map(|cuda| cuda.root), env::CUDA_HOME.path().or(env::CUDA_PATH.path())];
    let environments = python::environments().map(|(root, _)| root);
    let roots = toolkits.into_iter().chain(environments).chain([Some("/usr/local/cuda".into())]);
    let mut found = Vec::new();
    for folder in roots.flatten().flat_map(folders) {
        let real =
            entries(&folder, "libcupti.so").first().and_then(|file| file.canonicalize().ok());
        found.extend(real.filter(|real| !found.contains(real)));
    }
    found.truncate(MOST);
    found
}

/// In NVIDIA's and conda's layouts, beside a wheel of CUDA 12, and in an environment's wheels.
fn folders(root: PathBuf) -> impl Iterator<Item = PathBuf> {
    let own = ["extras/CUPTI/lib64", "lib64", "lib", "../cuda_cupti/lib"].map(|to| root.join(to));
    own.into_iter().chain(python::wheels(root).map(|wheel| wheel.join("lib")))
}
