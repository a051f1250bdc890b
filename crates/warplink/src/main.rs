//! The `warplink` command.

mod cli;

fn main() -> std::process::ExitCode {
    warplink::init();
    cli::main()
}
