//! The `warplink` command.

/// It also replaces C's `malloc`, where LLVM would spend a tenth of its time.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// mimalloc reserves address space 1 GiB at a time, which under `ulimit -v` can leave none for LLVM
/// and for stacks. The loader runs this before Rust's runtime makes the first allocation.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[used]
#[allow(unsafe_code)]
#[unsafe(link_section = ".init_array")]
static RESERVE_IN_SMALL_STEPS: extern "C" fn() = {
    use std::ffi::{c_int, c_long};
    /// `mi_option_arena_reserve`, whose value is in KiB.
    const ARENA_RESERVE: c_int = 23;
    // SAFETY: this is the function's signature in `mimalloc.h`, and it checks the option's number.
    unsafe extern "C" {
        safe fn mi_option_set(option: c_int, value: c_long);
    }
    extern "C" fn set() {
        mi_option_set(ARENA_RESERVE, 64 << 10);
    }
    set
};

fn main() -> std::process::ExitCode {
    // The worker writes to the cache too, and `init` never returns in it.
    #[cfg(unix)]
    warplink::cli::survive_file_size_limit();
    warplink::init();
    warplink::cli::main()
}
