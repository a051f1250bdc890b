//! `warplink isolate`

use std::path::PathBuf;

use serde_json::json;
use warplink::Diagnostics;
use warplink::check::{Isolation, isolate};
use warplink_diagnostic::printable;

use super::Report;
use super::table::plural;

const EXAMPLES: &str = "\
Examples:
  warplink isolate libb.so -o libb.so
  warplink isolate libb.so --print version-script";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(group = clap::ArgGroup::new("goal").required(true))]
pub struct Args {
    /// An ELF shared library
    #[arg(value_name = "LIB")]
    library: PathBuf,
    /// Where to write the repaired library; may be LIB itself
    #[arg(short, long, value_name = "OUT", group = "goal")]
    output: Option<PathBuf>,
    /// Write nothing, and print what fixes the build itself
    #[arg(long, value_enum, value_name = "WHAT", group = "goal")]
    print: Option<Fix>,
    /// Write nothing, and list what would change
    #[arg(long, group = "goal")]
    dry_run: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Fix {
    /// For the linker's --version-script; the sources stay as they are
    VersionScript,
    /// For nvcc; the library's interface must be marked with default visibility
    Flags,
}

pub fn run(args: &Args, report: &Report) -> Result<(), Diagnostics> {
    let isolation = isolate(&args.library, args.output.as_deref())?;
    let (kind, text) = match args.print {
        Some(Fix::VersionScript) => ("version-script", isolation.version_script()),
        Some(Fix::Flags) => ("flags", Isolation::FLAGS.into()),
        None => {
            report.result("isolation", &isolation, || describe(&isolation, args));
            return Ok(());
        }
    };
    report.result("build-fix", &json!({ "kind": kind, "text": text }), || &text);
    Ok(())
}

fn describe(isolation: &Isolation, args: &Args) -> String {
    let changed = isolation
        .changes
        .iter()
        .map(|c| format!("protected  {:12}  {}\n", c.class, printable(&c.name)));
    let kept = isolation
        .left_shared
        .iter()
        .map(|name| format!("shared     {:12}  {}\n", "state", printable(name)));
    let path = args.output.as_ref().unwrap_or(&args.library).to_string_lossy();
    let outcome = match isolation.changes.len() {
        0 if !isolation.has_device_code => "no device code, so nothing to change".into(),
        0 => "already isolated, so nothing to change".into(),
        count if args.dry_run => format!("would protect {}", plural(count, "symbol")),
        count => format!("protected {}", plural(count, "symbol")),
    };
    format!("{}{}: {outcome}", changed.chain(kept).collect::<String>(), printable(&path))
}
