//! Names that mean something without any input defining them.

use crate::lower::kernel_crate;

/// The system calls of the "PTX Writer's Guide to Interoperability", each with the sizes in bytes
/// of its result and parameters.
const SYSTEM_CALLS: &[(&str, &[u64])] = &[
    ("vprintf", &[4, 8, 8]),
    ("malloc", &[8, 8]),
    ("free", &[0, 8]),
    ("__assertfail", &[0, 8, 8, 4, 8, 8]),
];

pub fn system_call(name: &str) -> Option<&'static [u64]> {
    SYSTEM_CALLS.iter().find(|call| call.0 == name).map(|call| call.1)
}

/// Whether the driver supplies this function when it loads the module.
pub fn is_from_driver(name: &str) -> bool {
    system_call(name).is_some()
        || matches!(name, "vfprintf" | "__profile" | "__nv_aligned_device_malloc")
        || name.starts_with("__cuda_syscall")
}

/// Whether the back end folds calls of this function to a constant.
pub fn is_reflection(name: &str) -> bool {
    matches!(name, "__nvvm_reflect" | "__nvvm_reflect_ocl")
}

/// Whether compilers call a routine of this name on their own, or a C library has one.
pub fn is_routine(name: &str) -> bool {
    const MEMORY: &str = "memcpy memmove memset memcmp bcmp strlen";
    const MATH: &str = "acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp10 \
        exp2 expm1 fabs fdim floor fma fmax fmaximum fmin fminimum fmod frexp hypot ldexp lgamma log log10 \
        log1p log2 modf nearbyint pow remainder rint round roundeven sin sincos sinh sqrt tan tanh tgamma trunc";
    let is_math = |base: &str| {
        name.strip_prefix(base).is_some_and(|end| matches!(end, "" | "f" | "f16" | "f128"))
    };
    // libgcc's names end in a machine mode and a count of operands, as `__multf3` and `__udivti3` do.
    let is_builtin = name.starts_with("__")
        && ["si", "di", "ti", "hf", "sf", "df", "tf"]
            .iter()
            .any(|mode| name.trim_end_matches(['2', '3', '4']).ends_with(mode));
    is_builtin
        || name.starts_with("__nv_")
        || is_from_driver(name)
        || MEMORY.split(' ').any(|routine| routine == name)
        || MATH.split_whitespace().any(is_math)
}

/// Whether libdevice has this C function, with `__nv_` before its name and the same signature.
pub fn is_in_libdevice(name: &str) -> bool {
    const FUNCTIONS: &str = "acos asin atan atan2 cbrt ceil cos cosh erf erfc exp exp2 expm1 fdim floor fma fmod \
        hypot ldexp log log10 log1p log2 pow rint round sin sinh sqrt tan tanh tgamma trunc";
    let is_named = |base: &str| name.strip_prefix(base).is_some_and(|end| matches!(end, "" | "f"));
    FUNCTIONS.split_whitespace().any(is_named)
}

/// Advice for an undefined name that is not the user's own.
pub fn advice(name: &str) -> Option<&'static str> {
    Some(match name {
        "printf" | "puts" => {
            "a GPU prints through `vprintf(format, arguments)`, which the driver supplies"
        }
        _ if name.starts_with("cuda") || name.starts_with("__cudaCDP") => {
            "the toolkit's libcudadevrt.a has the CUDA device runtime: add it to the inputs"
        }
        _ if name.starts_with(kernel_crate::PREFIX) => {
            "the `warplink-kernel` crate and the linker must be of the same version"
        }
        _ if name.contains("nvshmem") => {
            "NVSHMEM's libnvshmem_device.a has its device functions: add `-lnvshmem_device`"
        }
        _ if name.starts_with("cufft") => {
            "cuFFT's libcufft_static.a has its device functions: add `-lcufft_static`"
        }
        _ if name.ends_with("rust_begin_unwind") => "the crate needs a `#[panic_handler]`",
        _ if name.ends_with("__rust_alloc") => "the crate needs a `#[global_allocator]`",
        _ if is_routine(name) && !name.starts_with("__nv_") => {
            "Rust's compiler_builtins has such routines: add its rlib, or call libdevice's `__nv_` function"
        }
        _ => return None,
    })
}
