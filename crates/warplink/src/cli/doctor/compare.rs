//! What each difference between the parts of an installation will break, and how to cure it.

use warplink::check::{Driver, Gpu};
use warplink::{Diagnostic, Severity};
use warplink_check::observed::map;
use warplink_diagnostic::{Place, codes, warning};
use warplink_target::Version;

use super::installation::{Installation, Part};

/// A part that writes something, the part that reads it, and what happens if the reader is older.
const READERS: &[(&str, &str, &str)] = &[
    ("nvcc", "ptxas", "every compilation to a cubin stops with \"Unsupported .version\""),
    ("libNVVM", "ptxas", "its PTX, and nvcc's, is refused with \"Unsupported .version\""),
    ("ptxas", "nvlink", "device links stop with \"Input file ... newer than toolkit\""),
    ("libNVVM", "nvJitLink", "links of its PTX or LTO-IR at run time, as in Numba, fail"),
    ("NVRTC", "nvJitLink", "links of its PTX or LTO-IR at run time, as in CuPy, fail"),
];
/// Functions that glibc declares `noexcept` from some version on, which clashes with a toolkit
/// that declares them plainly.
const NEW_IN_GLIBC: &[(&str, Version)] =
    &[("rsqrt", Version::new(2, 42)), ("cospi", Version::new(2, 41))];

fn place(part: &Part, release: Version) -> Place {
    Place::file(&part.path).label(format!("{} {release}", part.name))
}

fn mismatch(message: String) -> Diagnostic {
    Diagnostic::warning(codes::MISMATCHED_TOOLS, message)
}

impl Installation {
    /// Every fault, as a warning: most jobs need only some of the parts.
    pub fn mismatches(&self) -> Vec<Diagnostic> {
        let mut found = Vec::from_iter(self.headers());
        found.extend(READERS.iter().filter_map(|pair| self.older_reader(*pair)));
        found.extend(self.absent_builtins());
        found.extend(self.driver_library.iter().filter_map(|(_, fault)| fault.clone()));
        found.extend(self.older_driver());
        found.extend(self.gpus.iter().flat_map(|gpu| self.unsupported(*gpu)));
        found.extend(self.host_compiler());
        found.extend(self.newer_glibc());
        found.iter_mut().for_each(|one| one.severity = Severity::Warning);
        found
    }

    /// The compiler that stands for the toolkit.
    fn toolkit(&self) -> Option<(&Part, Version)> {
        ["nvcc", "ptxas", "NVRTC"].into_iter().find_map(|name| self.dated(name))
    }

    /// The command that installs a release, such as `13.0` or `12`, in the way that `like` was.
    fn install(&self, like: &Part, release: &str) -> String {
        let is_conda = like.path.ancestors().any(|folder| folder.join("conda-meta").is_dir());
        // NVIDIA's wheels install below `nvidia`, and hold a whole nvcc only from CUDA 13 on.
        let is_pip = like.path.iter().any(|part| part == "nvidia");
        let needs_nvcc = self.part("nvcc").is_some() && release < "13";
        if is_pip && !needs_nvcc {
            let extras =
                if release < "13" { "nvcc,cudart,cccl" } else { "nvcc,nvvm,crt,cudart,cccl" };
            format!(
                "run `pip install 'cuda-toolkit[{extras},nvrtc]=={release}.*' 'nvidia-nvjitlink{}=={release}.*'`",
                if release < "13" { "-cu12" } else { "" }
            )
        } else if is_conda {
            format!("run `conda install -c conda-forge cuda-toolkit cuda-version={release}`")
        } else {
            format!(
                "install CUDA {release} whole, as with `conda create -n cuda -c conda-forge cuda-toolkit cuda-version={release}`, and set CUDA_HOME to it"
            )
        }
    }

    /// The command that brings all parts to one release: the newest of them, unless the driver or a
    /// GPU rules that out.
    fn unify(&self, like: &Part) -> String {
        let releases = || self.parts.iter().filter_map(|part| part.release);
        let is_usable = |release: &Version| {
            self.driver.is_none_or(|driver| Driver::for_cuda(*release) <= driver)
                && self.serves_every_gpu(*release)
        };
        let release = releases().filter(is_usable).max().or(releases().min());
        self.install(like, &release.map(|release| release.to_string()).unwrap_or_default())
    }

    fn serves_every_gpu(&self, release: Version) -> bool {
        self.gpus.iter().all(|gpu| gpu.last_toolkit().is_none_or(|last| release.major <= last))
    }

    fn headers(&self) -> Option<Diagnostic> {
        let (headers, own) = self.dated("headers")?;
        let (compiler, theirs) = self.dated("nvcc").or(self.dated("NVRTC"))?;
        // NVRTC is often given the headers of another minor release, and takes them.
        if own == theirs || (compiler.name == "NVRTC" && own.major == theirs.major) {
            return None;
        }
        let name = compiler.name;
        let diagnostic = mismatch(format!("the headers are from CUDA {own}, which differs from {name} {theirs}"))
            .at(place(headers, own))
            .at(place(compiler, theirs))
            .note("code that includes Thrust, CUB or libcu++ stops with \"CUDA compiler and CUDA toolkit headers are incompatible\", and generated launch code may not compile");
        Some(diagnostic.help(self.unify(compiler)))
    }

    fn older_reader(&self, (writer, reader, breaks): (&str, &str, &str)) -> Option<Diagnostic> {
        let ((writer, written), (reader, read)) = (self.dated(writer)?, self.dated(reader)?);
        // nvJitLink reads LTO-IR of its own major version only.
        let is_other_major = reader.name == "nvJitLink" && read.major != written.major;
        if read >= written && !is_other_major {
            return None;
        }
        let relation = if read < written { "older than" } else { "of a newer major version than" };
        let message = format!("{} {read} is {relation} {} {written}", reader.name, writer.name);
        let diagnostic = mismatch(message).at(place(reader, read)).at(place(writer, written));
        Some(diagnostic.note(breaks).help(self.unify(reader)))
    }

    fn absent_builtins(&self) -> Option<Diagnostic> {
        let builtins = self.builtins.as_ref().filter(|builtins| builtins.path.is_none())?;
        let (nvrtc, name) = (self.part("NVRTC")?, &builtins.name);
        let mut diagnostic = warning!(MISSING_LIBRARY, "NVRTC's `{name}` is not beside it")
        .at(Place::file(&nvrtc.path))
        .note(format!(
            "unless the library path has it, every compilation stops with \"failed to open {name}\""
        ));
        for file in nvrtc.path.parent()?.read_dir().into_iter().flatten().flatten() {
            let other = file.file_name().to_string_lossy().into_owned();
            if other.contains("nvrtc-builtins") && !other.contains(".alt") {
                diagnostic = diagnostic.at(Place::file(file.path()).label("for another release"));
            }
        }
        let help = nvrtc.release.map_or("install NVRTC again".into(), |release| {
            self.install(nvrtc, &release.to_string())
        });
        Some(diagnostic.help(help.replace("pip install", "pip install --force-reinstall")))
    }

    fn older_driver(&self) -> Option<Diagnostic> {
        let (driver, supported) = (self.driver?, self.driver?.cuda()?);
        let compilers =
            ["NVRTC", "libNVVM", "nvcc", "ptxas"].into_iter().filter_map(|name| self.dated(name));
        let (part, release) = compilers.max_by_key(|(_, release)| *release)?;
        let needed = Driver::for_cuda(release);
        if needed <= driver {
            return None;
        }
        let breaks = if supported.major < release.major {
            "what it builds does not start: cudaErrorInsufficientDriver (35)"
        } else {
            "its cubins run, but its PTX does not load: cudaErrorUnsupportedPtxVersion (222)"
        };
        let older = self.install(part, &supported.to_string());
        let can_update =
            self.gpus.iter().all(|gpu| gpu.last_driver().is_none_or(|last| needed <= last))
                && self.serves_every_gpu(release);
        let help =
            if can_update { format!("update the driver to {needed}, or {older}") } else { older };
        let diagnostic =
            warning!(DRIVER_TOO_OLD, "driver {driver} is older than {} {release}", part.name);
        Some(diagnostic.at(place(part, release)).note(breaks).help(help))
    }

    fn unsupported(&self, gpu: Gpu) -> Vec<Diagnostic> {
        let mut found = Vec::new();
        let first = gpu.first_driver();
        if let Some(driver) = self.driver {
            let cure = match (first, gpu.last_driver()) {
                (Some(first), _) if driver < first => {
                    Some(format!("update the driver to {first} or later"))
                }
                (_, Some(last)) if driver > last => {
                    Some(format!("install driver {last}, the last for {gpu}"))
                }
                _ => None,
            };
            let message = format!("driver {driver} does not support {gpu}");
            found
                .extend(cure.map(|cure| mismatch(message).note("CUDA finds no device").help(cure)));
        }
        let is_dropped =
            |release: Version| gpu.last_toolkit().is_some_and(|last| release.major > last);
        let is_too_new =
            |release: Version| first.and_then(Driver::cuda).is_some_and(|first| release < first);
        let compilers = self.toolkit().into_iter().chain(self.dated("NVRTC"));
        let mut unfit =
            compilers.filter(|(_, release)| is_dropped(*release) || is_too_new(*release));
        if let Some((part, release)) = unfit.next() {
            let (relation, breaks, wanted) = match gpu.last_toolkit() {
                Some(last) if is_dropped(release) => {
                    // A driver runs no newer minor release's PTX than its own.
                    let own = self.driver.and_then(Driver::cuda).filter(|own| own.major == last);
                    (
                        "no longer compiles",
                        "code for a newer architecture cannot run on this GPU",
                        own.map_or(last.to_string(), |own| own.to_string()),
                    )
                }
                _ => (
                    "is too old to compile",
                    "only PTX for an older architecture runs on this GPU, once the driver has compiled it",
                    first.and_then(Driver::cuda).map(|first| first.to_string()).unwrap_or_default(),
                ),
            };
            let diagnostic = warning!(UNSUPPORTED_ARCH, "CUDA {release} {relation} for {gpu}");
            let help = format!("use CUDA {wanted}: {}", self.install(part, &wanted));
            found.push(diagnostic.at(place(part, release)).note(breaks).help(help));
        }
        found
    }

    fn host_compiler(&self) -> Option<Diagnostic> {
        let refusal = self.compiler.as_ref().err();
        let refusal = refusal.filter(|one| one.code == codes::UNSUPPORTED_HOST_COMPILER)?;
        let mut diagnostic =
            refusal.clone().note("nvcc stops with \"unsupported GNU version\" or the like");
        let newest = *self.kit.as_ref()?.limits().of(warplink_toolchain::Family::Gcc).end();
        if !cfg!(windows) && newest < u32::MAX {
            diagnostic.help = vec![format!(
                "run `apt install g++-{newest}` or `conda install -c conda-forge gxx={newest}`, and set NVCC_CCBIN to that compiler"
            )];
        }
        Some(diagnostic)
    }

    fn newer_glibc(&self) -> Option<Diagnostic> {
        let header = self.kit.as_ref()?.include.as_ref()?.join("crt/math_functions.h");
        let (bytes, glibc) = (map(&header).ok()?, self.glibc?);
        let text = String::from_utf8_lossy(&bytes);
        let clashes = |(function, since): &&(&str, Version)| {
            let plain = format!(" {function}(double x);");
            let declares =
                |line: &str| line.starts_with("extern") && line.trim_end().ends_with(&plain);
            glibc >= *since && text.lines().any(declares)
        };
        let (function, since) = NEW_IN_GLIBC.iter().find(clashes)?;
        let older = "run `conda install -c conda-forge gxx sysroot_linux-64=2.28`, and set NVCC_CCBIN to that compiler";
        let can_upgrade = self.gpus.iter().all(|gpu| gpu.last_toolkit().is_none());
        let diagnostic = mismatch(format!("glibc {glibc} is newer than this toolkit's headers allow"))
            .at(Place::file(&header))
            .note(format!("glibc declares `{function}` from {since} on, so nvcc stops with \"exception specification is incompatible\""));
        let newer = if can_upgrade { "install a newer toolkit, or " } else { "" };
        Some(diagnostic.help(format!("{newer}{older}")))
    }
}
