//! The `warplink` command.

/// It also replaces C's `malloc`, where LLVM would spend a tenth of its time.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    warplink::init();
    warplink::cli::main()
}
