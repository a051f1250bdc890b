//! Which of NVIDIA's libraries defines a symbol.

use std::collections::BTreeMap;

/// How the names of a library's functions start, its name in prose, and its name after `-l`. A
/// longer prefix stands before any that it starts with.
const LIBRARIES: [(&str, &str, &str); 19] = [
    ("cublasLt", "cuBLASLt", "cublasLt"),
    ("cublas", "cuBLAS", "cublas"),
    ("cufft", "cuFFT", "cufft"),
    ("curand", "cuRAND", "curand"),
    ("cusparseLt", "cuSPARSELt", "cusparseLt"),
    ("cusparse", "cuSPARSE", "cusparse"),
    ("cusolver", "cuSOLVER", "cusolver"),
    ("cudnn", "cuDNN", "cudnn"),
    ("cutensor", "cuTENSOR", "cutensor"),
    ("cupti", "CUPTI", "cupti"),
    ("cuFile", "cuFile", "cufile"),
    ("cuda", "the CUDA runtime", "cudart"),
    ("cu", "the CUDA driver", "cuda"),
    ("nccl", "NCCL", "nccl"),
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
            symbol
                .strip_prefix(prefix)
                .is_some_and(|rest: &str| rest.starts_with(|c: char| c.is_ascii_uppercase()))
        };
        if let Some((_, title, name)) = LIBRARIES.iter().find(|library| continues(library.0)) {
            lines
                .entry(name)
                .or_insert_with(|| format!("`{symbol}` is in {title}: add `-l{name}`"));
        }
    }
    lines.into_values().collect()
}
