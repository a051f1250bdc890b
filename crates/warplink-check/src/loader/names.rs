//! NVIDIA's libraries and the system's, known by their file names.

use warplink_formats::host::{Dynamic, REGISTER_PREFIX};

use crate::finding::without_hash;

/// How the names of the toolkit's and NVIDIA's other CUDA libraries start.
const FAMILIES: &[&str] = &[
    "cublas",
    "cudart",
    "cudnn",
    "cudss",
    "cufft",
    "cufile",
    "cupti",
    "curand",
    "cusolver",
    "cusparse",
    "custatevec",
    "cutensor",
    "nccl",
    "npp",
    "nvblas",
    "nvcomp",
    "nvfatbin",
    "nvinfer",
    "nvjitlink",
    "nvjpeg",
    "nvonnxparser",
    "nvrtc",
    "nvshmem_host",
    "nvtoolsext",
    "nvvm",
];
/// What the driver installs, besides `libnvidia-*`.
const DRIVER: &[&str] =
    &["cuda", "cudadebugger", "nvcuda", "nvcuvid", "nvencodeapi", "nvml", "nvoptix"];

/// The parts that do not come with the toolkit.
const APART: &[&str] = &[
    "cudnn",
    "cudss",
    "cusparselt",
    "custatevec",
    "cutensor",
    "nccl",
    "nvcomp",
    "nvinfer",
    "nvshmem",
];
/// What every Linux has, by the `manylinux` standard, and the loader's own name.
const LINUX: &[&str] = &[
    "ld-linux-aarch64",
    "ld-linux-x86-64",
    "libanl",
    "libatomic",
    "libc",
    "libdl",
    "libgcc_s",
    "libm",
    "libmvec",
    "libnsl",
    "libpthread",
    "libresolv",
    "librt",
    "libstdc++",
    "libutil",
    "libz",
];
/// How the names of the DLLs of Windows and of Visual C++'s runtime start.
const WINDOWS: &[&str] = &[
    "advapi32",
    "api-ms-",
    "bcrypt",
    "cfgmgr32",
    "comctl32",
    "comdlg32",
    "concrt",
    "crypt32",
    "d3d",
    "dbghelp",
    "dxgi",
    "ext-ms-",
    "gdi32",
    "imagehlp",
    "imm32",
    "iphlpapi",
    "kernel32",
    "msvcp",
    "msvcr",
    "ntdll",
    "ole32",
    "oleaut32",
    "opengl32",
    "powrprof",
    "psapi",
    "rpcrt4",
    "secur32",
    "setupapi",
    "shell32",
    "shlwapi",
    "ucrtbase",
    "user32",
    "userenv",
    "vcomp",
    "vcruntime",
    "version.",
    "winmm",
    "wintrust",
    "ws2_32",
    "wsock32",
];

/// Whether the library comes with the operating system.
pub fn is_system_library(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    match name.split_once(".so") {
        Some((stem, _)) => LINUX.contains(&stem),
        None => WINDOWS.iter().any(|start| name.starts_with(start)),
    }
}

/// Whether the library is Python's own, such as `libpython3.12.so.1.0` or `python3.dll`.
pub fn is_interpreter_library(name: &str) -> bool {
    name.to_ascii_lowercase().trim_start_matches("lib").starts_with("python3")
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CudaLibrary {
    /// In lower case, such as `cublaslt`.
    pub family: String,
    pub major: Option<u32>,
}

impl CudaLibrary {
    /// Reads names such as `libcudart.so.13`, `cudart64_110.dll` and `nvrtc64_130_0.dll`.
    pub fn named(name: &str) -> Option<CudaLibrary> {
        let name = without_hash(&name.rsplit('/').next()?.to_ascii_lowercase());
        let (family, major) = if let Some(stem) = name.strip_suffix(".dll") {
            let start = stem.find(|c: char| c.is_ascii_digit()).unwrap_or(stem.len());
            let mut numbers = stem[start..].split('_').filter_map(|part| part.parse::<u32>().ok());
            let major = numbers.find(|number| *number != 64);
            let major =
                major.map(|major| if (100..1000).contains(&major) { major / 10 } else { major });
            (stem[..start].trim_end_matches('_'), major)
        } else {
            let (family, version) = name.strip_prefix("lib")?.split_once(".so")?;
            (family, version.split('.').nth(1).and_then(|major| major.parse().ok()))
        };
        let library = CudaLibrary { family: family.into(), major };
        let known = library.is_driver() || FAMILIES.iter().any(|start| family.starts_with(start));
        known.then_some(library)
    }

    /// Whether it comes with the driver, so that a machine with no GPU is right not to have it.
    pub fn is_driver(&self) -> bool {
        DRIVER.contains(&&*self.family) || self.family.starts_with("nvidia-")
    }

    pub fn is_libcuda(&self) -> bool {
        matches!(&*self.family, "cuda" | "nvcuda")
    }

    pub fn is_other_major_of(&self, other: &CudaLibrary) -> bool {
        self.family == other.family && self.major.zip(other.major).is_some_and(|(a, b)| a != b)
    }

    /// The part of CUDA that it comes with, as NVIDIA's wheels name it: `cublas` for `cublaslt`.
    pub fn part(&self) -> &str {
        match &*self.family {
            "cusparselt" => "cusparselt",
            "nvblas" => "cublas",
            "nvonnxparser" => "nvinfer",
            "nvshmem_host" => "nvshmem",
            "nvtoolsext" => "nvtx",
            family => FAMILIES.iter().find(|start| family.starts_with(**start)).unwrap_or(&family),
        }
    }

    /// The other parts that a part of CUDA needs.
    pub fn dependencies(part: &str) -> &'static [&'static str] {
        match part {
            "cusolver" => &["cublas", "cusparse", "nvjitlink"],
            "cufft" | "cusparse" => &["nvjitlink"],
            "cudnn" => &["cublas"],
            _ => &[],
        }
    }

    pub fn is_in_toolkit(&self) -> bool {
        !self.is_driver() && !APART.contains(&self.part())
    }

    /// The library that a C function's name says it belongs to, as `-l` takes it.
    pub fn of_symbol(symbol: &[u8]) -> Option<&'static str> {
        const PREFIXES: &[(&str, &str)] = &[
            ("__cuda", "cudart"),
            ("cuda", "cudart"),
            ("cublasLt", "cublasLt"),
            ("cublas", "cublas"),
            ("cudnn", "cudnn"),
            ("cufft", "cufft"),
            ("cuFile", "cufile"),
            ("cupti", "cupti"),
            ("curand", "curand"),
            ("cusolverMg", "cusolverMg"),
            ("cusolver", "cusolver"),
            ("cusparseLt", "cusparseLt"),
            ("cusparse", "cusparse"),
            ("cutensor", "cutensor"),
            ("nccl", "nccl"),
            ("nvJitLink", "nvJitLink"),
            ("__nvJitLink", "nvJitLink"),
            ("nvjpeg", "nvjpeg"),
            ("nvml", "nvidia-ml"),
            ("nvrtc", "nvrtc"),
            ("nvtx", "nvToolsExt"),
            ("nvvm", "nvvm"),
            ("cu", "cuda"),
        ];
        let starts = |(prefix, _): &&(&str, &str)| {
            let rest = symbol.strip_prefix(prefix.as_bytes());
            rest.and_then(<[u8]>::first).is_some_and(u8::is_ascii_uppercase)
        };
        // A device link defines these, not the runtime.
        if symbol.starts_with(REGISTER_PREFIX) {
            return None;
        }
        PREFIXES.iter().find(starts).map(|(_, library)| *library)
    }

    /// Whether a C function's name says that it is this library's.
    pub fn owns(&self, symbol: &[u8]) -> bool {
        CudaLibrary::of_symbol(symbol).is_some_and(|own| own.eq_ignore_ascii_case(&self.family))
    }

    /// Whether this library, or one that it needs, may define the symbol, for all that is known
    /// without reading it. NVIDIA's libraries put their own name into what they export.
    pub fn may_define(&self, symbol: &[u8]) -> bool {
        let lower = symbol.to_ascii_lowercase();
        let has = |word: &&str| memchr::memmem::find(&lower, word.as_bytes()).is_some();
        match self.part() {
            "cuda" | "cudart" | "nvcuda" | "nvidia-ml" => self.owns(symbol),
            "cufft" if has(&"fftw") => true,
            "nvinfer" => true,
            _ if self.is_driver() => ["cuvid", "nv", "optix"].iter().any(has),
            part => has(&part) || CudaLibrary::dependencies(part).iter().any(has),
        }
    }
}

/// The major version of the shared CUDA runtime that a file needs.
pub fn runtime_major(dynamic: &Dynamic<'_>) -> Option<u32> {
    let needed =
        dynamic.needed.iter().filter_map(|name| CudaLibrary::named(&String::from_utf8_lossy(name)));
    needed.filter(|library| library.family == "cudart").find_map(|library| library.major)
}

#[cfg(test)]
mod tests {
    use super::CudaLibrary;

    #[test]
    fn reads_the_names_of_both_systems() {
        for (name, family, major) in [
            ("libcudart.so.11.0", "cudart", Some(11)),
            ("libcublasLt-a1b2c3d4.so.12.1.3", "cublaslt", Some(12)),
            ("libcuda.so", "cuda", None),
            ("CUDART64_110.DLL", "cudart", Some(11)),
            ("cudnn_ops64_9.dll", "cudnn_ops", Some(9)),
            ("nvJitLink_130_0.dll", "nvjitlink", Some(13)),
            ("nvcuda.dll", "nvcuda", None),
        ] {
            assert_eq!(
                CudaLibrary::named(name),
                Some(CudaLibrary { family: family.into(), major })
            );
        }
        for name in ["libcurl.so.4", "libcudf.so", "libtorch_cuda.so", "kernel32.dll"] {
            assert_eq!(CudaLibrary::named(name), None);
        }
    }
}
