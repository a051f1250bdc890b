//! Telling NVIDIA's kernels from the user's. NVIDIA's libraries keep kernels for each architecture
//! and launch only those that fit, so the others are no fault, and the user could not cure them.

use warplink_formats::host::{Host, Role};

use crate::inventory::Inventory;
use crate::loader::CudaLibrary;

/// A function that each use of a static library brings in, and a string that outlives stripping.
const STATIC_LIBRARIES: &[(&str, &str)] = &[
    ("cublasCreate_v2", "CUBLAS_LOGINFO_DBG"),
    ("cublasLtMatmul", "CUBLASLT_LOG_LEVEL"),
    ("cudnnCreate", "CUDNN_LOGLEVEL_DBG"),
    ("cufftCreate", "CUFFT_USE_64_BIT_KERNELS"),
    ("cusolverDnCreate", "CUSOLVERDN_LOG_LEVEL"),
    ("cusparseCreate", "CUSPARSE_LOG_LEVEL"),
    ("cusparseLtInit", "CUSPARSELT_LOG_LEVEL"),
    ("cutensorCreate", "CUTENSOR_LOG_LEVEL"),
    ("ncclCommInitRank", "NCCL_DEBUG_SUBSYS"),
];
/// Words in the names of those libraries' kernels.
const KERNEL_WORDS: &[&str] = &[
    "ampere_", "cublas", "cudnn", "cufft", "cusolver", "cusparse", "cutensor", "cutlass",
    "hopper_", "magma", "maxwell_", "nccl", "nvjet", "turing_", "volta_", "xmma",
];

/// Whether a file is one of NVIDIA's libraries or a part of one of its wheels, going by its path.
pub fn is_nvidias(path: &str) -> bool {
    let path = path.replace('\\', "/");
    let shared_name = path.strip_suffix(".a").map(|stem| stem.replace("_static", "") + ".so");
    path.starts_with("nvidia/")
        || path.contains("-packages/nvidia/")
        || CudaLibrary::named(shared_name.as_ref().unwrap_or(&path)).is_some()
}

pub fn has_static_library(host: &Host<'_>) -> bool {
    let has = |text: &str| {
        host.constants().any(|data| memchr::memmem::find(data, text.as_bytes()).is_some())
    };
    STATIC_LIBRARIES.iter().any(|(_, text)| has(text))
        || host.defines_function(|name| STATIC_LIBRARIES.iter().any(|(f, _)| f.as_bytes() == name))
}

/// Marks the fatbins that are NVIDIA's in the file called `name`.
pub fn mark(inventory: &mut Inventory, name: &str, host: Option<&Host<'_>>) {
    if is_nvidias(name) {
        inventory.units.iter_mut().for_each(|unit| unit.is_nvidias = true);
    } else if !inventory.names.is_empty() && host.is_some_and(has_static_library) {
        let names = &inventory.names;
        let is_theirs =
            |kernel: &u32| KERNEL_WORDS.iter().any(|word| names[*kernel as usize].contains(word));
        for unit in inventory.units.iter_mut().filter(|unit| unit.is_fatbin) {
            // cuFFT loads its own fatbins. A device link mixes kernels of both kinds in one.
            unit.is_nvidias = unit.role == Role::Embedded
                || (unit.role == Role::Registered && unit.kernels.iter().any(is_theirs));
        }
    }
}
