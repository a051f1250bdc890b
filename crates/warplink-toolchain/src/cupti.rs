//! Finding CUPTI, which toolkits and Python environments keep apart from their other libraries.

use std::path::{Path, PathBuf};

use crate::{entries, env, find_cuda, on_path};

const MOST: usize = 6;

/// The copies of `libcupti.so`, that of the chosen toolkit first. Each supports only some drivers.
pub fn find_cuptis() -> Vec<PathBuf> {
    let prefix = |program: PathBuf| Some(program.parent()?.parent()?.to_owned());
    let roots = [
        find_cuda().found.map(|cuda| cuda.root),
        env::CUDA_HOME.path().or(env::CUDA_PATH.path()),
        env::VIRTUAL_ENV.path(),
        env::CONDA_PREFIX.path(),
        std::env::current_exe().ok().and_then(prefix),
        on_path("python3").and_then(prefix),
        env::HOME.path().map(|home| home.join(".local")),
        Some("/usr/local/cuda".into()),
    ];
    let mut found = Vec::new();
    for folder in roots.iter().flatten().flat_map(|root| folders(root)) {
        let real =
            entries(&folder, "libcupti.so").first().and_then(|file| file.canonicalize().ok());
        found.extend(real.filter(|real| !found.contains(real)));
    }
    found.truncate(MOST);
    found
}

/// In NVIDIA's and conda's layouts, beside a wheel of CUDA 12, and in an environment's wheels.
fn folders(root: &Path) -> Vec<PathBuf> {
    let own = ["extras/CUPTI/lib64", "lib64", "lib", "../cuda_cupti/lib"].map(|to| root.join(to));
    let pythons = entries(&root.join("lib"), "python3").into_iter();
    let sites =
        pythons.flat_map(|python| ["site-packages", "dist-packages"].map(|s| python.join(s)));
    let wheels = sites.flat_map(|site| entries(&site.join("nvidia"), "cu"));
    own.into_iter().chain(wheels.map(|wheel| wheel.join("lib"))).collect()
}
