//! Finding a CUDA toolkit. All its parts come from one root, so that their versions agree.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use warplink_target::Version;

use crate::{Search, ask, entries, env, executable, on_path, prefix, python};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cuda {
    pub root: PathBuf,
    pub ptxas: Option<PathBuf>,
    pub nvlink: Option<PathBuf>,
    pub libnvvm: Option<PathBuf>,
    pub libdevice: Option<PathBuf>,
}

impl Cuda {
    /// The toolkit at `root`, in NVIDIA's, pip's, conda's or Debian's layout.
    fn at(root: &Path) -> Option<Cuda> {
        let find = |folders: &[&str], prefix: &str, wanted: &dyn Fn(&str) -> bool| {
            let files = folders.iter().flat_map(|folder| entries(&root.join(folder), prefix));
            let named =
                |file: &PathBuf| wanted(&file.file_name().unwrap_or_default().to_string_lossy());
            files.filter(named).find(|file| file.is_file())
        };
        let program = |name: &str| {
            let folders = ["bin", "Library/bin", "lib/nvidia-cuda-toolkit/bin"];
            let files = folders.map(|bin| root.join(bin).join(executable(name)));
            files.into_iter().find(|file| file.is_file())
        };
        let multiarch = format!("lib/{}-linux-gnu", std::env::consts::ARCH);
        let dll_folders =
            ["nvvm/bin/x64", "nvvm/bin", "bin/x86_64", "Library/nvvm/bin/x64", "Library/nvvm/bin"];
        let libdevice_folders =
            ["nvvm/libdevice", "Library/nvvm/libdevice", "lib/nvidia-cuda-toolkit/libdevice"];
        let cuda = Cuda {
            root: root.to_owned(),
            ptxas: program("ptxas"),
            nvlink: real_nvlink(program("nvlink"), program("ptxas")),
            libnvvm: if cfg!(windows) {
                find(&dll_folders, "nvvm64", &|name| name.ends_with(".dll"))
            } else {
                find(&["nvvm/lib64", "lib", &multiarch], "libnvvm.so", &|_| true)
            },
            libdevice: find(&libdevice_folders, "libdevice.", &|name| name.ends_with(".bc")),
        };
        (cuda.ptxas.is_some() || cuda.libdevice.is_some()).then_some(cuda)
    }

    /// Where its libraries may be.
    pub fn library_folders(&self) -> Vec<PathBuf> {
        crate::kit::library_folders(&self.root)
    }

    /// The toolkit at `root`, or in the wheels of the Python environment there.
    fn under(root: &Path) -> Option<Cuda> {
        Cuda::at(root).or_else(|| python::wheels(root.into()).find_map(|root| Cuda::at(&root)))
    }
}

/// In a toolkit of links whose nvlink is Warplink, NVIDIA's is beside the real ptxas.
fn real_nvlink(nvlink: Option<PathBuf>, ptxas: Option<PathBuf>) -> Option<PathBuf> {
    let size = |path: &Path| path.metadata().ok().map(|file| file.len());
    let own = std::env::current_exe().ok().and_then(|path| size(&path));
    let beside = ptxas
        .and_then(|ptxas| Some(ptxas.canonicalize().ok()?.with_file_name(executable("nvlink"))));
    // By size, so that a copy of Warplink is known too.
    let mut candidates = [env::WARPLINK_NVLINK.path(), beside, nvlink].into_iter().flatten();
    candidates.find(|path| size(path).is_some() && size(path) != own)
}

/// The toolkit in a folder that `chooser` names.
pub fn cuda_at(root: &Path, chooser: &str) -> Search<Cuda> {
    match Cuda::under(root) {
        Some(cuda) => Search::new().end(Some(cuda), format!("{chooser} names it")),
        None => Search::new()
            .end(None, format!("{chooser} is `{}`, which holds no toolkit", root.display())),
    }
}

/// Looks at `CUDA_HOME` and `CUDA_PATH`, the active environment, `PATH`, and the usual folders.
pub fn find_cuda() -> Search<Cuda> {
    let mut search = Search::new();
    for variable in [env::CUDA_HOME, env::CUDA_PATH] {
        if let Some(root) = variable.path() {
            return cuda_at(&root, variable.0);
        }
    }

    let real_prefix = |name: &str| prefix(on_path(name)?.canonicalize().ok()?);
    let programs = [
        (real_prefix("nvcc"), "the home of the nvcc on PATH"),
        (real_prefix("ptxas"), "the home of the ptxas on PATH"),
    ];
    let mut candidates = python::environments().to_vec();
    candidates.splice(2..2, programs);
    let mut usual = vec![PathBuf::from("/usr/local/cuda")];
    usual.extend(entries(Path::new("/usr/local"), "cuda-"));
    usual.extend(["/opt/cuda", "/usr", "/usr/local"].map(PathBuf::from));
    candidates.extend(usual.into_iter().map(|root| (Some(root), "a usual place")));
    for (root, what) in candidates {
        let Some(root) = root else { continue };
        match Cuda::under(&root) {
            Some(cuda) => return search.end(Some(cuda), format!("it is in {what}")),
            None => search.passed_over.push(format!("{} ({what}): no toolkit", root.display())),
        }
    }
    search
}

/// The CUDA release of a ptxas or an nvlink.
pub fn ptxas_version(ptxas: &Path) -> Option<Version> {
    ask(ptxas, &["--version"]).ok()?.split_once("release ")?.1.split(',').next()?.parse().ok()
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn finds_every_part_in_each_layout() {
        let multiarch = format!("lib/{}-linux-gnu/libnvvm.so.4", std::env::consts::ARCH);
        let layouts = [
            ("", "nvvm/lib64/libnvvm.so", "nvvm/libdevice"),
            ("lib/python3.12/site-packages/nvidia/cu13/", "lib/libnvvm.so.4", "nvvm/libdevice"),
            ("nvidia/cuda_nvcc/", "nvvm/lib64/libnvvm.so", "nvvm/libdevice"),
            ("", &multiarch, "lib/nvidia-cuda-toolkit/libdevice"),
        ];
        for (inner, libnvvm, libdevice) in layouts {
            let top = tempfile::tempdir().unwrap();
            let root = top.path().join(inner);
            let files = ["bin/ptxas", libnvvm, &format!("{libdevice}/libdevice.10.bc")]
                .map(|f| root.join(f));
            for file in &files {
                std::fs::create_dir_all(file.parent().unwrap()).unwrap();
                std::fs::write(file, "").unwrap();
            }
            let cuda = Cuda::under(top.path()).unwrap();
            assert_eq!([cuda.ptxas, cuda.libnvvm, cuda.libdevice], files.map(Some));
        }
    }
}
