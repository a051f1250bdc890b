//! The command line: one file for each command.

mod check;
mod explain;
mod inspect;
mod isolate;
mod report;
mod table;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use warplink::Diagnostics;

use report::{MessageFormat, Report};

/// A linker for CUDA device code.
#[derive(Parser)]
#[command(name = "warplink", version)]
struct Cli {
    /// Print for people, or one JSON object a line on stdout
    #[arg(long, global = true, value_enum, default_value_t, value_name = "FORMAT")]
    message_format: MessageFormat,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// List the images and kernels in files, wheels and folders
    Inspect(inspect::Args),
    /// Predict whether files load on a GPU, with a driver, beside each other
    Check(check::Args),
    /// Repair a shared library so that it always uses its own device code
    Isolate(isolate::Args),
    /// Explain a diagnostic code, or list them all
    Explain(explain::Args),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    let report = Report::new(cli.message_format);
    let outcome = run(cli.command, &report);
    report.finish(outcome)
}

fn run(command: Command, report: &Report) -> Result<(), Diagnostics> {
    match command {
        Command::Inspect(args) => inspect::run(&args, report),
        Command::Check(args) => check::run(&args, report),
        Command::Isolate(args) => isolate::run(&args, report),
        Command::Explain(args) => explain::run(&args, report),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "warplink", &mut script);
            let script = String::from_utf8_lossy(&script);
            report.result("completions", &serde_json::json!({ "script": script }), || &script);
            Ok(())
        }
    }
}
