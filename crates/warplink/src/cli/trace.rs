//! `warplink trace`

use std::ffi::OsString;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use clap::builder::NonEmptyStringValueParser;
use warplink::{Diagnostic, Diagnostics};
use warplink_diagnostic::error;
use warplink_trace::{Filter, Request, Trace};

use super::report::MessageFormat;
use super::{Report, trace_report};

const EXAMPLES: &str = "\
Examples:
  warplink trace -- python train.py
  warplink trace -o run.jsonl -- ./app --size 4
  warplink trace --read run.jsonl --kernel softmax
  warplink trace --read run.jsonl -o perfetto.json";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Write the report here [default: stderr, or stdout with --read]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// [default: json for FILE.jsonl, perfetto for FILE.json, timeline with a filter, else summary]
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// Show only the kernels and variables whose names contain this
    #[arg(long, short, value_name = "TEXT", value_parser = NonEmptyStringValueParser::new())]
    kernel: Vec<String>,
    /// Show only the libraries whose names contain this
    #[arg(long, short, value_name = "TEXT", value_parser = NonEmptyStringValueParser::new())]
    library: Vec<String>,
    /// Leave CUPTI to the program, such as one that profiles itself
    #[arg(long, conflicts_with = "read")]
    no_cupti: bool,
    /// Show a trace that was stored as JSON lines, and run nothing
    #[arg(long, value_name = "FILE", conflicts_with = "command")]
    read: Option<PathBuf>,
    /// The program and its arguments
    #[arg(last = true, required_unless_present = "read")]
    command: Vec<OsString>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    /// The libraries, and each failure with its cause
    Summary,
    /// Every event, and then the summary
    Timeline,
    /// Everything as JSON lines, which --read opens
    Json,
    /// For ui.perfetto.dev
    Perfetto,
}

impl Args {
    fn filter(&self) -> Filter {
        Filter { kernels: self.kernel.clone(), libraries: self.library.clone() }
    }

    fn format(&self, report: &Report) -> Format {
        let extension = self.output.as_ref().and_then(|path| path.extension()?.to_str());
        self.format.unwrap_or(match extension.map(str::to_ascii_lowercase).as_deref() {
            _ if report.is_json() => Format::Json,
            Some("jsonl" | "ndjson") => Format::Json,
            Some("json") => Format::Perfetto,
            _ if self.filter().is_empty() => Format::Summary,
            _ => Format::Timeline,
        })
    }
}

pub fn run(args: &Args, report: &Report) -> Result<(), Diagnostics> {
    if let Some(path) = &args.read {
        return Ok(write(Trace::read(path)?, args, report)?);
    }
    args.output.as_deref().map_or(Ok(()), can_write)?;
    let (program, arguments) = (&args.command[0], &args.command[1..]);
    let trace = warplink_trace::record(&Request { program, arguments, use_cupti: !args.no_cupti })?;
    let mut exit = trace.exit;
    if let Err(problem) = write(trace, args, report) {
        // stdout is the program's, whatever the format.
        Report::new(MessageFormat::Human).diagnostic(&problem);
        exit.status = exit.status.map(|status| status.max(1));
    }
    warplink_trace::exit_like(exit)
}

/// A long run must not end in finding that its trace has nowhere to go.
fn can_write(path: &Path) -> Result<(), Diagnostic> {
    let attempt = || match path.metadata() {
        Ok(existing) if existing.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
        Ok(existing) if !existing.is_file() => Ok(()),
        _ => {
            let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
            tempfile::tempfile_in(path.parent().unwrap_or(&path)).map(drop)
        }
    };
    attempt().map_err(|error| Diagnostic::io("write", path, &error))
}

fn write(mut trace: Trace, args: &Args, report: &Report) -> Result<(), Diagnostic> {
    let filter = args.filter();
    let is_match = filter.is_empty() || trace.narrow(&filter);
    let fill = |out: &mut dyn Write| {
        let out = &mut BufWriter::new(out);
        match args.format(report) {
            Format::Json => trace.write_json(out)?,
            Format::Perfetto => trace.write_perfetto(out)?,
            Format::Timeline if is_match => {
                trace.write_timeline(out)?;
                writeln!(out)?;
                trace_report::write(out, &trace, is_match)?;
            }
            _ => trace_report::write(out, &trace, is_match)?,
        }
        out.flush()
    };
    let written = match (&args.output, &args.read) {
        (Some(path), _) => return warplink_cache::output::write_with(path, |file| fill(file)),
        (None, Some(_)) => fill(&mut io::stdout()),
        (None, None) => fill(&mut io::stderr()),
    };
    match written {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(error!(IO, "cannot write the report: {error}"))
        }
        _ => Ok(()),
    }
}
