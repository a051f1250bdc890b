//! NVIDIA's libraries, known by their file names.

use warplink_formats::host::Dynamic;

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
    "nvrtc",
    "nvshmem_host",
    "nvtoolsext",
    "nvvm",
];
/// What the driver installs, besides `libnvidia-*`.
const DRIVER: &[&str] =
    &["cuda", "cudadebugger", "nvcuda", "nvcuvid", "nvencodeapi", "nvml", "nvoptix"];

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

    /// Whether a C function's name says that it is this library's.
    pub fn owns(&self, symbol: &[u8]) -> bool {
        let family = if self.family == "cudart" { "cuda" } else { &self.family };
        let (start, rest) = symbol.split_at_checked(family.len()).unwrap_or_default();
        !self.is_driver()
            && start.eq_ignore_ascii_case(family.as_bytes())
            && rest.first().is_some_and(u8::is_ascii_uppercase)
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
