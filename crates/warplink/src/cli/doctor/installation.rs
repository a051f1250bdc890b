//! The release of each part of a CUDA installation, and the machine that it is to serve.

use std::path::{Path, PathBuf};

use warplink::Diagnostic;
use warplink::check::{Driver, Gpu};
use warplink_check::observed::{self, map, nvrtc_builtins};
use warplink_target::Version;
use warplink_toolchain::{
    Cuda, HostCompiler, Kit, ask, entries, find_nvrtc, installed_driver, ptxas_version,
};

/// A part that was found, and the CUDA release that it comes from.
#[derive(Clone)]
pub struct Part {
    pub name: &'static str,
    pub path: PathBuf,
    pub release: Option<Version>,
}

/// The library that NVRTC opens by name when it first compiles.
pub struct Builtins {
    pub name: String,
    /// `None` if it is not beside NVRTC.
    pub path: Option<PathBuf>,
}

pub struct Installation {
    pub kit: Option<Kit>,
    pub parts: Vec<Part>,
    pub builtins: Option<Builtins>,
    pub driver: Option<Driver>,
    /// The `libcuda` that a program would load, and what is wrong with that.
    pub driver_library: Option<(PathBuf, Option<Diagnostic>)>,
    pub gpus: Vec<Gpu>,
    /// The host compiler that a build would use, or why the toolkit accepts none.
    pub compiler: Result<HostCompiler, Diagnostic>,
    /// The C library whose headers that compiler reads.
    pub glibc: Option<Version>,
}

/// NVIDIA's compiler libraries hold the banner that they write into their output.
fn library_release(path: &Path) -> Option<Version> {
    const BANNER: &[u8] = b"Cuda compilation tools, release ";
    let bytes = map(path).ok()?;
    memchr::memmem::find_iter(&bytes, BANNER).find_map(|at| {
        let number = bytes[at + BANNER.len()..].split(|byte| *byte == b',').next()?;
        str::from_utf8(number).ok()?.parse().ok()
    })
}

fn macro_value(text: &str, name: &str) -> Option<u32> {
    text.lines().find_map(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
        ["#define", own, value, ..] if own == name => value.parse().ok(),
        _ => None,
    })
}

fn header_release(include: &Path) -> Option<Version> {
    let macros = [("cuda_runtime_api.h", "CUDART_VERSION"), ("cuda.h", "CUDA_VERSION")];
    let number = macros.into_iter().find_map(|(header, name)| {
        macro_value(&String::from_utf8_lossy(&map(&include.join(header)).ok()?), name)
    })?;
    Some(Version::new(number / 1000, number % 1000 / 10))
}

fn find_nvjitlink(kit: &Kit) -> Option<PathBuf> {
    // Before CUDA 13 it has a wheel of its own, and on Windows it lies with the programs.
    let others = ["../nvjitlink/lib", "../nvjitlink/bin", "bin", "bin/x64", "bin/x86_64"];
    let folders = kit.library_folders.iter().cloned().chain(others.map(|one| kit.root.join(one)));
    let start = if cfg!(windows) { "nvJitLink" } else { "libnvJitLink.so" };
    let mut files = folders.flat_map(|folder| entries(&folder, start));
    files.find(|file| !cfg!(windows) || file.extension().is_some_and(|end| end == "dll"))
}

/// conda's compilers bring a C library of their own, so the compiler is asked and not the system.
fn glibc_of(compiler: &HostCompiler) -> Option<Version> {
    let arguments = ["-E", "-dM", "-include", "features.h", "-x", "c++", "-"];
    let macros = ask(&compiler.program, &arguments).ok()?;
    Some(Version::new(macro_value(&macros, "__GLIBC__")?, macro_value(&macros, "__GLIBC_MINOR__")?))
}

impl Installation {
    /// With no `driver`, this machine's counts.
    pub fn survey(
        cuda: Option<&Cuda>,
        compiler: Result<HostCompiler, Diagnostic>,
        gpus: Vec<Gpu>,
        driver: Option<Driver>,
    ) -> Installation {
        let kit = cuda.map(Kit::of);
        let nvrtc = find_nvrtc(kit.as_ref()).found;
        let part = |name, path: Option<PathBuf>, release: fn(&Path) -> Option<Version>| {
            path.map(|path| Part { name, release: release(&path), path })
        };
        let parts = [
            part("headers", kit.as_ref().and_then(|kit| kit.include.clone()), header_release),
            part("nvcc", kit.as_ref().and_then(|kit| kit.nvcc.clone()), ptxas_version),
            part("libNVVM", cuda.and_then(|cuda| cuda.libnvvm.clone()), library_release),
            part("ptxas", cuda.and_then(|cuda| cuda.ptxas.clone()), ptxas_version),
            part("nvlink", cuda.and_then(|cuda| cuda.nvlink.clone()), ptxas_version),
            part("nvJitLink", kit.as_ref().and_then(find_nvjitlink), library_release),
            part("NVRTC", nvrtc.clone(), library_release),
        ];
        let builtins = nvrtc.and_then(|nvrtc| {
            let name = nvrtc_builtins(&map(&nvrtc).ok()?)?.to_owned();
            let path = Some(nvrtc.with_file_name(&name)).filter(|path| path.is_file());
            Some(Builtins { name, path })
        });
        Installation {
            kit,
            parts: parts.into_iter().flatten().collect(),
            builtins,
            driver: driver.or_else(|| installed_driver().ok().map(Driver::for_cuda)),
            driver_library: observed::driver_library(),
            gpus,
            glibc: if cfg!(windows) { None } else { compiler.as_ref().ok().and_then(glibc_of) },
            compiler,
        }
    }

    pub fn part(&self, name: &str) -> Option<&Part> {
        self.parts.iter().find(|part| part.name == name)
    }

    /// A part, if its release is known.
    pub fn dated(&self, name: &str) -> Option<(&Part, Version)> {
        self.part(name).and_then(|part| Some((part, part.release?)))
    }
}
