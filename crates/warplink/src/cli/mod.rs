//! The command line: one file for each command.

mod arguments;
mod build;
mod cache;
mod check;
mod doctor;
mod drop_in;
mod explain;
mod inspect;
mod isolate;
mod link;
mod link_report;
mod machine;
mod new;
mod report;
mod rustc;
mod serve;
mod shrink;
#[cfg(unix)]
mod signals;
mod size;
mod table;
mod trace;
mod trace_report;
mod version_script;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use warplink::{Diagnostic, Diagnostics};
use warplink_diagnostic::{codes, error};

pub use drop_in::parse_as_both_tools;
use report::{MessageFormat, Report};
#[cfg(unix)]
pub use signals::survive_file_size_limit;

const EXAMPLES: &str = "\
Examples:
  warplink link kernel.ll helpers.rlib --arch sm_90 -o kernel.ptx
  warplink explain undefined-symbol

As rustc's linker, in .cargo/config.toml:
  [target.nvptx64-nvidia-cuda]
  linker = \"warplink\"";

/// A linker for CUDA device code.
#[derive(Parser)]
#[command(name = "warplink", version, args_override_self = true, after_help = EXAMPLES)]
struct Cli {
    /// Print for people, or one JSON object a line on stdout
    #[arg(long, global = true, value_enum, default_value_t, value_name = "FORMAT")]
    message_format: MessageFormat,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Link Rust, LLVM IR, PTX and nvcc's objects into PTX, a cubin, a fatbin or a host object
    Link(Box<link::Args>),
    /// Device-link as `nvcc -dlink` does, with its arguments
    #[command(after_help = drop_in::HELP, arg_required_else_help = true)]
    Dlink { arguments: Vec<OsString> },
    /// Device-link as nvlink does, with its arguments
    #[command(after_help = drop_in::HELP, arg_required_else_help = true)]
    Nvlink { arguments: Vec<OsString> },
    /// Print the CMake module that switches a project's device links to Warplink
    #[command(after_help = "Examples:\n  warplink cmake > Warplink.cmake")]
    Cmake,
    /// Run the link in a repro archive again
    #[command(after_help = "Examples:\n  warplink replay bug.tar -o kernel.ptx")]
    Replay(link::Replay),
    /// Compile CUDA C++ or a Rust crate into a library, PTX, a cubin or a fatbin
    Build(Box<build::Args>),
    /// Start a Rust project: a crate of kernels with a test, and a program that runs them
    New(new::Args),
    /// Show which tools were chosen, and whether they fit each other, the driver and the GPU
    #[command(
        after_help = "Examples:\n  warplink doctor\n  warplink doctor --gpu P40 --driver 535"
    )]
    Doctor(doctor::Args),
    /// Show or empty the cache
    #[command(subcommand)]
    #[command(after_help = "Examples:\n  warplink cache info\n  warplink cache clean")]
    Cache(cache::Action),
    /// List the images and kernels in files, wheels and folders
    Inspect(inspect::Args),
    /// Predict whether files load on a GPU, with a driver, beside each other
    Check(check::Args),
    /// Repair a shared library so that it always uses its own device code
    Isolate(isolate::Args),
    /// Show where the bytes of files, wheels and folders go, and what could be saved
    Size(size::Args),
    /// Cut a library, program, object, archive, fatbin or wheel down to some GPUs
    Shrink(shrink::Args),
    /// Run a program, and show how CUDA started in it and why a launch failed
    Trace(trace::Args),
    /// Explain a diagnostic code, or list them all
    #[command(after_help = "Examples:\n  warplink explain undefined-symbol")]
    Explain(explain::Args),
    /// Serve the Python package, on stdin and stdout
    #[command(hide = true)]
    Serve(serve::Args),
    /// Print a completion script for a shell
    #[command(
        after_help = "Examples:\n  warplink completions bash > ~/.local/share/bash-completion/completions/warplink"
    )]
    Completions { shell: clap_complete::Shell },
}

pub fn main() -> ExitCode {
    let words: Vec<_> = std::env::args_os().skip(1).collect();
    let format = arguments::message_format(&words);
    std::panic::set_hook(Box::new(move |panic| {
        Report::new(format).diagnostic(&Diagnostic::panic(&panic.to_string()));
    }));
    // Unwinding removes the temporary files.
    std::panic::catch_unwind(|| dispatch(words, format)).unwrap_or(ExitCode::FAILURE)
}

fn dispatch(words: Vec<OsString>, format: MessageFormat) -> ExitCode {
    let program = PathBuf::from(std::env::args_os().next().unwrap_or_default());
    if let Some((tool, words)) = drop_in::recognize(&program, &words) {
        return drop_in::main(tool, &program, words);
    }
    let cli = match parse(words) {
        Ok(cli) => cli,
        Err(problem) => return Report::new(format).finish(Err(problem.into())),
    };
    // `trace` passes signals on to the program that it runs.
    #[cfg(unix)]
    if !matches!(cli.command, Command::Trace(_)) {
        signals::clean_up_on_signals();
    }
    let report = Report::new(cli.message_format);
    let outcome = run(cli.command, &report);
    report.finish(outcome)
}

fn parse(words: Vec<OsString>) -> Result<Cli, Diagnostic> {
    let mut words = arguments::expand(words)?;
    if rustc::is_calling(&words) {
        words = rustc::translate(words)?;
    }
    let is_json = arguments::message_format(&words) == MessageFormat::Json;
    let stray_space = words.iter().find_map(|word| arguments::refuse_no_break_space(word).err());
    Cli::try_parse_from(std::iter::once("warplink".into()).chain(arguments::join_booleans(words)))
        .map_err(|error| {
            if let Some(problem) = stray_space
                && error.use_stderr()
            {
                return problem;
            }
            if !is_json || !error.use_stderr() {
                error.exit();
            }
            usage_error(&error)
        })
}

fn usage_error(error: &clap::Error) -> Diagnostic {
    let text = error.to_string();
    let message = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
    Diagnostic::error(codes::USAGE, message.split_whitespace().collect::<Vec<_>>().join(" "))
}

fn run(command: Command, report: &Report) -> Result<(), Diagnostics> {
    match command {
        Command::Link(args) => link::run(&args, report),
        Command::Replay(args) => link::replay(&args, report),
        Command::Build(args) => build::run(&args, report),
        // `main` takes these before clap, unless the command itself is in a response file.
        Command::Dlink { .. } | Command::Nvlink { .. } => {
            Err(error!(USAGE, "give this command on the command line itself").into())
        }
        Command::Cmake => {
            let module = include_str!("../../cmake/Warplink.cmake");
            report.result("cmake", &serde_json::json!({ "module": module }), || module);
            Ok(())
        }
        Command::New(args) => new::run(&args, report),
        Command::Doctor(args) => doctor::run(&args, report),
        Command::Cache(action) => cache::run(action, report),
        Command::Inspect(args) => inspect::run(&args, report),
        Command::Check(args) => check::run(&args, report),
        Command::Isolate(args) => isolate::run(&args, report),
        Command::Size(args) => size::run(&args, report),
        Command::Shrink(args) => shrink::run(&args, report),
        Command::Trace(args) => trace::run(&args, report),
        Command::Explain(args) => explain::run(&args, report),
        Command::Serve(args) => serve::serve(args),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "warplink", &mut script);
            let script = String::from_utf8_lossy(&script);
            report.result("completions", &serde_json::json!({ "script": script }), || &script);
            Ok(())
        }
    }
}
