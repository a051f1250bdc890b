//! The Python environments that may hold NVIDIA's wheels.

use std::path::PathBuf;

use crate::{entries, env, on_path, prefix};

/// The root of each, where there is one, and what it is. The first two are the active ones.
pub fn environments() -> [(Option<PathBuf>, &'static str); 5] {
    let own = std::env::current_exe().ok();
    [
        (env::VIRTUAL_ENV.path(), "the active Python environment"),
        (env::CONDA_PREFIX.path(), "the active conda environment"),
        (own.and_then(prefix), "the environment that Warplink is installed in"),
        (on_path("python3").and_then(prefix), "the home of the python3 on PATH"),
        (env::HOME.path().map(|home| home.join(".local")), "pip's folder for the user"),
    ]
}

/// The folders of NVIDIA's wheels in an environment, or in its `site-packages`: `nvidia/cu13` for
/// CUDA 13, and such as `nvidia/cuda_nvcc` for 12.
pub fn wheels(root: PathBuf) -> impl Iterator<Item = PathBuf> {
    let pythons = entries(&root.join("lib"), "python3").into_iter().chain([root.join("Lib")]);
    let sites = pythons.flat_map(|own| ["site-packages", "dist-packages"].map(|s| own.join(s)));
    [root].into_iter().chain(sites).flat_map(|site| entries(&site.join("nvidia"), "cu"))
}
