//! Which of NVIDIA's libraries defines a symbol.

use std::collections::BTreeMap;

/// How the names of a library's functions start, its name in prose, and the names that it has
/// after `-l`. A longer prefix stands before any that it starts with.
const LIBRARIES: [(&str, &str, &str); 28] = [
    ("cublasLt", "cuBLASLt", "cublasLt"),
    ("cublas", "cuBLAS", "cublas"),
    ("cufft", "cuFFT", "cufft"),
    ("curand", "cuRAND", "curand"),
    ("cusparseLt", "cuSPARSELt", "cusparseLt"),
    ("cusparse", "cuSPARSE", "cusparse"),
    ("cusolverMg", "cuSOLVERMg", "cusolverMg"),
    ("cusolver", "cuSOLVER", "cusolver"),
    ("cudnn", "cuDNN", "cudnn"),
    ("cudss", "cuDSS", "cudss"),
    ("cutensor", "cuTENSOR", "cutensor"),
    ("cupti", "CUPTI", "cupti"),
    ("cuFile", "cuFile", "cufile"),
    ("cuda", "the CUDA runtime", "cudart"),
    ("cu", "the CUDA driver", "cuda"),
    ("nccl", "NCCL", "nccl"),
    ("nppi", "NPP", "nppial nppicc nppidei nppif nppig nppim nppist nppisu nppitc"),
    ("npps", "NPP", "npps"),
    ("npp", "NPP", "nppc"),
    ("nvshmem", "NVSHMEM", "nvshmem_host"),
    ("nvFatbin", "nvFatbin", "nvfatbin"),
    ("nvPTXCompiler", "the PTX compiler library", "nvptxcompiler_static"),
    ("nvvm", "libNVVM", "nvvm"),
    ("nvrtc", "NVRTC", "nvrtc"),
    ("__nvJitLink", "nvJitLink", "nvJitLink"),
    ("nvJitLink", "nvJitLink", "nvJitLink"),
    ("nvjpeg", "nvJPEG", "nvjpeg"),
    ("nvml", "NVML", "nvidia-ml"),
];

/// One line of help for each library that has some of these undefined symbols.
pub fn advice<'a>(symbols: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut lines = BTreeMap::new();
    for symbol in symbols {
        let continues = |prefix| {
            let rest = symbol.strip_prefix(prefix).unwrap_or_default();
            // NVSHMEM alone has names in lower case.
            rest.starts_with(|c: char| c.is_ascii_uppercase())
                || (prefix == "nvshmem" && rest.starts_with(['_', 'x', 'i']))
        };
        if let Some((_, title, names)) = LIBRARIES.iter().find(|library| continues(library.0)) {
            let flags = names.replace(' ', "` or `-l");
            lines.entry(names).or_insert(format!("`{symbol}` is in {title}: add `-l{flags}`"));
        }
    }
    lines.into_values().collect()
}
