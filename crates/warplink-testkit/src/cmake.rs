//! Building a CMake project with the pinned CMake and nvcc.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use crate::Tool;

fn cmake() -> Command {
    let mut cmake = Command::new(Tool::Cmake.home().join("cmake/data/bin/cmake"));
    // nvcc does not find the libraries of pip's layout by itself.
    cmake.env("LIBRARY_PATH", Tool::Cuda13.home().join("lib"));
    cmake
}

pub fn configure(source: &Path, build: &Path, warplink: &Path) -> Command {
    let define = |name: &str, path: &Path| {
        OsString::from_iter([format!("-D{name}=").into(), OsString::from(path)])
    };
    let mut cmake = cmake();
    cmake
        .args(["-GNinja", "-DCMAKE_CUDA_ARCHITECTURES=80-real;90", "-S"])
        .arg(source)
        .arg("-B")
        .arg(build);
    cmake.arg(define("CMAKE_MAKE_PROGRAM", &Tool::Cmake.home().join("bin/ninja")));
    cmake.arg(define("CMAKE_CUDA_COMPILER", &Tool::Cuda13.home().join("bin/nvcc")));
    cmake.arg(define("WARPLINK_EXECUTABLE", warplink));
    cmake
}

pub fn build(folder: &Path) -> Command {
    let mut cmake = cmake();
    cmake.arg("--build").arg(folder).arg("--verbose");
    cmake
}

/// Fills `folder` with links to the pinned toolkit. nvcc's own link-time optimization needs libNVVM
/// where NVIDIA's installer puts it, and pip's layout has it elsewhere.
#[cfg(unix)]
pub fn link_toolkit(folder: &Path) -> std::io::Result<()> {
    use std::os::unix::fs::symlink;
    let home = Tool::Cuda13.home();
    std::fs::create_dir_all(folder.join("nvvm/lib64"))?;
    std::fs::create_dir(folder.join("bin"))?;
    for entry in home.join("bin").read_dir()? {
        let name = Path::new("bin").join(entry?.file_name());
        symlink(home.join(&name), folder.join(&name))?;
    }
    for name in ["include", "lib", "nvvm/bin", "nvvm/libdevice"] {
        symlink(home.join(name), folder.join(name))?;
    }
    symlink(home.join("lib/libnvvm.so.4"), folder.join("nvvm/lib64/libnvvm.so"))
}
