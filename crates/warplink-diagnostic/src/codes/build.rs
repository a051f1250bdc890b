//! Codes of `warplink build`.

codes! {
    CANCELLED = "cancelled",
    COMPILE_FAILED = "compile-failed",
    COMPILER_FALLBACK = "compiler-fallback",
    COMPILER_WARNING = "compiler-warning",
    HOST_LINK_FAILED = "host-link-failed",
    NEEDS_RDC = "needs-rdc",
    RUST_TOOLCHAIN = "rust-toolchain",
    UNSUPPORTED_HOST_COMPILER = "unsupported-host-compiler",
}
