//! The parts of a CUDA toolkit that compiling C++ needs.

use std::path::{Path, PathBuf};

use crate::{Cuda, HostLimits, Search, entries, env, executable, python};

/// Headers, libraries and nvcc, in NVIDIA's, pip's, conda's or Debian's layout.
#[derive(Clone, Debug)]
pub struct Kit {
    pub root: PathBuf,
    pub nvcc: Option<PathBuf>,
    /// The folder of `cuda_runtime.h`.
    pub include: Option<PathBuf>,
    /// Those that exist.
    pub library_folders: Vec<PathBuf>,
}

pub(crate) fn library_folders(root: &Path) -> Vec<PathBuf> {
    let target = format!("targets/{}/lib", linux_target());
    let multiarch = format!("lib/{}-linux-gnu", std::env::consts::ARCH);
    let folders =
        ["lib/x64", "Library/lib/x64", "Library/lib", &target, "lib64", &multiarch, "lib"];
    folders.iter().map(|folder| join(root, folder)).filter(|folder| folder.is_dir()).collect()
}

fn linux_target() -> &'static str {
    if cfg!(target_arch = "aarch64") { "sbsa-linux" } else { "x86_64-linux" }
}

/// Joins with the system's own separator, since these paths go on command lines.
fn join(root: &Path, relative: &str) -> PathBuf {
    relative.split('/').fold(root.to_owned(), |path, part| path.join(part))
}

impl Kit {
    pub fn of(cuda: &Cuda) -> Kit {
        let root = std::path::absolute(&cuda.root).unwrap_or_else(|_| cuda.root.clone());
        // Before CUDA 13, each wheel has a folder of its own.
        let runtime =
            root.ends_with("nvidia/cuda_nvcc").then(|| root.with_file_name("cuda_runtime"));
        let roots = || [&root].into_iter().chain(&runtime);
        let target = format!("targets/{}/include", linux_target());
        let includes = [&target, "include", "Library/include"];
        let nvcc = ["bin", "Library/bin"].map(|bin| join(&root, bin).join(executable("nvcc")));
        Kit {
            nvcc: nvcc.into_iter().find(|file| file.is_file()),
            include: roots()
                .flat_map(|root| includes.map(|folder| join(root, folder)))
                .find(|folder| folder.join("cuda_runtime.h").is_file()),
            library_folders: roots().flat_map(|root| library_folders(root)).collect(),
            root: root.clone(),
        }
    }

    /// The folders of headers that nvcc would add. `/usr/include` must keep its own place in the order.
    pub fn header_folders(&self) -> Vec<PathBuf> {
        let folders = self.include.iter().flat_map(|folder| [folder.clone(), folder.join("cccl")]);
        folders.filter(|folder| folder.is_dir() && folder.as_os_str() != "/usr/include").collect()
    }

    /// The host compilers that nvcc accepts.
    pub fn limits(&self) -> HostLimits {
        let header = self.include.as_ref().map(|folder| folder.join("crt/host_config.h"));
        let text = header.and_then(|header| std::fs::read(header).ok()).unwrap_or_default();
        HostLimits::read(&String::from_utf8_lossy(&text))
    }

    /// The programs that nvcc runs, and the files that steer them.
    pub fn nvcc_parts(&self) -> Vec<PathBuf> {
        let Some(bin) = self.nvcc.as_ref().and_then(|nvcc| nvcc.parent()) else {
            return Vec::new();
        };
        let programs = ["nvcc", "cudafe++", "ptxas", "fatbinary", "../nvvm/bin/cicc"];
        let files = ["nvcc.profile", "../nvvm/libdevice/libdevice.10.bc"].map(String::from);
        programs.map(executable).iter().chain(&files).map(|name| join(bin, name)).collect()
    }
}

fn nvrtc_in(folder: &Path) -> Option<PathBuf> {
    let files = entries(folder, if cfg!(windows) { "nvrtc64_" } else { "libnvrtc.so" });
    files.into_iter().find(|file| !file.to_string_lossy().ends_with(".alt.dll") && file.is_file())
}

/// NVRTC in a toolkit at `root`, or in a wheel's folder.
fn nvrtc_under(root: &Path) -> Option<PathBuf> {
    let dlls = ["bin/x64", "bin/x86_64", "bin", "Library/bin/x64", "Library/bin"];
    let folders = library_folders(root).into_iter().chain(dlls.map(|folder| join(root, folder)));
    folders.chain([root.to_owned()]).find_map(|folder| nvrtc_in(&folder))
}

/// Looks at `WARPLINK_NVRTC`, the toolkit, and the wheels of Python environments: PyTorch brings
/// NVRTC and nothing else of a toolkit.
pub fn find_nvrtc(kit: Option<&Kit>) -> Search<PathBuf> {
    let search = Search::new();
    if let Some(path) = env::WARPLINK_NVRTC.path() {
        return match Some(path.clone()).filter(|path| path.is_file()).or(nvrtc_under(&path)) {
            Some(library) => search.end(Some(library), "WARPLINK_NVRTC names it"),
            None => {
                search.end(None, format!("WARPLINK_NVRTC is `{}`, which has none", path.display()))
            }
        };
    }
    let roots =
        kit.iter().flat_map(|kit| [kit.root.clone(), kit.root.with_file_name("cuda_nvrtc")]);
    let named = [env::CUDA_HOME, env::CUDA_PATH].into_iter().filter_map(env::Variable::path);
    if let Some(library) = roots.chain(named).find_map(|root| nvrtc_under(&root)) {
        return search.end(Some(library), "it is in the toolkit");
    }
    // Debian's own Python installs below `/usr/local`.
    let environments = python::environments().into_iter().filter_map(|(root, _)| root);
    let mut wheels = environments.chain(["/usr/local".into()]).flat_map(python::wheels);
    match wheels.find_map(|root| nvrtc_under(&root)) {
        Some(library) => search.end(Some(library), "it is in a Python environment"),
        None => search,
    }
}
