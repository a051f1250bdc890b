//! The `warplink` command.

fn main() -> std::process::ExitCode {
    warplink::init();
    warplink::cli::main()
}
