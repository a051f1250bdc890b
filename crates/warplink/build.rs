//! Exports the whole of the executable's allocator. If a linker left one function out, a library
//! would take a block from glibc and give it back to mimalloc.

const ALLOCATOR: &str = "aligned_alloc calloc free malloc malloc_usable_size memalign \
    posix_memalign pvalloc realloc reallocarray valloc";

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let is = |name: &str, value: &str| std::env::var(name).is_ok_and(|set| set == value);
    if is("CARGO_CFG_TARGET_OS", "linux") && is("CARGO_CFG_TARGET_ENV", "gnu") {
        for name in ALLOCATOR.split_whitespace() {
            println!(
                "cargo::rustc-link-arg-bins=-Wl,--undefined={name},--export-dynamic-symbol={name}"
            );
        }
    }
}
